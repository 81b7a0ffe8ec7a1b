use std::future::pending;

use async_trait::async_trait;
use muster_model::allocation::Allocation;
use muster_model::attempt::Attempt;
use muster_model::demand::Demand;
use muster_model::request::AllocationRequest;
use muster_proto::peer::{Interest, Reports};
use prometheus::Registry;

use super::*;
use crate::Settings;
use crate::upstream::Upstream;

/// Answers nothing but releases, and those only if it has an answer.
struct Replica(Option<Release>);

#[async_trait]
impl Peer for Replica {
    async fn connect(&self) -> Result<(), String> {
        Ok(())
    }

    fn reconnect(&self) {}

    async fn allocate(
        &self,
        _: &AllocationRequest,
        _: &Attempt,
        _: Duration,
    ) -> Result<Allocation, PeerError> {
        pending().await
    }

    async fn probe(&self) -> Result<bool, PeerError> {
        pending().await
    }

    async fn watch(&self, _: Interest) -> Result<Reports, PeerError> {
        pending().await
    }

    async fn demand(&self, _: Demand) -> Result<(), PeerError> {
        pending().await
    }

    async fn backup(&self, _: Backup) -> Result<(), PeerError> {
        pending().await
    }

    async fn release(&self, _: AttemptId) -> Result<Release, PeerError> {
        self.0.ok_or_else(|| PeerError::NotSent("it is gone".into()))
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopping_gateway_tells_whichever_replica_it_can_reach() {
    let answer_at = |address: &str| (address == "alive.test:443").then_some(Release::Pending);
    let dial: muster_proto::peer::Dial =
        Arc::new(move |address, _| Arc::new(Replica(answer_at(&address.to_string()))));
    let policy = serde_json::json!({
        "kind": "GameServerAllocationPolicy",
        "metadata": { "name": "east", "annotations": { "muster.dev/plaintext": "true" } },
        "spec": { "priority": 1, "weight": 1, "connectionInfo": {
            "namespace": "games", "allocationEndpoints": ["gone.test", "alive.test"],
        } },
    });
    let metrics = Metrics::register(&Registry::new()).unwrap();
    let Upstream { clusters, releases, .. } =
        &Upstream::start(Settings { dial, ..Settings::default() }, &metrics);
    clusters.configure(policy.to_string().parse().unwrap());
    let clusters = clusters.current.load();
    let route = clusters.planner.table.routes().next().unwrap();
    releases.give_up(AttemptId([1; 16]), Instant::now(), &clusters, route, &clusters[route.endpoints[0]]);
    releases.flush().await;
    assert_eq!(metrics.releases.with_label_values(&["pending"]).get(), 1);
}
