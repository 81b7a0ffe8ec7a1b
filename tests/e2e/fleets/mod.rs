//! A Fleet's replicas and status.

mod autoscaling;
mod cordon;
mod crash_loop;
mod creation;
mod obstacles;
mod rollout;
pub(crate) mod support;

use std::collections::BTreeSet;

use futures::future::{join, join_all};
use http::Request;
use serde_json::{Value, json};
use tonic::Code;

use crate::fleets::support::Fleet;
use crate::support::{eventually, request};

#[tokio::test]
async fn kubectl_scales_a_fleet_and_shows_its_columns() {
    let fleet = Fleet::stocked(json!({ "replicas": 1 })).await;
    fleet.allocate(1).await;
    fleet.scale(3).await;
    fleet.status_when(|it| it["readyReplicas"] == 2 && it["allocatedReplicas"] == 1).await;

    let api = &fleet.games.api;
    let set = fleet.has_sets(&[("v1", 3)]).await.remove(0);
    let set_path = fleet.path.replace("fleets/arena", &format!("gameserversets/{set}"));
    let selectors = ["agones.dev/fleet=arena".to_owned(), format!("agones.dev/gameserverset={set}")];
    for (path, selector) in [&fleet.path, &set_path].into_iter().zip(selectors) {
        let row = async || {
            let get = Request::get(path).header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1");
            let table = api.send(get.body(Vec::new()).unwrap()).await.unwrap().body;
            let cell =
                |n| format!("{}={}", table["columnDefinitions"][n]["name"], table["rows"][0]["cells"][n]);
            [1, 2, 3, 4, 5].map(cell).join(" ").replace('"', "")
        };
        eventually(path, row, |row| row == "Scheduling=Packed Desired=3 Current=3 Allocated=1 Ready=2").await;
        let scale = api.get(&format!("{path}/scale")).await;
        assert_eq!(scale["status"], json!({ "replicas": 3, "selector": selector }));
    }
}

#[tokio::test]
async fn the_status_sums_counters_lists_players_and_allocations() {
    let spec = json!({
        "counters": { "seats": { "count": 1, "capacity": 10 } },
        "lists": { "mods": { "values": ["fog"], "capacity": 4 } },
        "players": { "initialCapacity": 8 },
    });
    let fleet = Fleet::stocked(json!({ "replicas": 3, "template": { "spec": spec } })).await;
    let playing = fleet.allocate(2).await;
    let progress = json!({ "status": {
        "counters": { "seats": { "count": 5 } },
        "lists": { "mods": { "values": ["fog", "rain"] } },
        "players": { "count": 2, "ids": ["ada", "bo"] },
    } });
    let first = playing.first().unwrap();
    fleet.games.api.patch(&fleet.games.server_path(first), &progress).await;

    let want = json!({
        "replicas": 3, "readyReplicas": 1, "allocatedReplicas": 2, "allocations": 2,
        "counters": { "seats": { "count": 7, "capacity": 30, "allocatedCount": 6, "allocatedCapacity": 20 } },
        "lists": { "mods": { "count": 4, "capacity": 12, "allocatedCount": 3, "allocatedCapacity": 8 } },
        "players": { "count": 2, "capacity": 24 },
    });
    fleet.status_when(|it| want.as_object().unwrap().iter().all(|(key, value)| it[key] == *value)).await;

    fleet.games.set_state(first, "Shutdown").await;
    let status = fleet.status_when(|it| it["readyReplicas"] == 2 && it["allocatedReplicas"] == 1).await;
    assert_eq!((&status["allocations"], &status["players"]["count"]), (&json!(2), &json!(0)));
}

#[tokio::test]
async fn scaling_to_zero_amid_allocations_spares_every_busy_server() {
    let fleet = Fleet::stocked(json!({ "replicas": 24 })).await;
    let mut busy: BTreeSet<_> = fleet.live().await.into_keys().step_by(12).collect();
    for name in &busy {
        fleet.games.set_state(name, "Reserved").await;
    }
    busy.extend(fleet.allocate(1).await);

    let caller = fleet.agent.caller();
    let request = request(&fleet.games.name);
    let allocate_until_full = async || {
        let mut names = Vec::new();
        loop {
            let reply = caller.rest(&request).await;
            match reply.code {
                Code::ResourceExhausted => return names,
                Code::Aborted => {}
                _ => names.push(reply.server().to_owned()),
            }
        }
    };
    let (given, ()) = join(join_all([allocate_until_full(), allocate_until_full()]), fleet.scale(0)).await;
    for name in given.concat() {
        assert!(busy.insert(name), "a server was given twice");
    }
    fleet.has_sets(&[("v1", 0)]).await;
    let stored = async || BTreeSet::from_iter(fleet.games.servers().await.into_keys());
    assert_eq!(eventually("the idle servers to go", stored, |it| it.is_subset(&busy)).await, busy);
    assert_eq!(fleet.census().await, format!("{} Allocated v1, 2 Reserved v1", busy.len() - 2));
}

#[tokio::test]
async fn an_unhealthy_server_is_replaced() {
    let fleet = Fleet::stocked(json!({ "replicas": 2 })).await;
    let names = Vec::from_iter(fleet.live().await.into_keys());
    fleet.games.set_state(&names[0], "Unhealthy").await;
    fleet.games.server_when(&names[0], Value::is_null).await;
    fleet.settles_at("2 Ready v1").await;
    assert!(fleet.live().await.contains_key(&names[1]));
}

#[tokio::test]
async fn an_invalid_template_is_explained_and_costs_no_server() {
    let port = |policy: &str| json!({ "template": { "spec": { "ports": [{ "portPolicy": policy, "containerPort": 7654 }] } } });
    let mut spec = port("Static");
    spec["replicas"] = json!(2);
    let fleet = Fleet::create(spec).await;
    fleet.explains("spec.template.spec.ports[0].hostPort").await;
    fleet.has_sets(&[]).await;

    fleet.edit(port("Dynamic")).await;
    fleet
        .status_when(|it| it["readyReplicas"] == 2 && it["message"].as_str().is_none_or(str::is_empty))
        .await;

    fleet.edit(port("Static")).await;
    fleet.explains("spec.template.spec.ports[0].hostPort").await;
    fleet.has_sets(&[("v1", 2)]).await;
    assert_eq!(fleet.census().await, "2 Ready v1");
}
