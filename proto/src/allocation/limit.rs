//! A limit on the calls in flight.

use std::sync::Arc;

use muster_model::allocation::{Failure, FailureKind};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct ConcurrencyLimit {
    owner: &'static str,
    limit: usize,
    slots: Arc<Semaphore>,
}

/// A call's place under a limit, if it is under one.
#[derive(Default)]
pub struct Permit {
    _slot: Option<OwnedSemaphorePermit>,
}

impl ConcurrencyLimit {
    pub fn new(owner: &'static str, limit: usize) -> Self {
        Self { owner, limit, slots: Arc::new(Semaphore::new(limit)) }
    }

    pub fn try_acquire(&self) -> Result<Permit, Failure> {
        let Self { owner, limit, slots } = self;
        let full =
            |_| Failure::new(FailureKind::Overloaded, format!("{owner} already has {limit} calls in flight"));
        Ok(Permit { _slot: Some(slots.clone().try_acquire_owned().map_err(full)?) })
    }
}
