//! More calls than the API server can write.

use muster_model::attempt::{Attempt, AttemptId};
use muster_proto::agent::ReleaseService as _;
use tokio::time::Instant;

use super::*;

async fn slow_cluster(servers: usize) -> Cluster {
    let names = Vec::from_iter((0..servers).map(|n| n.to_string()));
    let cluster = Cluster::with(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "Ready")))).await;
    cluster.store.inject((0..2 * servers).map(|_| Fault::Slow(Duration::from_millis(400))));
    cluster
}

fn within(seconds: u64) -> Call {
    Call { timeout: Some(Duration::from_secs(seconds)), ..call(any()) }
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_written_in_time_is_refused_and_takes_nothing() {
    let cluster = slow_cluster(1000).await;
    let answers = join_all((0..1000).map(async |n| {
        sleep(Duration::from_millis(2 * n)).await;
        cluster.send(within(2)).await
    }))
    .await;
    let served = answers.iter().flatten().count();
    assert!(answers.iter().all(|it| matches!(it, Ok(_) | Err(FailureKind::Overloaded))));
    // The store writes 160 a second, and calls arrive for 2 s.
    assert!((320..1000).contains(&served), "{served}");
    sleep(Duration::from_secs(10)).await;
    assert_eq!(cluster.writes(), served);
}

#[tokio::test(start_paused = true)]
async fn a_burst_that_fits_its_deadline_is_served_whole() {
    let cluster = slow_cluster(500).await;
    let answers = join_all((0..500).map(|_| cluster.send(within(10)))).await;
    assert_eq!(answers.iter().flatten().count(), 500);
}

#[tokio::test(start_paused = true)]
async fn a_busy_agent_still_gives_a_key_its_server() {
    let cluster = slow_cluster(600).await;
    let keyed = || Call { idempotency_key: Some("match-1".parse().unwrap()), ..within(1) };
    let first = cluster.send(keyed()).await.unwrap();
    let crowd = join_all((0..100).map(|_| cluster.send(within(30))));
    let (_, (stranger, retry)) = tokio::join!(crowd, async {
        sleep(Duration::from_millis(100)).await;
        (cluster.send(within(1)).await, cluster.send(keyed()).await)
    });
    assert_eq!((stranger, retry.map(|it| it.name)), (Err(FailureKind::Overloaded), Ok(first.name)));
}

#[tokio::test(start_paused = true)]
async fn a_release_and_a_keyed_retry_pass_the_backlog() {
    let cluster = slow_cluster(700).await;
    let id = AttemptId([1; 16]);
    let keyed = || Call { idempotency_key: Some("match-1".parse().unwrap()), ..within(30) };
    cluster.send(keyed()).await.unwrap();
    let given_up = cluster.send(Call { attempt: Some(Attempt::new(id)), ..within(30) }).await.unwrap();
    // Ten rounds of writes, of 400 ms each.
    let crowd = join_all((0..640).map(|_| cluster.send(within(30))));
    let (crowd, ()) = tokio::join!(crowd, async {
        sleep(Duration::from_millis(100)).await;
        let start = Instant::now();
        cluster.allocator.release(id).await;
        cluster.send(keyed()).await.unwrap();
        sleep(WRITE_TIME).await;
        assert!(start.elapsed() < Duration::from_millis(800), "{:?}", start.elapsed());
        assert_eq!(cluster.status(&given_up.name).await["state"], "Shutdown");
    });
    assert_eq!(crowd.iter().flatten().count(), 640);
}

#[tokio::test(start_paused = true)]
async fn throttled_writes_count_as_slow_ones() {
    let cluster = slow_cluster(100).await;
    *cluster.store.faults.lock() = (0..1000).map(|_| Fault::Fail(StoreError::Throttled)).collect();
    let (_, late) = tokio::join!(join_all((0..20).map(|_| cluster.send(within(10)))), async {
        sleep(Duration::from_secs(2)).await;
        let late = cluster.send(within(2)).await;
        cluster.store.faults.lock().clear();
        late
    });
    assert_eq!(late, Err(FailureKind::Overloaded));
    // Five or six tries each, where a fixed pause would have made twenty.
    assert!(cluster.writes() < 20 * 10, "{}", cluster.writes());
}
