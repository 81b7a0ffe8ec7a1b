//! An allocation request, in one form whichever API it came by.
//!
//! Each part has a `validate`, which the API that read it calls under its own field names.

mod actions;
mod selector;
mod words;

pub use actions::{Actions, CounterAction, CounterChange, ListAction, MetadataPatch, Skipped};
pub use selector::{Bounds, CounterSelector, ListSelector, PlayerSelector, Selector, WantedState};

use crate::labels::LabelSelector;
use crate::resources::{Priority, Scheduling};
use crate::server::Server;

/// In one request.
pub const MAX_SELECTORS: usize = 1000;
const MAX_ORDINARY_WEIGHT: usize = 128;

/// What it takes to match a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Ordinary,
    /// It may take seconds, in a cluster that is well.
    Heavy,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AllocationRequest {
    pub namespace: String,
    /// The policy selector, when the caller enabled multi-cluster allocation.
    pub multi_cluster: Option<LabelSelector>,
    /// Never empty. The first that matches any server decides.
    pub selectors: Vec<Selector>,
    pub scheduling: Scheduling,
    pub priorities: Vec<Priority>,
    pub actions: Actions,
}

impl AllocationRequest {
    /// Asks for any Ready server.
    pub fn any_ready(namespace: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            multi_cluster: None,
            selectors: vec![Selector::default()],
            scheduling: Scheduling::Packed,
            priorities: Vec::new(),
            actions: Actions::default(),
        }
    }

    /// The position of the first selector that accepts `server`.
    pub fn first_match(&self, server: &Server) -> Option<usize> {
        self.selectors.iter().position(|selector| selector.matches(server))
    }

    /// The [weight](Selector::weight) of all its selectors.
    pub fn weight(&self) -> usize {
        self.selectors.iter().map(Selector::weight).sum()
    }

    pub fn effort(&self) -> Effort {
        if self.weight() > MAX_ORDINARY_WEIGHT { Effort::Heavy } else { Effort::Ordinary }
    }
}
