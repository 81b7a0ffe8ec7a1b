//! The allocator over a faulty store, on a paused clock.

mod abandoned;
mod demand;
mod keys;
mod listing;
mod nodes;
mod overload;
mod refusals;
mod relay;
mod searches;
mod stale;
mod unhealthy;

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use muster_model::request::{Bounds, CounterAction, CounterChange, CounterSelector, WantedState};
use serde_json::{Value, json};
use tokio::time::sleep;

use muster_model::allocation::{Allocation, FailureKind};
use muster_model::request::AllocationRequest;
use muster_proto::allocation::{Call, Service};

use super::*;
use crate::store::Key;
use crate::store::faulty::{Fault, FaultyStore, WRITE_TIME};
use crate::store::memory::WATCH_BACKLOG;
use crate::store::{MemoryStore, StoreError};
use muster_net::ClientSecurity;

struct Cluster {
    store: Arc<FaultyStore>,
    allocator: Allocator,
}

impl Cluster {
    /// Servers with a counter `seats` at 0 of 100.
    async fn with(servers: &[(&str, &str)]) -> Self {
        let store = MemoryStore::default();
        for (name, state) in servers {
            let status = json!({ "state": state, "counters": { "seats": { "count": 0, "capacity": 100 } } });
            let server =
                json!({ "metadata": { "name": name, "annotations": { "note": "old" } }, "status": status });
            store.create(Kind::GameServer, "games", server).await.unwrap();
        }
        Self::over(store).await
    }

    async fn over(store: MemoryStore) -> Self {
        let store = FaultyStore::over(store);
        let allocator =
            Allocator::start(store.clone(), &Registry::new(), Settings::new("test", "system")).unwrap();
        allocator.ready().await;
        Self { store, allocator }
    }

    async fn ask(&self, request: AllocationRequest) -> Result<Allocation, FailureKind> {
        self.send(call(request)).await
    }

    async fn send(&self, call: Call) -> Result<Allocation, FailureKind> {
        self.allocator.allocate(call).await.outcome.map_err(|failure| failure.kind)
    }

    async fn status(&self, name: &str) -> Value {
        self.store.get(Kind::GameServer, &Key::new("games", name)).await.unwrap().status().unwrap()
    }

    /// A write by someone else.
    async fn change(&self, name: &str, patch: Value) {
        let (store, key) = (&self.store.inner, Key::new("games", name));
        let seen = store.get(Kind::GameServer, &key).await.unwrap().revision();
        store.update(Kind::GameServer, &key, seen, patch).await.unwrap();
    }

    fn writes(&self) -> usize {
        self.store.updates.lock().len()
    }
}

fn call(request: AllocationRequest) -> Call {
    let (headers, extensions) = Default::default();
    Call { request, timeout: None, idempotency_key: None, attempt: None, headers, extensions }
}

fn any() -> AllocationRequest {
    AllocationRequest::any_ready("games")
}

/// Takes a seat on an Allocated server that has one, or else on a Ready server.
fn seat() -> AllocationRequest {
    let mut request = any();
    let mut join = request.selectors[0].clone();
    join.state = WantedState::Allocated;
    let room = CounterSelector { available: Bounds { min: 1, max: 0 }, ..Default::default() };
    join.counters.insert("seats".into(), room);
    request.selectors.insert(0, join);
    let take = CounterAction { capacity: None, change: Some(CounterChange::Increment(1)) };
    request.actions.counters.insert("seats".into(), take);
    request
}

#[tokio::test(start_paused = true)]
async fn each_server_goes_once_for_one_write_even_when_the_watch_stalls() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready"), ("c", "Reserved")]).await;
    cluster.store.watch_stalled.send_replace(true);
    let answers = join_all([(); 3].map(|()| cluster.ask(any()))).await;
    let names: Vec<_> = answers.into_iter().map(|answer| answer.map(|allocation| allocation.name)).collect();
    assert_eq!(names, [Ok("a".into()), Ok("b".into()), Err(FailureKind::Full)]);
    assert_eq!(cluster.writes(), 2);
}

#[tokio::test(start_paused = true)]
async fn joins_share_writes_and_each_sees_only_what_came_before_it() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    let answers = join_all((1..=101).map(|n| {
        let mut request = seat();
        if n == 50 {
            request.actions.metadata.annotations.insert("note".into(), "new".into());
        }
        cluster.ask(request)
    }))
    .await;
    for (n, answer) in (1..=100).zip(&answers) {
        let allocation = answer.as_ref().unwrap();
        assert_eq!(allocation.counters["seats"].count, n);
        assert_eq!(allocation.annotations["note"], if n < 50 { "old" } else { "new" });
        assert_eq!(Vec::from_iter(allocation.annotations.keys()), ["agones.dev/last-allocated", "note"]);
    }
    assert_eq!(answers[100], Err(FailureKind::Full));
    assert_eq!(cluster.status("a").await["counters"]["seats"]["count"], 100);
    assert_eq!(cluster.writes(), 3);
}

