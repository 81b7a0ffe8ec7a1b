//! A request that waits for a write to the server it chose.

use std::sync::Arc;
use std::time::Duration;

use muster_model::allocation::Allocation;
use muster_model::attempt::{Delivery, Holder, PendingRelease};
use muster_model::flow::Flow;
use muster_model::receipt::KeyRecord;
use muster_model::request::AllocationRequest;
use muster_model::server::Server;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::refusals::Words;
use crate::store::StoreError;

/// A request, and who is asking.
#[derive(Clone)]
pub(super) struct Request {
    pub(super) body: Arc<AllocationRequest>,
    pub(super) holder: Holder,
    pub(super) delivery: Delivery,
    pub(super) replaces: Vec<PendingRelease>,
    pub(super) key: Option<KeyRecord>,
    /// Takes only the server that the key already has.
    pub(super) replay_only: bool,
    pub(super) deadline: Instant,
    pub(super) max_queue: Option<Duration>,
    pub(super) flow: Flow,
}

/// Why a claim is on its server.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Basis {
    /// It matches the selector at this position.
    Free(usize),
    /// It matches that selector if the claims before this one come to nothing.
    Contested(usize),
    Key,
}

pub(super) struct Claim {
    pub(super) request: Request,
    pub(super) basis: Basis,
    /// Set when a shared write was refused, to find the request that is to blame.
    pub(super) alone: bool,
    pub(super) outcome: oneshot::Sender<ClaimOutcome>,
}

#[derive(Debug)]
pub(super) enum ClaimOutcome {
    Granted(Box<Allocation>),
    /// The server no longer suits. Nothing was written, so the search can start again.
    Lost,
    /// The same, but nobody else got it either: it is deleted, or neither Ready nor Allocated.
    Gone,
    /// Another arrival of this attempt has the server.
    Repeated,
    /// The key belongs to a different request.
    KeyMisused,
    /// Its write would take about this long, which is too long. Nothing was written.
    Busy(Duration),
    /// The API server would take nobody's write to this server.
    SetAside(Words),
    /// Nothing was written.
    Failed(StoreError),
}

impl Claim {
    pub(super) fn is_wanted(&self, now: Instant) -> bool {
        now < self.request.deadline && !self.outcome.is_closed()
    }

    pub(super) fn suits(&self, server: &Server) -> bool {
        match self.basis {
            Basis::Free(selector) | Basis::Contested(selector) => {
                self.request.body.selectors[selector].matches(server)
            }
            Basis::Key => false,
        }
    }

    /// Changes `server` as this claim's write would.
    pub(super) fn project(&self, server: &mut Server) {
        if self.suits(server) {
            self.request.body.actions.apply(server);
        }
    }

    pub(super) fn settle(self, outcome: ClaimOutcome) {
        self.outcome.send(outcome).ok();
    }
}
