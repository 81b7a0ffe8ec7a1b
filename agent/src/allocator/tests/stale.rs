//! A watch that is behind what writes find.

use tokio::time::Instant;

use super::*;

/// All its servers have been deleted or shut down and a new one is Ready, of which the watch has told nothing.
async fn replaced_unseen(servers: usize, is_deleted: bool) -> Cluster {
    let names = Vec::from_iter((0..servers).map(|n| n.to_string()));
    let cluster = Cluster::with(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "Ready")))).await;
    cluster.store.watch_stalled.send_replace(true);
    let store = &cluster.store.inner;
    let new = json!({ "metadata": { "name": "new" }, "status": { "state": "Ready" } });
    store.create(Kind::GameServer, "games", new).await.unwrap();
    for name in &names {
        let key = Key::new("games", name);
        if is_deleted {
            let seen = store.get(Kind::GameServer, &key).await.unwrap().revision();
            store.delete(Kind::GameServer, &key, seen).await.unwrap();
        } else {
            cluster.change(name, json!({ "status": { "state": "Shutdown" } })).await;
        }
    }
    cluster
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_that_is_behind_is_neither_full_nor_contention() {
    for (servers, is_deleted) in [(1, true), (1, false), (100, true), (100, false)] {
        let cluster = replaced_unseen(servers, is_deleted).await;
        for _ in 0..5 {
            assert_eq!(cluster.ask(any()).await, Err(FailureKind::Unavailable), "{servers} {is_deleted}");
        }
        cluster.store.watch_stalled.send_replace(false);
        sleep(WRITE_TIME).await;
        assert_eq!(cluster.ask(any()).await.unwrap().name, "new");
        assert_eq!(cluster.ask(any()).await, Err(FailureKind::Full));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_waits_for_a_watch_that_is_only_late() {
    for (servers, is_deleted) in [(1, true), (1, false), (100, true)] {
        let cluster = replaced_unseen(servers, is_deleted).await;
        let (answer, ()) = tokio::join!(cluster.ask(any()), async {
            sleep(Duration::from_millis(500)).await;
            cluster.store.watch_stalled.send_replace(false);
        });
        assert_eq!(answer.unwrap().name, "new");
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_lags_but_delivers_leaves_full_an_honest_answer() {
    let cluster = Cluster::with(&[("a", "Ready"), ("busy", "Reserved")]).await;
    *cluster.store.event_time.lock() = Duration::from_millis(100);
    for _ in 0..100 {
        cluster.change("busy", json!({})).await;
    }
    cluster.change("a", json!({ "status": { "state": "Allocated" } })).await;
    for timeout in [Duration::from_secs(10), Duration::from_millis(300)] {
        let start = Instant::now();
        assert_eq!(
            cluster.send(Call { timeout: Some(timeout), ..call(any()) }).await,
            Err(FailureKind::Full)
        );
        assert!(start.elapsed() < Duration::from_millis(1100));
        assert_eq!(cluster.report().await.problem, None);
    }
}
