//! An hour of churn on a paused clock, where the gateway's keys expire too.
//!
//! It reads the whole process's heap, so it must stay this binary's only test.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Extensions;
use jiff::Timestamp;
use muster_agent::Environment;
use muster_agent::allocator::Allocator;
use muster_gateway::{Gateway, Settings};
use muster_model::allocation::Allocation;
use muster_model::attempt::{Attempt, AttemptId, Backup, Release};
use muster_model::demand::Demand;
use muster_model::request::AllocationRequest;
use muster_proto::agent::{ReleaseService as _, Service as _};
use muster_proto::allocation::{Call, Service as _};
use muster_proto::peer::{Interest, Peer, PeerError, Reports};
use prometheus::Registry;
use tokio::time::{Instant, sleep};

use crate::churn::{ERA, ERAS, request};
use crate::cluster::{Cluster, NAMESPACE, call, workable};
use crate::meters::heap_bytes;
use crate::network::policy;

const PER_ERA: usize = 1000;
/// Less than any entry for a key or a server takes, and more than hash tables take as they settle.
const TOLERATED_BYTES_PER_ALLOCATION: f64 = 30.0;

struct Direct(Arc<Allocator>);

#[async_trait]
impl Peer for Direct {
    async fn connect(&self) -> Result<(), String> {
        Ok(())
    }

    fn reconnect(&self) {}

    async fn allocate(
        &self,
        request: &AllocationRequest,
        attempt: &Attempt,
        _: Duration,
    ) -> Result<Allocation, PeerError> {
        Ok(self
            .0
            .allocate(Call { attempt: Some(attempt.clone()), ..call(request.clone()) })
            .await
            .outcome
            .unwrap())
    }

    async fn probe(&self) -> Result<bool, PeerError> {
        Ok(true)
    }

    async fn watch(&self, interest: Interest) -> Result<Reports, PeerError> {
        Ok(self.0.watch(interest, &Extensions::new()))
    }

    async fn demand(&self, demand: Demand) -> Result<(), PeerError> {
        self.0.demand(demand, &Default::default());
        Ok(())
    }

    async fn backup(&self, backup: Backup) -> Result<(), PeerError> {
        self.0.backup(backup, &Default::default());
        Ok(())
    }

    async fn release(&self, attempt: AttemptId) -> Result<Release, PeerError> {
        Ok(self.0.release(attempt).await)
    }
}

/// This slow hour would never fill the gateway's log of decisions, so each sample finds it full of refusals.
async fn push_out_decisions(gateway: &Gateway) {
    for _ in 0..10_000 {
        gateway.allocate(call(AllocationRequest::any_ready("elsewhere"))).await.outcome.unwrap_err();
    }
    assert!(gateway.decisions(usize::MAX).iter().all(|decision| decision.server.is_none()));
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_churn_leaves_memory_flat() {
    let (mut cluster, start) = (Cluster::new(workable(0)).await.unwrap(), Instant::now());
    let environment = Environment::seeded(1, move || Timestamp::UNIX_EPOCH + start.elapsed());
    let allocator = cluster.allocator(&Registry::new(), environment).await.unwrap();
    let dial: muster_proto::peer::Dial = Arc::new(move |_, _| Arc::new(Direct(allocator.clone())));
    let settings = Settings { dial, seed: Some(1), ..Settings::default() };
    let gateway = Gateway::new(settings, &Registry::new()).unwrap();
    let policy = policy(NAMESPACE, "churn", 0, ([127, 0, 0, 1], 1).into());
    gateway.configure(policy.to_string().parse().unwrap());
    gateway.ready().await;

    let mut samples = Vec::with_capacity(2);
    for era in 1..=ERAS {
        cluster.era = era;
        for n in era * PER_ERA..(era + 1) * PER_ERA {
            let reply = gateway.allocate(Call { idempotency_key: Some(n.into()), ..call(request(n)) }).await;
            cluster.start_match(&reply.outcome.unwrap()).unwrap();
            cluster.end_oldest_match().await.unwrap();
            sleep(ERA / PER_ERA as u32).await;
        }
        if [2, ERAS].contains(&era) {
            push_out_decisions(&gateway).await;
            samples.push(heap_bytes());
        }
    }
    let growth = (samples[1] - samples[0]) / ((ERAS - 2) * PER_ERA) as f64;
    assert!(growth < TOLERATED_BYTES_PER_ALLOCATION, "{growth} bytes per allocation: {samples:?}");
}
