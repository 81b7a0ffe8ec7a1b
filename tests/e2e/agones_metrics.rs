//! The agent's metrics under Agones' names: their values, and that they go with their objects.

use std::sync::Arc;

use muster_agent::allocator::{self, Allocator};
use muster_agent::controller::{self, Controller};
use muster_agent::runtime::LocalRuntime;
use muster_agent::store::{Key, Kind, MemoryStore, Store};
use muster_model::request::AllocationRequest;
use muster_proto::allocation::{Call, Service};
use prometheus::{Registry, TextEncoder};
use serde_json::json;

use crate::fleets::support::Fleet;
use crate::support::{ControlPlane, Launch, Server, eventually, request};

#[tokio::test]
async fn a_small_fleet_shows_its_numbers() {
    let counters = json!({ "seats": { "count": 1, "capacity": 4 } });
    let fleet =
        Fleet::stocked(json!({ "replicas": 3, "template": { "spec": { "counters": counters } } })).await;
    let (games, agent) = (&fleet.games, &fleet.agent);
    fleet.allocate(1).await;
    let mut hopeless = request(&games.name);
    hopeless["scheduling"] = "Distributed".into();
    hopeless["gameServerSelectors"] = json!([{ "matchLabels": { "agones.dev/fleet": "typo" } }]);
    assert!(!agent.caller().rest(&hopeless).await.is_allocated());
    let stray = Server::new("stray").with("metadata.labels", json!({ "agones.dev/fleet": "typo" }));
    games.add_servers([stray]).await;
    let buffer = json!({ "bufferSize": 1, "minReplicas": 3, "maxReplicas": 9 });
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": { "name": "spare" },
        "spec": { "fleetName": "arena", "policy": { "type": "Buffer", "buffer": buffer } },
    });
    let path = format!("/apis/autoscaling.agones.dev/v1/namespaces/{}/fleetautoscalers", games.name);
    games.api.create(&path, &autoscaler).await;

    for (query, want) in [
        ("gameservers_count{fleet_name=arena,type=Ready}", 2),
        ("gameservers_count{fleet_name=arena,type=Allocated}", 1),
        ("gameservers_count{fleet_name=arena,type=Starting}", 0),
        ("gameservers_count{fleet_name=none,type=Ready}", 1),
        ("gameservers_total{fleet_name=arena,type=Ready}", 3),
        ("gameservers_allocations_total{fleet_name=arena}", 1),
        ("gameserver_state_duration_count{fleet_name=arena,type=Creating}", 3),
        ("gameserver_state_duration_count{fleet_name=arena,type=Ready}", 1),
        ("gameserver_allocations_duration_seconds_count{fleet_name=arena,status=Allocated}", 1),
        (
            "gameserver_allocations_duration_seconds_count{status=UnAllocated,scheduling_strategy=Distributed}",
            1,
        ),
        ("fleets_replicas_count{name=arena,type=desired}", 3),
        ("fleets_replicas_count{name=arena,type=allocated}", 1),
        ("fleet_rollout_percent{name=arena,type=current_replicas}", 3),
        ("fleet_counters{counter=seats,type=total_capacity}", 12),
        ("fleet_counters{counter=seats,type=allocated_count}", 1),
        ("fleet_autoscalers_able_to_scale{name=spare,fleet_name=arena}", 1),
        ("fleet_autoscalers_limited", 1),
        ("fleet_autoscalers_desired_replicas_count", 3),
        ("fleet_autoscalers_buffer_limits{type=max}", 9),
        ("fleet_autoscalers_buffer_size{type=count}", 1),
        ("nodes_count{empty=false}", 1),
        ("healthcheck_status", 0),
        ("k8s_client_http_request_duration_seconds_count{verb=POST,endpoint=gameserversets}", 1),
    ] {
        agent.reports(&format!("agones_{query}"), want).await;
    }
    for query in ["http_request_total{verb=POST,status_code=201}", "workqueue_items_total{queue_name=fleets}"]
    {
        assert!(agent.metric(&format!("agones_k8s_client_{query}")).await > Some(0), "{query}");
    }
    assert!(!agent.metrics_page().await.contains("typo"));

    let now = usize::try_from(jiff::Timestamp::now().as_second()).unwrap();
    for server in [agent, &Launch::gateway(ControlPlane::shared().await).start().await] {
        let expiry = server.metric("muster_certificate_expiry_timestamp_seconds{certificate=serving}").await;
        assert!(expiry > Some(now), "{expiry:?}");
    }
}

