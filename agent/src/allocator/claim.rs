//! A request that waits for a write to the server it chose.

use std::sync::Arc;

use muster_model::allocation::Allocation;
use muster_model::attempt::Holder;
use muster_model::request::AllocationRequest;
use muster_model::server::Server;
use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::store::StoreError;

pub(super) struct Claim {
    pub(super) request: Arc<AllocationRequest>,
    /// The position of the selector that chose the server.
    pub(super) selector: usize,
    pub(super) holder: Holder,
    pub(super) deadline: Instant,
    /// Set when a shared write was refused, to find the request that is to blame.
    pub(super) alone: bool,
    pub(super) verdict: oneshot::Sender<Verdict>,
}

#[derive(Debug)]
pub(super) enum Verdict {
    Granted(Box<Allocation>),
    /// The server no longer matches. Nothing was written, so the search can start again.
    Lost,
    /// Nothing was written.
    Failed(StoreError),
}

impl Claim {
    pub(super) fn is_wanted(&self, now: Instant) -> bool {
        now < self.deadline && !self.verdict.is_closed()
    }

    pub(super) fn suits(&self, server: &Server) -> bool {
        self.request.selectors[self.selector].matches(server)
    }

    /// Changes `server` as this claim's write would.
    pub(super) fn project(&self, server: &mut Server) {
        if self.suits(server) {
            self.request.actions.apply(server);
        }
    }

    pub(super) fn settle(self, verdict: Verdict) {
        self.verdict.send(verdict).ok();
    }
}
