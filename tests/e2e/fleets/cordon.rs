//! A Fleet on a node that is being drained.

use futures::StreamExt;
use serde_json::{Value, json};

use super::support::{Fleet, image, is_leaving};
use crate::support::{Kubelet, PATIENCE, eventually};

#[tokio::test]
async fn idle_servers_leave_a_cordoned_node_after_their_replacements_are_ready() {
    let mut fleet = Fleet::stocked(json!({ "replicas": 4 })).await;
    let playing = fleet.allocate(1).await;
    fleet.automation = None;
    fleet.kubelet.cordon().await;
    fleet.settles_at("1 Allocated v1, 3 Ready v1, 3 Starting v1").await;

    let mut servers = fleet.live().await;
    let mut changes = fleet.games.watch_servers();
    for _ in 0..servers.len() {
        changes.next().await.unwrap();
    }
    let other = Kubelet::named(&fleet.games, &format!("{}-other", fleet.games.name)).await;
    fleet.automation = Some(other.automate(&fleet.games));
    let is_ready = |it: &&Value| it["status"]["state"] == "Ready" && !is_leaving(it);
    while servers.values().filter(is_ready).any(|it| it["status"]["nodeName"] == fleet.kubelet.node) {
        let server = tokio::time::timeout(PATIENCE, changes.next()).await.unwrap().unwrap();
        servers.insert(server["metadata"]["name"].as_str().unwrap().into(), server);
        assert!(servers.values().filter(is_ready).count() >= 3, "the Ready count fell");
    }

    fleet.settles_at("1 Allocated v1, 3 Ready v1").await;
    let left = async || {
        let mut pods = fleet.games.pods().await;
        pods.retain(|_, pod| pod["spec"]["nodeName"] == fleet.kubelet.node);
        Vec::from_iter(pods.into_keys())
    };
    eventually("only the match to be left", left, |names| names.iter().eq(&playing)).await;
}

#[tokio::test]
async fn replacements_that_cannot_start_hold_up_no_rollout() {
    let mut fleet = Fleet::stocked(json!({ "replicas": 4 })).await;
    fleet.automation = None;
    fleet.kubelet.cordon().await;
    fleet.settles_at("4 Ready v1, 4 Starting v1").await;
    fleet.edit(image("v2")).await;
    fleet.has_sets(&[("v1", 3), ("v2", 2)]).await;
    fleet.settles_at("3 Ready v1, 3 Starting v1, 2 Starting v2").await;
}
