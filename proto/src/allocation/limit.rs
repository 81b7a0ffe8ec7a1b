//! A limit on the calls in flight.

use std::sync::Arc;

use muster_model::allocation::{Failure, FailureKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct ConcurrencyLimit {
    refusal: String,
    slots: Arc<Semaphore>,
}

/// A call's place under a limit, if it is under one.
#[derive(Clone, Default)]
pub struct Permit {
    _slot: Option<Arc<OwnedSemaphorePermit>>,
}

impl ConcurrencyLimit {
    /// `state` completes the refusal, which begins "N calls".
    pub fn new(limit: usize, state: &str) -> Self {
        Self { refusal: format!("{limit} calls {state}"), slots: Arc::new(Semaphore::new(limit)) }
    }

    pub fn try_acquire(&self) -> Result<Permit, Failure> {
        let full = |_| Failure::new(FailureKind::Overloaded, &self.refusal);
        Ok(Permit { _slot: Some(self.slots.clone().try_acquire_owned().map_err(full)?.into()) })
    }
}
