//! The part of a GameServer that allocation reads and changes.

use std::collections::BTreeMap;

use crate::labels::Labels;
use crate::resources::{Counter, List, State};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Server {
    pub state: State,
    pub labels: Labels,
    pub counters: BTreeMap<String, Counter>,
    pub lists: BTreeMap<String, List>,
    /// Absent when the server does not track players.
    pub players: Option<Counter>,
}

impl Server {
    pub fn new(state: State) -> Self {
        Self {
            state,
            labels: Labels::new(),
            counters: BTreeMap::new(),
            lists: BTreeMap::new(),
            players: None,
        }
    }
}