#[tokio::test(start_paused = true)]
async fn callers_who_ask_again_at_once_come_to_share_every_write() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    cluster.change("a", json!({ "status": { "counters": { "seats": { "capacity": 10_000 } } } })).await;
    sleep(WRITE_TIME).await;
    join_all((0..32).map(async |caller| {
        // The second half arrives during the first half's write.
        sleep(WRITE_TIME / 2 * (caller / 16)).await;
        for _ in 0..40 {
            cluster.ask(seat()).await.unwrap();
        }
    }))
    .await;
    assert!(cluster.writes() < 45, "{}", cluster.writes());
}

#[tokio::test(start_paused = true)]
async fn a_busy_server_s_receipt_does_not_grow_with_the_calls_that_were_answered() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    cluster.change("a", json!({ "status": { "counters": { "seats": { "capacity": 10_000 } } } })).await;
    sleep(WRITE_TIME).await;
    // Without a pause its write queue stays open, and with one it closes after each write.
    for pause in [Duration::ZERO, 4 * WRITE_TIME] {
        join_all([(); 32].map(async |()| {
            for _ in 0..40 {
                cluster.ask(seat()).await.unwrap();
                sleep(pause).await;
            }
        }))
        .await;
    }
    assert_eq!(cluster.status("a").await["counters"]["seats"]["count"], 2 * 32 * 40);
    let server = cluster.store.get(Kind::GameServer, &Key::new("games", "a")).await.unwrap();
    let bytes = server.annotation(muster_model::receipt::ANNOTATION).unwrap().len();
    assert!(bytes < 10_000, "{bytes}");
}

