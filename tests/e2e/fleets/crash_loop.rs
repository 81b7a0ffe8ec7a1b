//! A Fleet whose game crashes before it is Ready.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fleets::support::{Fleet, image};
use crate::support::eventually;

/// Waits for a new server, and gives its name once its game has exited.
async fn crash_next(fleet: &Fleet, code: i32) -> String {
    let name = next_server(fleet).await;
    fleet.kubelet.start(&name).await;
    fleet.games.reaches(&name, "Scheduled").await;
    fleet.kubelet.exit(&name, code).await;
    fleet.games.reaches(&name, if code == 0 { "Shutdown" } else { "Unhealthy" }).await;
    name
}

async fn next_server(fleet: &Fleet) -> String {
    eventually("a new server", async || fleet.games.in_state("Starting").await.pop(), Option::is_some)
        .await
        .unwrap()
}

/// Waits until every other crashed server is gone.
async fn keeps_only(fleet: &Fleet, name: &str) {
    let crashed = async || {
        let mut servers = fleet.games.servers().await;
        servers.retain(|_, it| it["status"]["state"] == "Unhealthy" || it["status"]["state"] == "Shutdown");
        Vec::from_iter(servers.into_keys())
    };
    eventually("the last crash alone", crashed, |names| names == &[name]).await;
    assert!(fleet.games.pod(name).await["metadata"]["deletionTimestamp"].is_null());
}

fn is_healthy(status: &Value, replicas: u64) -> bool {
    status["readyReplicas"] == replicas && status["message"].as_str().is_none_or(str::is_empty)
}

#[tokio::test]
async fn a_crash_loop_backs_off_and_keeps_its_last_pod_until_a_server_is_ready() {
    let mut fleet = Fleet::create(json!({ "replicas": 0 })).await;
    fleet.automation = None;
    fleet.scale(1).await;
    for code in [1, 0] {
        let name = crash_next(&fleet, code).await;
        next_server(&fleet).await;
        keeps_only(&fleet, &name).await;
    }
    let before_third = Instant::now();
    let third = crash_next(&fleet, 3).await;
    fleet.explains("CrashLoopBackOff: container game exited with code 3").await;
    next_server(&fleet).await;
    assert!(before_third.elapsed() >= Duration::from_secs(5));
    keeps_only(&fleet, &third).await;
    fleet.status_when(|it| it["replicas"] == 1).await;
    let reasons =
        async || BTreeSet::from_iter(fleet.games.events().await.iter().map(|it| it["reason"].to_string()));
    eventually("a BackOff Event", reasons, |seen| seen.contains("\"BackOff\"")).await;

    let fourth = crash_next(&fleet, 3).await;
    fleet.automation = Some(fleet.kubelet.automate(&fleet.games));
    fleet.scale(2).await;
    fleet.status_when(|it| is_healthy(it, 2)).await;
    fleet.games.server_when(&fourth, Value::is_null).await;
}

#[tokio::test]
async fn a_kept_server_holds_up_neither_a_rollout_nor_a_scale_to_zero() {
    let mut fleet = Fleet::create(json!({ "replicas": 0 })).await;
    let cases = [(0, json!({ "replicas": 0 }), ("v1", 0)), (1, image("v2"), ("v2", 1))];
    for (code, edit, (tag, replicas)) in cases {
        fleet.automation = None;
        fleet.scale(1).await;
        let kept = crash_next(&fleet, code).await;
        next_server(&fleet).await;
        keeps_only(&fleet, &kept).await;

        fleet.edit(edit).await;
        // With no kubelet at work, so that no start of the old template ends the crash loop.
        fleet
            .games
            .server_when(&kept, |it| it.is_null() || it["metadata"]["deletionTimestamp"].is_string())
            .await;
        fleet.automation = Some(fleet.kubelet.automate(&fleet.games));
        fleet.games.server_when(&kept, Value::is_null).await;
        fleet.has_sets(&[(tag, replicas)]).await;
        fleet.status_when(|it| is_healthy(it, replicas)).await;
        let stored = async || fleet.games.servers().await.len() as u64;
        eventually("every other server to go", stored, |count| *count == replicas).await;
    }
}
