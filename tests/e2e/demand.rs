//! Fleets that grow for waiting calls, with the controller and the allocator in separate processes.

use std::collections::BTreeSet;

use futures::future::join_all;
use http::{HeaderName, HeaderValue};
use muster_model::demand::{Demand, FleetDemand, GatewayId};
use muster_proto::agent::demand;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::access::support::dial;
use crate::support::{
    Authority, Cluster, ControlPlane, Kubelet, Launch, Muster, Namespace, Policy, Server, eventually,
    multi_cluster, unique_name,
};

const MAX_REPLICAS: u64 = 8;

/// One Fleet at zero, whose autoscaler's interval never passes in a test.
struct Site {
    games: Namespace,
    allocator: Muster,
    autoscaler: String,
    _controller: Muster,
    _kubelet: AbortOnDropHandle<()>,
}

impl Site {
    async fn new() -> Self {
        let plane = ControlPlane::shared().await;
        let games = plane.namespace("demand").await;
        let _kubelet = Kubelet::new(&games).await.automate(&games);
        let cluster = unique_name();
        let _controller = Launch::controller(plane, &games).flag("--cluster-name", &cluster).start().await;
        let allocator = Launch::agent(plane).flag("--cluster-name", &cluster);
        let allocator = allocator.flag("--watch-namespace", &games.name).start().await;

        let fleet = json!({
            "apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": { "name": "arena" },
            "spec": { "replicas": 0, "template": { "spec": Server::new("").0["spec"] } },
        });
        games.api.create(&format!("/apis/agones.dev/v1/namespaces/{}/fleets", games.name), &fleet).await;
        let autoscaler = json!({
            "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler",
            "metadata": { "name": "arena", "annotations": { "muster.dev/follow-demand": "true" } },
            "spec": {
                "fleetName": "arena",
                "policy": { "type": "Buffer", "buffer": { "bufferSize": 0, "maxReplicas": MAX_REPLICAS } },
                "sync": { "type": "FixedInterval", "fixedInterval": { "seconds": 3600 } },
            },
        });
        let all = format!("/apis/autoscaling.agones.dev/v1/namespaces/{}/fleetautoscalers", games.name);
        games.api.create(&all, &autoscaler).await;
        let site = Self { games, allocator, autoscaler: all + "/arena", _controller, _kubelet };
        let status =
            eventually("a first run", async || site.status().await, |it| it["ableToScale"] == true).await;
        assert_eq!(status["desiredReplicas"], 0);
        site
    }

    async fn status(&self) -> Value {
        self.games.api.get(&self.autoscaler).await["status"].take()
    }

    async fn annotate(&self, value: &str) {
        let patch = json!({ "metadata": { "annotations": { "muster.dev/follow-demand": value } } });
        self.games.api.patch(&self.autoscaler, &patch).await;
    }
}

#[tokio::test]
async fn a_fleet_at_zero_wakes_for_waiting_calls() {
    let site = Site::new().await;
    let gateway =
        Launch::gateway_for(&[Policy::new("eu", &[site.allocator.address], &site.games)]).start().await;
    let wait = (HeaderName::from_static("muster-wait"), HeaderValue::from_static("60s"));
    let (caller, request) = (gateway.caller().with_header(wait), multi_cluster("default"));
    let replies = join_all((0..3).map(|_| caller.grpc(&request))).await;
    assert_eq!(BTreeSet::from_iter(replies.iter().map(|it| it.server())).len(), 3);

    let explains = |event: &Value| {
        event["reason"] == "AutoScalingFleet"
            && event["message"].as_str().is_some_and(|it| it.contains("waiting"))
    };
    eventually("an Event", async || site.games.events().await, |all| all.iter().any(explains)).await;
}

#[tokio::test]
async fn a_fleet_grows_for_the_traffic_of_a_cluster_that_is_lost() {
    let (site, mut east) =
        (Site::new().await, Cluster::start(ControlPlane::shared().await, "east", 40).await);
    let spare = Policy::new("spare", &[site.allocator.address], &site.games).with("spec.priority", 9);
    let gateway = Launch::gateway_for(&[east.policy(), spare]).start().await;
    // Traffic is measured once a gateway knows of a Fleet that can grow, and this shows that it does.
    let wait = ("muster-wait".parse().unwrap(), "60s".parse().unwrap());
    let mut unmatched = multi_cluster("default");
    unmatched["gameServerSelectors"] = json!([{ "matchLabels": { "agones.dev/fleet": "arena" } }]);
    assert!(gateway.caller().with_header(wait).grpc(&unmatched).await.is_allocated());

    for _ in 0..40 {
        assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.header("muster-cluster"), "east");
    }
    east.agent.signal("KILL");
    let explains = |event: &Value| event["message"].as_str().is_some_and(|it| it.contains("failing over"));
    eventually("an Event", async || site.games.events().await, |all| all.iter().any(explains)).await;
    assert!(site.status().await["desiredReplicas"].as_u64() > Some(1));
}

#[tokio::test]
async fn invented_demand_stops_at_the_maximum() {
    let site = Site::new().await;
    let (namespace, fleet) = (site.games.name.clone(), "arena".into());
    let fleets = vec![FleetDemand { namespace, fleet, waiters: 100_000, failover_per_minute: 100_000 }];
    let invented = Demand { gateway: GatewayId(1), fleets };
    let ask = async || {
        let connection = dial(site.allocator.address, Some(&Authority::usual().client())).await.unwrap();
        demand(connection, invented.clone()).await.unwrap();
        site.status().await
    };
    let status = eventually("a full Fleet", ask, |it| it["currentReplicas"] == MAX_REPLICAS).await;
    assert_eq!((&status["desiredReplicas"], &status["scalingLimited"]), (&json!(MAX_REPLICAS), &json!(true)));
    assert_eq!(site.games.servers().await.len() as u64, MAX_REPLICAS);
}

#[tokio::test]
async fn a_change_of_the_annotation_is_acted_on_at_once() {
    let site = Site::new().await;
    for (value, fault) in [("yes", "follow-demand"), ("False", "bufferSize")] {
        site.annotate(value).await;
        let names = |status: &Value| status["message"].as_str().is_some_and(|it| it.contains(fault));
        eventually(fault, async || site.status().await, names).await;
    }
    site.annotate("TRUE").await;
    eventually("a run", async || site.status().await, |it| it["ableToScale"] == true).await;
}
