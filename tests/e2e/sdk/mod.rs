//! The sidecar's calls, made by Agones' own Rust client and stored in a real API server.

mod claims;
mod lifetime;
mod local;
mod support;

use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use crate::sdk::support::Stored;
use crate::support::PATIENCE;

#[tokio::test]
async fn states_labels_and_annotations_are_stored() {
    let stored = Stored::new(Stored::scheduled()).await;
    let sidecar = stored.spawn(&[]);
    let mut sdk = sidecar.sdk().await;

    let server = sdk.get_gameserver().await.unwrap();
    let meta = server.object_meta.unwrap();
    let status = server.status.unwrap();
    assert_eq!(stored.get().await["metadata"]["uid"], meta.uid);
    assert_eq!((&*status.state, &*status.address, status.ports[0].port), ("Scheduled", "192.0.2.1", 7001));

    sdk.set_label("map", "dust").await.unwrap();
    sdk.set_annotation("note", "any text").await.unwrap();
    assert!(sdk.set_label("map", "not a label").await.is_err());
    sdk.ready().await.unwrap();
    let server = stored.sees("/status/state", "RequestReady").await;
    assert_eq!(server["metadata"]["labels"]["agones.dev/sdk-map"], "dust");
    assert_eq!(server["metadata"]["annotations"]["agones.dev/sdk-note"], "any text");

    sdk.reserve(Duration::from_secs(3600)).await.unwrap();
    assert!(stored.sees("/status/state", "Reserved").await["status"]["reservedUntil"].is_string());
    sdk.allocate().await.unwrap();
    let server = stored.sees("/status/state", "Allocated").await;
    assert!(server["metadata"]["annotations"]["agones.dev/last-allocated"].is_string());
    assert!(server["status"]["reservedUntil"].is_null());
    sdk.shutdown().await.unwrap();
    stored.sees("/status/state", "Shutdown").await;
}

#[tokio::test]
async fn counters_and_lists_are_stored() {
    let server = Stored::scheduled()
        .with("status.counters.rooms", json!({ "count": 1, "capacity": 10 }))
        .with("status.lists.players", json!({ "values": ["a"], "capacity": 2 }));
    let stored = Stored::new(server).await;
    let sidecar = stored.spawn(&[]);
    let mut beta = sidecar.sdk().await.beta().clone();

    beta.set_counter_capacity("rooms", 20).await.unwrap();
    beta.set_counter_count("rooms", 5).await.unwrap();
    beta.increment_counter("rooms", 10).await.unwrap();
    beta.decrement_counter("rooms", 3).await.unwrap();
    assert!(beta.increment_counter("rooms", 9).await.is_err());
    assert!(beta.get_counter_count("halls").await.is_err());
    assert_eq!(beta.get_counter_count("rooms").await.unwrap(), 12);
    assert_eq!(beta.get_counter_capacity("rooms").await.unwrap(), 20);

    beta.append_list_value("players", "b").await.unwrap();
    assert!(beta.append_list_value("players", "c").await.is_err());
    beta.set_list_capacity("players", 3).await.unwrap();
    beta.append_list_value("players", "c").await.unwrap();
    beta.delete_list_value("players", "a").await.unwrap();
    assert_eq!(beta.get_list_values("players").await.unwrap(), ["b", "c"]);
    assert_eq!(beta.get_list_length("players").await.unwrap(), 2);
    assert_eq!(beta.get_list_capacity("players").await.unwrap(), 3);
    assert!(beta.list_contains("players", "c").await.unwrap());

    stored.sees("/status/counters/rooms", json!({ "count": 12, "capacity": 20 })).await;
    stored.sees("/status/lists/players", json!({ "values": ["b", "c"], "capacity": 3 })).await;
}

#[tokio::test]
async fn players_are_stored() {
    let stored = Stored::new(Stored::scheduled()).await;
    let sidecar = stored.spawn(&[]);
    let mut alpha = sidecar.sdk().await.alpha().clone();

    alpha.set_player_capacity(2).await.unwrap();
    for (id, is_new) in [("a", true), ("b", true), ("a", false)] {
        assert_eq!(alpha.player_connect(id).await.unwrap(), is_new);
    }
    assert!(alpha.player_connect("c").await.is_err());
    assert!(alpha.player_disconnect("a").await.unwrap());
    assert!(!alpha.is_player_connected("a").await.unwrap());
    assert_eq!(alpha.get_connected_players().await.unwrap(), ["b"]);
    assert_eq!(alpha.get_player_count().await.unwrap(), 1);
    assert_eq!(alpha.get_player_capacity().await.unwrap(), 2);
    stored.sees("/status/players", json!({ "count": 1, "capacity": 2, "ids": ["b"] })).await;
}

#[tokio::test]
async fn a_resize_within_the_policy_is_stored_and_one_beyond_it_refused() {
    let cpu = |amount: &str| json!({ "requests": { "cpu": amount } });
    let container = json!({ "name": "game", "image": "example.com/game:1", "resources": cpu("200m") });
    let server = Stored::scheduled()
        .with("spec.template.spec.containers", json!([container]))
        .with("spec.policy.resize", json!({ "min": { "game": cpu("100m") }, "max": { "game": cpu("1") } }));
    let stored = Stored::new(server).await;
    let sidecar = stored.spawn(&[]);

    let (status, refusal) = sidecar.rest("PATCH", "/v1alpha1/gameserver/resize", cpu("2")).await;
    assert_eq!(status, 400);
    assert!(refusal["message"].as_str().unwrap().contains("maximum"), "{refusal}");
    assert_eq!(sidecar.rest("PATCH", "/v1alpha1/gameserver/resize", cpu("500m")).await.0, 200);
    stored.sees("/status/resize/game", cpu("500m")).await;
}

#[tokio::test]
async fn every_kind_of_watch_gives_the_server_and_then_its_changes() {
    let stored = Stored::new(Stored::scheduled()).await;
    let sidecar = stored.spawn(&[]);
    let state_in = |line: &str| {
        let update: Value = serde_json::from_str(line).unwrap();
        update["result"]["status"]["state"].as_str().unwrap().to_owned()
    };

    let grpc = sidecar.sdk().await.watch_gameserver().await.unwrap();
    let chunks = sidecar.send("http", "GET", "/watch/gameserver", "").await.into_data_stream();
    let lines = StreamReader::new(chunks.map_err(std::io::Error::other)).lines();
    let lines =
        futures::stream::unfold(lines, async |mut lines| Some((lines.next_line().await.unwrap()?, lines)));
    let url = format!("ws://localhost:{}/watch/gameserver", sidecar.port("http").await);
    let (socket, _) = tokio_tungstenite::connect_async(url).await.unwrap();
    let mut watches = [
        grpc.map(|server| server.unwrap().status.unwrap().state).boxed_local(),
        lines.map(|line| state_in(&line)).boxed_local(),
        socket.map(|message| state_in(message.unwrap().to_text().unwrap())).boxed_local(),
    ];

    for (state, next) in [("Scheduled", "Ready"), ("Ready", "Allocated"), ("Allocated", "Shutdown")] {
        for watch in &mut watches {
            assert_eq!(next_of(watch).await, state);
        }
        stored.patch(json!({ "status": { "state": next } })).await;
    }
}

async fn next_of(watch: &mut (impl Stream<Item = String> + Unpin)) -> String {
    tokio::time::timeout(PATIENCE, watch.next()).await.unwrap().unwrap()
}
