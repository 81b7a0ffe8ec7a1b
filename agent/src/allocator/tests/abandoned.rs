//! Attempts that are given up, at each point of their way.

use futures::FutureExt;
use muster_model::attempt::{Attempt, AttemptId, Release};
use muster_wire::agent::Service as _;
use tokio::time::timeout;

use super::*;

const ID: AttemptId = AttemptId([1; 16]);
pub(super) const SETTLED: Duration = Duration::from_secs(30);

fn attempt(request: AllocationRequest) -> Call {
    Call { attempt: Some(Attempt { id: ID, key: None, forwarded_for: None }), ..call(request) }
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
    for case in ["joined since", "allocated since by Agones", "was a join"] {
        let cluster = Cluster::with(&[("a", if case == "was a join" { "Allocated" } else { "Ready" })]).await;
        cluster.send(attempt(seat())).await.unwrap();
        // The release is judged on what is stored, not on what the watch has shown so far.
        cluster.store.watch_stalled.send_replace(true);
        match case {
            "joined since" => _ = Cluster::over(cluster.store.inner.clone()).await.ask(seat()).await.unwrap(),
            "was a join" => {}
            _ => {
                cluster
                    .change(
                        "a",
                        json!({ "metadata": { "annotations": { "agones.dev/last-allocated": "later" } } }),
                    )
                    .await
            }
        }
        assert_eq!(cluster.release(ID).await, Release::Kept, "{case}");
        assert_eq!(cluster.status("a").await["state"], "Allocated", "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_lands_for_nobody_is_reclaimed() {
    let slow = Duration::from_secs(5);
    let never = || (0..50).map(|_| Fault::Fail(StoreError::Unknown(String::new())));
    let cases = [
        (call(any()), vec![Fault::Slow(slow)]),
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

    // The first delivery's write lands, and the second finds it there.
    let one = Cluster::with(&[("a", "Ready")]).await;
    let other = Cluster::over(one.store.inner.clone()).await;
    one.store.inject([Fault::Slow(Duration::from_secs(2))]);
    other.store.watch_stalled.send_replace(true);
    other.store.inject([Fault::Slow(Duration::from_secs(1) + WRITE_TIME)]);
    timeout(Duration::from_secs(1), one.send(attempt(any()))).await.unwrap_err();
    one.store.inject([Fault::Slow(Duration::from_secs(1))]);
    assert_eq!(other.send(attempt(any())).await.unwrap().name, "a");
    sleep(SETTLED).await;
    assert_eq!(one.status("a").await["state"], "Allocated");
}
