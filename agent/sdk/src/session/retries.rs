//! When a failed write is tried again. Every sidecar of a region does so at once in an outage.

use std::time::Duration;

use muster_kube::Backoff;

const FIRST_RETRY: Duration = Duration::from_millis(50);

/// The most pressing thing that waits to be written.
#[derive(Debug, Clone, Copy)]
pub(super) enum Urgency {
    /// The sidecar has seconds left to run.
    Flush,
    /// The game is waiting for the answer.
    Claim,
    /// Such as Ready or Shutdown, which the Fleet's size depends on.
    State,
    Other,
}

impl Urgency {
    pub(super) fn retry_gap(self, failures: u32, chance: f64) -> Duration {
        let longest = match self {
            Self::Flush => Duration::from_millis(500),
            Self::Claim => Duration::from_secs(2),
            Self::State => Duration::from_secs(8),
            Self::Other => Duration::from_secs(30),
        };
        Backoff { first: FIRST_RETRY, factor: 2.0, longest }.pause(failures, chance)
    }
}
