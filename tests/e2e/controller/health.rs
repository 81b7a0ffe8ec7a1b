//! What becomes of a server when something happens to its Pod or its node.

use serde_json::json;

use super::Site;
use crate::support::{Kubelet, Server};

const MISHAPS: [&str; 5] = ["failed", "outlived", "evicted", "lost", "succeeded"];

async fn bring_up_all(site: &Site<'_>) {
    let two = json!([{ "name": "game", "image": "game" }, { "name": "logs", "image": "logs" }]);
    let server = |name| match name {
        "outlived" => Server::new(name)
            .with("spec.container", "game")
            .with("spec.template.spec.containers", two.clone()),
        _ => Server::new(name),
    };
    futures::future::join_all(MISHAPS.map(|name| site.bring_up(server(name)))).await;
}

async fn befall(site: &Site<'_>) {
    site.kubelet.exit("failed", 3).await;
    site.kubelet.exit("outlived", 4).await;
    site.kubelet
        .report("evicted", json!({ "phase": "Failed", "reason": "Evicted", "message": "no disk" }))
        .await;
    site.kubelet.remove("lost").await;
    site.kubelet.exit("succeeded", 0).await;
}

async fn check_outcomes(site: &Site<'_>) {
    site.explains("failed", "Unhealthy", "container game exited with code 3").await;
    site.explains("outlived", "Unhealthy", "container game exited with code 4").await;
    site.explains("evicted", "Unhealthy", "Evicted: no disk").await;
    site.explains("lost", "Unhealthy", "Pod is").await;
    site.sees_gone("succeeded").await;
    assert!(!site.games.pods().await.contains_key("lost"), "a Pod is never made twice");
}

#[tokio::test]
async fn the_end_of_a_pod_ends_its_server() {
    let site = Site::new().await;
    let _agent = site.controller().start().await;
    bring_up_all(&site).await;
    befall(&site).await;
    check_outcomes(&site).await;
}

#[tokio::test]
async fn what_happened_while_the_agent_was_down_is_noticed() {
    let site = Site::new().await;
    let games = &site.games;
    let agent = site.controller().start().await;
    bring_up_all(&site).await;
    site.bring_up(Server::new("replaced")).await;
    games.add_servers([Server::new("never-ran")]).await;
    games.reaches("never-ran", "Starting").await;
    drop(agent);

    befall(&site).await;
    site.kubelet.remove("never-ran").await;
    let old = games.pod("replaced").await;
    site.kubelet.remove("replaced").await;
    let copy = json!({ "metadata": { "name": "replaced", "labels": old["metadata"]["labels"] }, "spec": old["spec"] });
    games.api.create(&games.pod_path(""), &copy).await;

    let _agent = site.controller().start().await;
    check_outcomes(&site).await;
    site.explains("never-ran", "Unhealthy", "Pod is gone").await;
    site.explains("replaced", "Unhealthy", "another Pod has the server's name").await;
}

#[tokio::test]
async fn a_foreign_pod_of_the_same_name_is_left_alone() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    let pod = json!({ "metadata": { "name": "taken" }, "spec": { "containers": [{ "name": "web", "image": "web" }] } });
    let pod = games.api.create(&games.pod_path(""), &pod).await;
    games.add_servers([Server::new("taken")]).await;
    site.explains("taken", "Unhealthy", "another Pod has the server's name").await;

    games.api.delete(&games.server_path("taken")).await;
    games.server_when("taken", serde_json::Value::is_null).await;
    assert_eq!(games.api.get(&games.pod_path("taken")).await, pod);
}

#[tokio::test]
async fn a_deleted_pod_ends_an_idle_server_at_once_and_a_match_when_it_is_gone() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    tokio::join!(site.bring_up(Server::new("match")), site.bring_up(Server::new("idle")));
    games.set_state("match", "Allocated").await;
    for name in ["match", "idle"] {
        games.api.delete(&games.pod_path(name)).await;
    }
    site.explains("idle", "Unhealthy", "being deleted").await;
    assert_eq!(games.allocated().await, ["match"]);
    site.kubelet.remove("match").await;
    games.reaches("match", "Unhealthy").await;
}

#[tokio::test]
async fn a_new_node_address_ends_only_ready_servers() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    tokio::join!(site.bring_up(Server::new("ready")), site.bring_up(Server::new("match")));
    games.set_state("match", "Allocated").await;
    games.add_servers([Server::new("early")]).await;
    site.kubelet.start("early").await;
    games.reaches("early", "Scheduled").await;

    site.kubelet.set_address(Some("192.0.2.2")).await;
    site.explains("ready", "Unhealthy", "no longer has the server's address").await;
    for (name, state) in [("early", "Scheduled"), ("match", "Allocated")] {
        let server = games.server_when(name, |server| server["status"]["address"] == "192.0.2.2").await;
        assert_eq!(server["status"]["state"], state);
    }
}

#[tokio::test]
async fn a_gap_in_a_nodes_addresses_changes_no_server() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().start().await;
    tokio::join!(site.bring_up(Server::new("ready")), site.bring_up(Server::new("match")));
    games.set_state("match", "Allocated").await;
    let before = games.servers().await;

    site.kubelet.set_address(None).await;
    // A server that starts meanwhile shows that the controller has seen the gap, and then its end.
    site.bring_up(Server::new("late")).await;
    games.server_when("late", |server| server["status"]["address"] == Kubelet::INTERNAL_ADDRESS).await;
    site.kubelet.set_address(Some(Kubelet::ADDRESS)).await;
    games.server_when("late", |server| server["status"]["address"] == Kubelet::ADDRESS).await;

    let mut after = games.servers().await;
    assert_eq!(after.remove("late").unwrap()["status"]["state"], "Ready");
    assert_eq!(after, before);
}
