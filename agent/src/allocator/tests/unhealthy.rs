//! Servers that fail are counted in reports.

use super::*;
use crate::runtime::EXITED_BEFORE_READY;

/// All that failed, and those in a match.
async fn counts(cluster: &Cluster) -> (u64, u64) {
    sleep(Duration::from_secs(2)).await;
    let sets = cluster.report().await.unhealthy.unwrap();
    (sets.iter().map(|it| it.count).sum(), sets.iter().map(|it| it.in_match).sum())
}

#[tokio::test(start_paused = true)]
async fn only_a_failure_counts() {
    let cases = [
        ("Ready", json!({ "state": "Unhealthy" }), (1, 0)),
        ("Allocated", json!({ "state": "Unhealthy" }), (1, 1)),
        ("Scheduled", json!({ "state": "Unhealthy" }), (1, 0)),
        ("Scheduled", json!({ "state": "Shutdown", "message": EXITED_BEFORE_READY }), (1, 0)),
        ("Scheduled", json!({ "state": "Shutdown", "message": "no node has room" }), (0, 0)),
        ("Allocated", json!({ "state": "Shutdown" }), (0, 0)),
        ("Shutdown", json!({ "state": "Unhealthy" }), (0, 0)),
        // Nothing tells how long ago this one failed.
        ("Unhealthy", json!({ "message": "again" }), (0, 0)),
    ];
    for (before, status, want) in cases {
        let cluster = Cluster::with(&[("a", before)]).await;
        cluster.change("a", json!({ "status": status })).await;
        assert_eq!(counts(&cluster).await, want, "{before} to {status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_relisting_counts_what_the_watch_missed_and_nothing_twice() {
    let cluster = Cluster::with(&[("a", "Allocated"), ("b", "Ready")]).await;
    let failed = || json!({ "status": { "state": "Unhealthy" } });
    cluster.change("a", failed()).await;
    assert_eq!(counts(&cluster).await, (1, 1));

    cluster.store.watch_stalled.send_replace(true);
    for _ in 0..WATCH_BACKLOG + 2 {
        cluster.change("b", json!({})).await;
    }
    cluster.change("b", failed()).await;
    let mut unseen = failed();
    unseen["metadata"] = json!({ "name": "c" });
    cluster.store.inner.create(Kind::GameServer, "games", unseen).await.unwrap();
    cluster.store.watch_stalled.send_replace(false);
    assert_eq!(counts(&cluster).await, (3, 1));
}
