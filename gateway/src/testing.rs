//! Settings for tests that must reach no network.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use muster_model::allocation::Allocation;
use muster_model::attempt::{Attempt, AttemptId, Backup, Release};
use muster_model::request::AllocationRequest;
use muster_proto::peer::{Interest, Peer, PeerError, Reports};

use prometheus::Registry;

use crate::Settings;
use crate::metrics::Metrics;
use crate::routing::table::{Builder, RouteTable};
use crate::upstream::endpoint::MonitorEvents;

pub(crate) fn offline() -> Settings {
    Settings { dial: Arc::new(|_, _| Arc::new(Absent)), ..Settings::default() }
}

pub(crate) fn table(settings: &Settings, policies: &str) -> RouteTable {
    let metrics = Metrics::register(&Registry::new(), Default::default()).expect("the registry is new");
    let configuration = policies.parse().expect("the policies are sound");
    Builder::new(&RouteTable::default(), settings, &metrics, &MonitorEvents::new().0).build(&configuration)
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

    async fn backup(&self, _: Backup) -> Result<(), PeerError> {
        absent()
    }

    async fn release(&self, _: AttemptId) -> Result<Release, PeerError> {
        absent()
    }
}
