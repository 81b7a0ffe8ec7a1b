//! The part of a GameServer that allocation reads and changes.

use std::collections::BTreeMap;

use crate::labels::Labels;
use crate::resources::{Counter, List, Order, Priority, PriorityKind, State};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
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

impl Priority {
    /// The lower rank goes first. A server without the key comes last in both directions.
    pub fn rank(&self, server: &Server) -> i128 {
        let available = match self.kind {
            PriorityKind::Counter => server.counters.get(&self.key).map(|counter| counter.available()),
            PriorityKind::List => server.lists.get(&self.key).map(List::available),
        };
        available.map_or(i128::MAX, |available| match self.order {
            Order::Ascending => i128::from(available),
            Order::Descending => -i128::from(available),
        })
    }
}
