//! Bounds the controller's calls to the API server, whichever jobs make them.
//!
//! An API server at its limit serves calls in turn, so each client's share is its share of the calls in flight.
//! The Lease's calls take no place here, and wait only for what is in flight.

use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

use super::jitter::Jitter;
use crate::Environment;
use crate::runtime::RuntimeError;
use crate::store::MAX_WRITES;
use crate::store::StoreError;

/// A third of the writes while the allocator is at its own limit. More would lengthen every allocation's wait.
pub(super) const MAX_CALLS: usize = MAX_WRITES / 2;
const THROTTLED_PAUSE: Duration = Duration::from_secs(2);

pub(super) trait CallError {
    fn is_throttled(&self) -> bool;
}

impl CallError for StoreError {
    fn is_throttled(&self) -> bool {
        *self == Self::Throttled
    }
}

impl CallError for RuntimeError {
    fn is_throttled(&self) -> bool {
        *self == Self::Throttled
    }
}

pub(super) struct Limiter {
    places: Semaphore,
    environment: Environment,
}

impl Limiter {
    pub(super) fn new(environment: Environment) -> Self {
        Self { places: Semaphore::new(MAX_CALLS), environment }
    }

    /// A throttled call keeps its place for a while. One job's backoff would not stop thousands of others.
    pub(super) async fn run<T, E: CallError>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let _place = self.places.acquire().await;
        let start = Instant::now();
        let answer = call.await;
        if answer.as_ref().is_err_and(E::is_throttled) {
            // From the start, so that a wait for `Retry-After` counts.
            sleep_until(start + Jitter(self.environment.random()).of(THROTTLED_PAUSE)).await;
        }
        answer
    }
}
