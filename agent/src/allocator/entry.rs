//! A server as requests see it.

use std::sync::Arc;

use muster_model::server::Server;

use super::nodes::NodeState;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) node: Arc<str>,
    pub(super) node_state: NodeState,
    pub(super) server: Arc<Server>,
    /// Not a candidate, though it still counts towards its node's load.
    pub(super) withdrawn: bool,
}

impl Entry {
    pub(super) fn is_candidate(&self) -> bool {
        !self.withdrawn && self.node_state != NodeState::NotReady
    }

    pub(super) fn is_cordoned(&self) -> bool {
        self.node_state == NodeState::Cordoned
    }
}
