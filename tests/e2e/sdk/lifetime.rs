//! What the sidecar does over time: health, reservations, restarts and its own end.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::sdk::support::Stored;
use crate::support::{ApiProxy, ApiRequest, ControlPlane, Link, eventually};

#[tokio::test]
async fn missed_pings_make_the_server_unhealthy() {
    let health = json!({ "periodSeconds": 1, "failureThreshold": 2 });
    let stored = Stored::new(Stored::scheduled().with("spec.health", health)).await;
    let sidecar = stored.spawn(&[]);
    let pings = sidecar.sdk().await.health_check();
    pings.send(()).await.unwrap();

    assert_eq!(sidecar.probe("/gshealthz").await, 200);
    stored.sees("/status/state", "Unhealthy").await;
    assert_eq!(sidecar.probe("/gshealthz").await, 500);
    assert_eq!(sidecar.probe("/healthz").await, 200);
}

#[tokio::test]
async fn a_sidecar_without_the_api_server_holds_a_new_game_back_and_keeps_a_running_one() {
    let mut stored = Stored::new(Stored::scheduled().with("status.state", "Allocated")).await;
    stored.network.set(Link::Refuse).await;
    let sidecar = stored.spawn(&[]);
    assert_eq!(sidecar.probe("/healthz").await, 503);
    assert_eq!(sidecar.probe("/gshealthz").await, 200);
    assert_eq!(sidecar.probe("/healthz").await, 200);
    stored.network.set(Link::Forward).await;
    sidecar.shows("/status/state", "Allocated").await;
}

#[tokio::test]
async fn a_ready_during_an_outage_is_stored_after_it_and_the_watch_resumes() {
    let mut stored = Stored::new(Stored::scheduled()).await;
    let sidecar = stored.spawn(&[]);
    let mut sdk = sidecar.sdk().await;
    stored.network.set(Link::Refuse).await;
    sdk.ready().await.unwrap();
    sidecar.logged("the watch failed, and will be retried").await;
    stored.patch(json!({ "metadata": { "labels": { "map": "dust" } } })).await;
    stored.network.set(Link::Forward).await;
    stored.sees("/status/state", "RequestReady").await;
    stored.patch(json!({ "status": { "state": "Allocated" } })).await;
    sidecar.shows("/status/state", "Allocated").await;
}

#[tokio::test]
async fn a_shutdown_does_not_wait_for_the_end_of_a_stalled_watch() {
    let stored = Stored::new(Stored::scheduled()).await;
    let proxy = ApiProxy::start(&ControlPlane::shared().await.kubeconfig()).await;
    let sidecar = stored.spawn(&[("KUBECONFIG", proxy.kubeconfig().to_str().unwrap())]);
    eventually("a watch to stall", async || proxy.stall(ApiRequest::is_watch), |count| *count == 1).await;
    stored.patch(json!({ "status": { "state": "Allocated" } })).await;
    sidecar.sdk().await.shutdown().await.unwrap();
    stored.sees("/status/state", "Shutdown").await;
}

#[tokio::test]
async fn a_reservation_expires() {
    let stored = Stored::new(Stored::scheduled()).await;
    let sidecar = stored.spawn(&[]);
    sidecar.sdk().await.reserve(Duration::from_secs(1)).await.unwrap();
    assert!(stored.sees("/status/state", "RequestReady").await["status"]["reservedUntil"].is_null());
}

#[tokio::test]
async fn a_new_sidecar_resumes_a_reservation() {
    let stored = Stored::new(Stored::scheduled()).await;
    let mut first = stored.spawn(&[]);
    first.sdk().await.reserve(Duration::from_secs(3)).await.unwrap();
    assert!(first.stop().await.success());
    let status = stored.get().await["status"].take();
    assert_eq!(status["state"], "Reserved");

    let _second = stored.spawn(&[]);
    stored.sees("/status/state", "RequestReady").await;
    assert!(Timestamp::now() >= status["reservedUntil"].as_str().unwrap().parse().unwrap());
}

#[tokio::test]
async fn a_shutdown_just_before_a_signal_is_recorded() {
    for signal in ["TERM", "INT"] {
        let mut stored = Stored::new(Stored::scheduled()).await;
        let mut sidecar = stored.spawn(&[]);
        let mut sdk = sidecar.sdk().await;
        let _open_watch = sdk.watch_gameserver().await.unwrap();
        stored.network.set(Link::Refuse).await;
        sdk.shutdown().await.unwrap();
        sidecar.signal(signal).await;
        sidecar.logged("stopping").await;
        assert_eq!(stored.get().await["status"]["state"], "Scheduled");
        stored.network.set(Link::Forward).await;
        assert!(sidecar.exited().await.success());
        assert_eq!(stored.get().await["status"]["state"], "Shutdown");
    }
}

#[tokio::test]
async fn a_silent_api_server_does_not_hold_up_the_stop() {
    let mut stored = Stored::new(Stored::scheduled()).await;
    let mut sidecar = stored.spawn(&[]);
    let mut sdk = sidecar.sdk().await;
    stored.network.set(Link::Blackhole).await;
    sdk.shutdown().await.unwrap();
    assert!(sidecar.stop().await.success());
    assert!(sidecar.log().contains("could not be written"));
}

#[tokio::test]
async fn a_late_ready_does_not_undo_an_allocation() {
    let mut stored = Stored::new(Stored::scheduled()).await;
    let mut sidecar = stored.spawn(&[]);
    let mut sdk = sidecar.sdk().await;
    stored.network.set(Link::Blackhole).await;
    sdk.ready().await.unwrap();
    sdk.set_label("flushed", "yes").await.unwrap();
    let annotations = json!({ "agones.dev/last-allocated": Timestamp::now() });
    stored
        .patch(json!({ "metadata": { "annotations": annotations }, "status": { "state": "Allocated" } }))
        .await;
    stored.network.set(Link::Forward).await;

    assert!(sidecar.stop().await.success());
    let server = stored.get().await;
    assert_eq!(server["metadata"]["labels"]["agones.dev/sdk-flushed"], "yes");
    assert_eq!(server["status"]["state"], "Allocated");
}

#[tokio::test]
async fn a_sidecar_without_its_server_opens_no_sdk_port_and_still_stops() {
    let stored = Stored::new(Stored::scheduled()).await;
    let mut sidecar = stored.spawn(&[("GAMESERVER_NAME", "absent")]);
    sidecar.logged("the GameServer does not exist").await;
    assert!(sidecar.stop().await.success());
    assert!(!sidecar.log().contains("listening"));
}

#[tokio::test]
async fn an_unreadable_server_does_not_stop_the_watch() {
    let stored = Stored::new(Stored::scheduled()).await;
    let sidecar = stored.spawn(&[]);
    sidecar.shows("/status/state", "Scheduled").await;

    // The API server stores what is too deep for the sidecar. So is the answer, which the harness reads as null.
    let deep = (0..200).fold(Value::Null, |inner, _| json!([inner]));
    stored.patch(json!({ "spec": { "template": { "deep": deep } } })).await;
    eventually("a warning", async || sidecar.log(), |log| log.contains("cannot read the GameServer")).await;
    stored.patch(json!({ "spec": { "template": { "deep": null } }, "status": { "state": "Ready" } })).await;
    sidecar.shows("/status/state", "Ready").await;
}
