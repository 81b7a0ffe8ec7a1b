//! Attempts that are given up, at each point of their way.

use futures::{FutureExt, StreamExt};
use muster_model::attempt::{Attempt, AttemptId, Backup, ClusterRef, PendingRelease, Release};
use muster_proto::agent::{Interest, ReleaseService as _, Service as _};
use tokio::time::timeout;

use super::*;

const ID: AttemptId = AttemptId([1; 16]);
pub(super) const SETTLED: Duration = Duration::from_secs(30);

fn attempt(request: AllocationRequest) -> Call {
    Call { attempt: Some(Attempt::new(ID)), ..call(request) }
}

impl Cluster {
    pub(super) async fn release(&self, id: AttemptId) -> Release {
        self.allocator.release(id).await;
        sleep(SETTLED).await;
        self.allocator.release(id).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_released_server_is_shut_down_even_by_a_restarted_agent() {
    let first = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    first.send(attempt(any())).await.unwrap();
    first.ask(any()).await.unwrap();
    let store = first.store.inner.clone();
    drop(first);

    let cluster = Cluster::over(store).await;
    assert_eq!(cluster.release(AttemptId([2; 16])).await, Release::NotFound);
    cluster.store.inject([Fault::Fail(StoreError::Unreachable(String::new())), Fault::CommitThenTimeOut]);
    assert_eq!(cluster.release(ID).await, Release::Reclaimed);
    assert_eq!(
        [cluster.status("a").await["state"].take(), cluster.status("b").await["state"].take()],
        ["Shutdown", "Allocated"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_its_release_overtook_leaves_nothing_allocated() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    assert_eq!(cluster.release(ID).await, Release::NotFound);
    assert_eq!(cluster.send(attempt(any())).await, Err(FailureKind::TimedOut));
    assert_eq!(cluster.writes(), 0);

    let unaware_replica = Cluster::over(cluster.store.inner.clone()).await;
    unaware_replica.send(attempt(any())).await.unwrap();
    sleep(SETTLED).await;
    assert_eq!(cluster.status("a").await["state"], "Shutdown");
}

#[tokio::test(start_paused = true)]
async fn a_server_that_others_may_be_on_is_kept() {
    let cases = [
        ("joined since", Release::Reclaimed, 1),
        ("was a join", Release::Reclaimed, 0),
        ("allocated since by Agones", Release::Kept, 1),
        ("its game has counted players", Release::Kept, 2),
    ];
    for (case, outcome, seats) in cases {
        let cluster = Cluster::with(&[("a", if case == "was a join" { "Allocated" } else { "Ready" })]).await;
        cluster.send(attempt(seat())).await.unwrap();
        // The release is judged on what is stored, not on what the watch has shown so far.
        cluster.store.watch_stalled.send_replace(true);
        match case {
            "joined since" => _ = Cluster::over(cluster.store.inner.clone()).await.ask(seat()).await.unwrap(),
            "was a join" => {}
            "its game has counted players" => {
                cluster.change("a", json!({ "status": { "counters": { "seats": { "count": 2 } } } })).await;
            }
            _ => {
                cluster
                    .change(
                        "a",
                        json!({ "metadata": { "annotations": { "agones.dev/last-allocated": "later" } } }),
                    )
                    .await
            }
        }
        assert_eq!(cluster.release(ID).await, outcome, "{case}");
        let status = cluster.status("a").await;
        assert_eq!(
            (&status["state"], &status["counters"]["seats"]["count"]),
            (&json!("Allocated"), &json!(seats)),
            "{case}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_lands_for_nobody_is_reclaimed() {
    let slow = Duration::from_secs(5);
    let never = || (0..50).map(|_| Fault::Fail(StoreError::Unknown(String::new())));
    let cases = [
        (call(any()), vec![Fault::Slow(slow)]),
        (attempt(any()), vec![Fault::Slow(slow)]),
        (attempt(any()), [Fault::TimeOutThenCommit(slow)].into_iter().chain(never()).collect()),
        (call(any()), [Fault::TimeOutThenCommit(slow)].into_iter().chain(never()).collect()),
    ];
    for (n, (call, faults)) in cases.into_iter().enumerate() {
        let cluster = Cluster::with(&[("a", "Ready")]).await;
        cluster.store.inject(faults);
        timeout(Duration::from_secs(1), cluster.send(call)).await.unwrap_err();
        sleep(SETTLED).await;
        assert_eq!(cluster.status("a").await["state"], "Shutdown", "case {n}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_leaves_before_its_write_starts_costs_no_server() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    assert_eq!(cluster.ask(any()).now_or_never(), None);
    sleep(SETTLED).await;
    assert_eq!(cluster.writes(), 0);
    assert_eq!(cluster.ask(any()).await.unwrap().name, "a");
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_a_proxy_repeats_never_loses_the_server_that_it_was_told_of() {
    let one = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    let other = Cluster::over(one.store.inner.clone()).await;
    one.store.inject([Fault::Slow(Duration::from_secs(5))]);
    timeout(Duration::from_secs(1), one.send(attempt(any()))).await.unwrap_err();

    assert_eq!(other.send(attempt(any())).await.unwrap().name, "a");
    assert_eq!(other.send(attempt(any())).await, Err(FailureKind::TimedOut));
    sleep(SETTLED).await;
    assert_eq!(
        [one.status("a").await["state"].take(), one.status("b").await["state"].take()],
        ["Allocated", "Ready"]
    );

    // The first delivery's write lands and is reclaimed, so the second must not pass it on.
    let one = Cluster::with(&[("a", "Ready")]).await;
    let other = Cluster::over(one.store.inner.clone()).await;
    one.store.inject([Fault::Slow(Duration::from_secs(2))]);
    other.store.watch_stalled.send_replace(true);
    other.store.inject([Fault::Slow(Duration::from_secs(1) + WRITE_TIME)]);
    timeout(Duration::from_secs(1), one.send(attempt(any()))).await.unwrap_err();
    one.store.inject([Fault::Slow(Duration::from_secs(1))]);
    assert_eq!(other.send(attempt(any())).await, Err(FailureKind::TimedOut));
    sleep(SETTLED).await;
    assert_eq!(one.status("a").await["state"], "Shutdown");
}

#[tokio::test(start_paused = true)]
async fn the_attempts_that_one_replaces_are_offered_by_every_replica_until_they_are_settled() {
    let offered = async |cluster: &Cluster| {
        let mut reports = cluster.allocator.watch(Interest::Everything, &Default::default());
        Vec::from_iter(reports.next().await.unwrap().releases.iter().map(|it| it.attempt.0[0]))
    };
    let replacing = |n: u8| {
        let cluster = ClusterRef::by_name("default", "east");
        let replaces = vec![PendingRelease { attempt: AttemptId([n; 16]), cluster, agent: None }];
        Call { attempt: Some(Attempt { replaces, ..Attempt::new(AttemptId([100 + n; 16])) }), ..call(any()) }
    };
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    cluster.send(replacing(1)).await.unwrap();
    assert_eq!(cluster.send(replacing(2)).await, Err(FailureKind::Full));
    assert_eq!((offered(&cluster).await, cluster.writes()), (vec![1, 2], 1));
    assert_eq!(offered(&Cluster::over(cluster.store.inner.clone()).await).await, [1]);

    cluster.allocator.backup(Backup::Forget(AttemptId([1; 16])), &Default::default());
    cluster.change("a", json!({})).await;
    sleep(WRITE_TIME).await;
    assert_eq!(offered(&cluster).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn a_join_that_was_given_back_is_not_made_again_by_a_replica_that_never_knew() {
    let one = Cluster::with(&[("a", "Allocated")]).await;
    one.store.inject([Fault::Slow(Duration::from_secs(2))]);
    timeout(Duration::from_secs(1), one.send(attempt(seat()))).await.unwrap_err();
    sleep(SETTLED).await;
    let other = Cluster::over(one.store.inner.clone()).await;
    assert_eq!(other.send(attempt(seat())).await, Err(FailureKind::TimedOut));
    assert_eq!(one.status("a").await["counters"]["seats"]["count"], 0);
}
