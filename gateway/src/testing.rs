//! Settings for tests that must reach no network.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muster_model::allocation::Allocation;
use muster_model::attempt::{Attempt, AttemptId, Release};
use muster_model::request::AllocationRequest;
use muster_peer::{Interest, Peer, PeerError, Reports};

use crate::Settings;

pub(crate) fn offline() -> Settings {
    Settings { dial: Arc::new(|_, _| Arc::new(Absent)), ..Settings::default() }
}

struct Absent;

fn absent<T>() -> Result<T, PeerError> {
    Err(PeerError::NotSent("offline".into()))
}

#[async_trait]
impl Peer for Absent {
    async fn connect(&self) -> Result<(), String> {
        Err("offline".into())
    }

    fn reconnect(&self) {}

    async fn allocate(
        &self,
        _: &AllocationRequest,
        _: &Attempt,
        _: Duration,
    ) -> Result<Allocation, PeerError> {
        absent()
    }

    async fn probe(&self) -> Result<bool, PeerError> {
        absent()
    }

    async fn watch(&self, _: Interest) -> Result<Reports, PeerError> {
        absent()
    }

    async fn release(&self, _: AttemptId) -> Result<Release, PeerError> {
        absent()
    }
}
