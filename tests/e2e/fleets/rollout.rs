//! Changes to a Fleet's template.

use std::collections::BTreeSet;

use futures::StreamExt;
use serde_json::{Value, json};

use crate::fleets::support::{Fleet, image, is_leaving, tag};
use crate::support::eventually;

#[tokio::test]
async fn a_busy_fleet_rolls_through_two_changes_and_keeps_its_matches_and_its_floor() {
    let fleet = Fleet::stocked(json!({ "replicas": 10 })).await;
    let playing = fleet.allocate(7).await;
    fleet.status_when(|it| it["allocatedReplicas"] == 7).await;
    let mut writes = fleet.games.watch_servers();
    let mut ready = BTreeSet::new();
    let mut count_ready = async || {
        let server = writes.next().await.unwrap();
        let name = server["metadata"]["name"].to_string();
        if server["status"]["state"] == "Ready" && !is_leaving(&server) {
            ready.insert(name);
        } else {
            ready.remove(&name);
        }
        ready.len()
    };
    while count_ready().await < 3 {}

    let roll = async {
        fleet.edit(image("v2")).await;
        eventually("a v2 server", async || fleet.census().await, |census| census.contains("v2")).await;
        fleet.edit(image("v3")).await;
        fleet.settles_at("7 Allocated v1, 3 Ready v3").await;
        fleet.has_sets(&[("v1", 0), ("v3", 3)]).await;
    };
    tokio::select! {
        _ = roll => {}
        // Three are not in use, and one of them may be unavailable.
        () = async { while count_ready().await >= 2 {} } => panic!("fewer than 2 servers were Ready"),
    }
    assert!(fleet.games.allocated().await.iter().eq(&playing));

    for name in &playing {
        fleet.games.set_state(name, "Shutdown").await;
    }
    fleet.settles_at("10 Ready v3").await;
    fleet.has_sets(&[("v3", 10)]).await;
}

#[tokio::test]
async fn recreate_drops_every_idle_server_at_once_and_a_revert_revives_the_old_set() {
    let mut fleet = Fleet::stocked(json!({ "replicas": 4, "strategy": { "type": "Recreate" } })).await;
    let playing = fleet.allocate(1).await;
    let first = fleet.has_sets(&[("v1", 4)]).await;

    fleet.automation = None;
    fleet.edit(image("v2")).await;
    fleet.settles_at("1 Allocated v1, 3 Starting v2").await;
    fleet.automation = Some(fleet.kubelet.automate(&fleet.games));
    fleet.settles_at("1 Allocated v1, 3 Ready v2").await;

    fleet.edit(image("v1")).await;
    fleet.settles_at("1 Allocated v1, 3 Ready v1").await;
    assert_eq!(fleet.has_sets(&[("v1", 4)]).await, first);
    assert!(fleet.games.allocated().await.iter().eq(&playing));
}

#[tokio::test]
async fn a_bad_image_stalls_at_the_floor_and_says_so_until_it_is_reverted() {
    let mut fleet = Fleet::stocked(json!({ "replicas": 10 })).await;
    let first = fleet.has_sets(&[("v1", 10)]).await;

    fleet.automation = None;
    fleet.edit(image("bad")).await;
    fleet.settles_at("8 Ready v1, 5 Starting bad").await;
    let waiting = json!({ "reason": "ImagePullBackOff", "message": "no such image" });
    let failing = json!({ "containerStatuses": [{
        "name": "game", "image": "example.com/game:bad", "imageID": "", "restartCount": 0, "ready": false,
        "state": { "waiting": waiting },
    }] });
    for (name, _) in fleet.live().await.iter().filter(|(_, it)| tag(&it["spec"]) == "bad") {
        fleet.kubelet.bind(name).await;
        fleet.kubelet.report(name, failing.clone()).await;
    }
    assert!(fleet.explains("no such image").await.starts_with("the rollout has stalled"));
    fleet.has_sets(&[("bad", 5), ("v1", 8)]).await;
    let survivors = fleet.games.in_state("Ready").await;
    assert_eq!(survivors.len(), 8);

    fleet.edit(image("v1")).await;
    eventually("the bad servers to go", async || fleet.census().await, |it| !it.contains("bad")).await;
    fleet.automation = Some(fleet.kubelet.automate(&fleet.games));
    fleet
        .status_when(|it| it["readyReplicas"] == 10 && it["message"].as_str().is_none_or(str::is_empty))
        .await;
    assert_eq!(fleet.has_sets(&[("v1", 10)]).await, first);
    let live = fleet.live().await;
    assert!(survivors.iter().all(|name| live.contains_key(name)));
}

#[tokio::test]
async fn overflow_marks_added_with_a_new_image_reach_the_old_matches() {
    let fleet = Fleet::stocked(json!({ "replicas": 3 })).await;
    let playing = fleet.allocate(2).await;
    let mut edit = image("v2");
    edit["allocationOverflow"] =
        json!({ "labels": { "build": "old" }, "annotations": { "note": "wind down" } });
    fleet.edit(edit).await;

    let is_marked = |it: &Value| {
        it["metadata"]["labels"]["build"] == "old" && it["metadata"]["annotations"]["note"] == "wind down"
    };
    for name in &playing {
        fleet.games.server_when(name, is_marked).await;
    }
    fleet.settles_at("2 Allocated v1, 1 Ready v2").await;
    assert_eq!(fleet.live().await.values().filter(|it| is_marked(it)).count(), 2);
}