#[tokio::test]
async fn deleted_fleets_leave_no_series_behind() {
    const ROUNDS: usize = 18;
    const FLEETS: usize = 100;
    const STOCKED: usize = 3;
    let (store, registry) = (Arc::new(MemoryStore::default()), Registry::new());
    let allocator =
        Allocator::start(store.clone(), &registry, allocator::Settings::new("a", "default")).unwrap();
    let (runtime, settings) = (LocalRuntime::new(store.clone()), controller::Settings::new("a", "default"));
    let _controller = Controller::start(store.clone(), Arc::new(runtime), &registry, settings).unwrap();
    let series = |prefix: &str| {
        let page = TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
        page.lines().filter(|line| line.starts_with(prefix)).count()
    };
    let reaches =
        async |prefix: &str, want| eventually(prefix, async || series(prefix), |it| *it == want).await;
    allocator.ready().await;
    reaches("agones_nodes_count", 2).await;
    let at_start = series("agones_");

    for round in 0..ROUNDS {
        let namespace = format!("round-{round}");
        let keys = Vec::from_iter((0..FLEETS).map(|it| Key::new(&namespace, &format!("fleet-{round}-{it}"))));
        for Key { name, .. } in &keys {
            let spec = json!({ "template": { "spec": Server::new("").0["spec"] } });
            let fleet = json!({ "metadata": { "name": **name }, "spec": spec });
            store.create(Kind::Fleet, &namespace, fleet).await.unwrap();
        }
        reaches("agones_fleet_rollout_percent", 2 * FLEETS).await;
        for Key { name, .. } in &keys[..STOCKED] {
            // Neither starts a game: the server runs elsewhere, and the Fleet has no such counter.
            let server = Server::ready(name)
                .with("metadata.labels", json!({ "agones.dev/fleet": **name }))
                .with("metadata.annotations", json!({ "agones.dev/dev-address": "192.0.2.1" }));
            store.create(Kind::GameServer, &namespace, server.0).await.unwrap();
            let policy = json!({ "type": "Counter", "counter": { "key": "seats", "bufferSize": 1, "maxCapacity": 9 } });
            let autoscaler =
                json!({ "metadata": { "name": **name }, "spec": { "fleetName": **name, "policy": policy } });
            store.create(Kind::FleetAutoscaler, &namespace, autoscaler).await.unwrap();
        }
        reaches("agones_fleet_autoscalers_limited", STOCKED).await;
        for _ in 0..STOCKED {
            allocator.allocate(any_ready(&namespace)).await.outcome.unwrap();
        }
        reaches("agones_gameservers_allocations_total", STOCKED).await;
        reaches("agones_gameserver_allocations_duration_seconds_count", STOCKED).await;

        for key in &keys {
            delete(&store, Kind::Fleet, key).await;
        }
        reaches("agones_gameservers_allocations_total", 0).await;
        // The servers change once more, after their Fleets have gone.
        for key in &keys[..STOCKED] {
            delete(&store, Kind::FleetAutoscaler, key).await;
            let seen = store.get(Kind::GameServer, key).await.unwrap().revision();
            store
                .update(Kind::GameServer, key, seen, json!({ "status": { "state": "Shutdown" } }))
                .await
                .unwrap();
        }
        reaches("agones_", at_start).await;
    }
}

fn any_ready(namespace: &str) -> Call {
    let (timeout, idempotency_key, attempt, headers, extensions) = Default::default();
    Call {
        request: AllocationRequest::any_ready(namespace),
        timeout,
        idempotency_key,
        attempt,
        headers,
        extensions,
    }
}

async fn delete(store: &MemoryStore, kind: Kind, key: &Key) {
    let attempt = async || store.delete(kind, key, store.get(kind, key).await?.revision()).await;
    eventually("a deletion", attempt, Result::is_ok).await.unwrap();
}
