//! A server as requests see it.

use std::sync::Arc;

use muster_model::request::WantedState;
use muster_model::server::Server;

use super::nodes::NodeState;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) node: Arc<str>,
    pub(super) node_state: NodeState,
    pub(super) server: Arc<Server>,
    /// Not a candidate, though it still counts towards its node's load.
    pub(super) withdrawn: bool,
    /// Not a candidate while the API server refuses to write it.
    pub(super) is_set_aside: bool,
}

impl Entry {
    pub(super) fn is_candidate(&self) -> bool {
        !self.withdrawn && !self.is_set_aside && self.node_state != NodeState::NotReady
    }

    /// It is being deleted, or is neither Ready nor Allocated.
    pub(super) fn has_ended(&self) -> bool {
        self.withdrawn || WantedState::of(self.server.state).is_none()
    }

    pub(super) fn is_cordoned(&self) -> bool {
        self.node_state == NodeState::Cordoned
    }
}