#[tokio::test(start_paused = true)]
async fn a_stale_index_loses_to_other_writers_and_keeps_their_changes() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    cluster.store.watch_stalled.send_replace(true);
    cluster.change("a", json!({ "status": { "state": "Shutdown" } })).await;
    cluster.change("b", json!({ "status": { "counters": { "seats": { "count": 7 } }, "novel": 1 } })).await;
    let allocation = cluster.ask(seat()).await.unwrap();
    assert_eq!((allocation.name.as_str(), allocation.counters["seats"].count), ("b", 8));
    assert_eq!(cluster.status("a").await["state"], "Shutdown");
    assert_eq!(cluster.status("b").await["novel"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_server_deleted_during_a_gap_in_the_watch_is_forgotten() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    let (store, key) = (&cluster.store.inner, Key::new("games", "a"));
    cluster.store.watch_stalled.send_replace(true);
    cluster.change("b", json!({})).await;
    let seen = store.get(Kind::GameServer, &key).await.unwrap().revision();
    store.delete(Kind::GameServer, &key, seen).await.unwrap();
    for _ in 0..WATCH_BACKLOG {
        cluster.change("b", json!({})).await;
    }
    cluster.store.watch_stalled.send_replace(false);
    sleep(WRITE_TIME).await;
    assert_eq!(cluster.ask(any()).await.unwrap().name, "b");
    assert_eq!(cluster.writes(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_listing_forgets_just_the_servers_that_it_lacks_however_many_slices_that_takes() {
    let names = Vec::from_iter((0..1500).map(|n| format!("gs-{n}")));
    let cluster = Cluster::with(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "Ready")))).await;
    let store = &cluster.store.inner;
    cluster.store.watch_stalled.send_replace(true);
    cluster.change("gs-1", json!({})).await;
    for key in names.iter().step_by(3).map(|name| Key::new("games", name)) {
        let seen = store.get(Kind::GameServer, &key).await.unwrap().revision();
        store.delete(Kind::GameServer, &key, seen).await.unwrap();
    }
    for _ in 0..WATCH_BACKLOG {
        cluster.change("gs-1", json!({})).await;
    }
    cluster.store.watch_stalled.send_replace(false);
    sleep(WRITE_TIME).await;
    let rows =
        cluster.allocator.replica.core.with_cache(|cache| cache.rows_after(&Key::new("games", ""), 1500));
    let kept = BTreeSet::from_iter((0..1500).filter(|n| n % 3 != 0).map(|n| names[n].as_str()));
    assert_eq!(BTreeSet::from_iter(rows.iter().map(|row| &*row.name)), kept);
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_is_applied_exactly_once() {
    let unknown = || Fault::Fail(StoreError::Unknown("reset".into()));
    let unreachable = || Fault::Fail(StoreError::Unreachable("refused".into()));
    let cases = [
        vec![Fault::CommitThenTimeOut],
        vec![Fault::CommitThenTimeOut, unreachable(), unknown()],
        vec![unknown()],
        vec![Fault::TimeOutThenCommit(Duration::from_millis(105))],
        vec![Fault::TimeOutThenCommit(Duration::from_secs(5))],
        vec![Fault::Fail(StoreError::Throttled)],
    ];
    for (n, faults) in cases.into_iter().enumerate() {
        let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
        cluster.store.inject(faults);
        assert_eq!(cluster.ask(seat()).await.unwrap().name, "a", "case {n}");
        sleep(Duration::from_secs(60)).await;
        assert_eq!(cluster.status("a").await["counters"]["seats"]["count"], 1, "case {n}");
        assert_eq!(cluster.status("b").await["state"], "Ready", "case {n}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_write_moves_on_and_leaves_the_server_a_candidate() {
    let refusal = || Fault::Fail(StoreError::Refused("denied by a webhook".into()));
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    cluster.store.inject([refusal()]);
    assert_eq!(cluster.ask(any()).await.unwrap().name, "b");
    cluster.store.inject([refusal()]);
    assert_eq!(cluster.ask(any()).await, Err(FailureKind::WriteRefused));
    assert_eq!(cluster.ask(any()).await.unwrap().name, "a");
}

#[tokio::test(start_paused = true)]
async fn one_bad_request_does_not_fail_those_that_share_its_write() {
    let refusal = || Fault::Fail(StoreError::Refused("too large".into()));
    let cluster = Cluster::with(&[("a", "Allocated")]).await;
    cluster.store.inject([Fault::Slow(WRITE_TIME), refusal(), refusal()]);
    let answers = join_all([(); 4].map(|()| cluster.ask(seat()))).await;
    let counts: Vec<_> = answers.into_iter().map(|answer| Ok(answer?.counters["seats"].count)).collect();
    assert_eq!(counts, [Ok(1), Err(FailureKind::WriteRefused), Ok(2), Ok(3)]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_expires_in_the_queue_writes_nothing() {
    let cluster = Cluster::with(&[("a", "Allocated")]).await;
    cluster.store.inject([Fault::Slow(Duration::from_secs(2))]);
    let hurried = cluster.send(Call { timeout: Some(Duration::from_secs(1)), ..call(seat()) });
    let (first, hurried) = futures::future::join(cluster.ask(seat()), hurried).await;
    assert_eq!((first.unwrap().counters["seats"].count, hurried.unwrap_err()), (1, FailureKind::TimedOut));
    assert_eq!(cluster.ask(seat()).await.unwrap().counters["seats"].count, 2);
}

#[tokio::test(start_paused = true)]
async fn two_allocators_on_one_store_never_share_a_server() {
    let names: Vec<_> = (0..200).map(|n| format!("gs-{n}")).collect();
    let one = Cluster::with(&Vec::from_iter(names.iter().map(|name| (name.as_str(), "Ready")))).await;
    let other = Cluster::over(one.store.inner.clone()).await;
    let answers = join_all((0..200).map(|n| [&one, &other][n % 2].ask(any()))).await;
    let given: BTreeSet<_> = answers.into_iter().map(|answer| answer.unwrap().name).collect();
    assert_eq!(given.len(), 200);
}

#[tokio::test(start_paused = true)]
async fn a_malformed_server_is_passed_over_until_it_is_mended() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    cluster.change("a", json!({ "status": { "ports": "none" } })).await;
    assert_eq!(cluster.ask(any()).await.unwrap().name, "b");
    cluster.change("a", json!({ "status": { "ports": null } })).await;
    sleep(WRITE_TIME).await;
    assert_eq!(cluster.ask(any()).await.unwrap().name, "a");
}

#[tokio::test(start_paused = true)]
async fn nobody_is_told_full_on_account_of_a_write_that_may_not_land() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    cluster.store.inject([Fault::Fail(StoreError::Refused("too large".into()))]);
    let answers = join_all([(); 3].map(|()| cluster.ask(any()))).await;
    let names: Vec<_> = answers.into_iter().map(|answer| answer.map(|allocation| allocation.name)).collect();
    assert_eq!(names, [Err(FailureKind::WriteRefused), Ok("a".into()), Err(FailureKind::Full)]);

    let cluster = Cluster::with(&[("a", "Ready")]).await;
    cluster.store.inject([Fault::Slow(Duration::from_secs(60))]);
    let answers = join_all([(); 2].map(|()| cluster.ask(any()))).await;
    assert_eq!(answers, [Err(FailureKind::TimedOut), Err(FailureKind::TimedOut)]);
}
