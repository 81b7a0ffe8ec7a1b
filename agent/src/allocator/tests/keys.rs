//! Idempotency keys.

use futures::StreamExt;
use muster_model::attempt::{Attempt, AttemptId, Release};
use muster_proto::agent::{Interest, Service as _};
use tokio::time::timeout;

use super::abandoned::SETTLED;
use super::*;

fn keyed(key: &'static str, request: AllocationRequest) -> Call {
    Call { idempotency_key: Some(http::HeaderValue::from_static(key)), ..call(request) }
}

fn from_gateway(id: u8) -> Call {
    let key = keyed("k", any()).keyed("matchmaker");
    Call { attempt: Some(Attempt { key, ..Attempt::new(AttemptId([id; 16])) }), ..call(any()) }
}

#[tokio::test(start_paused = true)]
async fn retries_get_one_server_and_one_seat_however_they_overlap() {
    for state in ["Ready", "Allocated"] {
        let cluster = Cluster::with(&[("a", state), ("b", state)]).await;
        cluster.store.inject([Fault::Slow(Duration::from_secs(2))]);
        timeout(Duration::from_secs(1), cluster.send(keyed("k", seat()))).await.unwrap_err();
        let mut answers = join_all([(); 3].map(|()| cluster.send(keyed("k", seat())))).await;
        let restarted = Cluster::over(cluster.store.inner.clone()).await;
        answers.push(restarted.send(keyed("k", seat())).await);
        sleep(SETTLED).await;

        for allocation in answers.into_iter().map(Result::unwrap) {
            assert_eq!((allocation.name.as_str(), allocation.counters["seats"].count), ("a", 1), "{state}");
        }
        assert_eq!(cluster.status("a").await["state"], "Allocated", "{state}");
        assert_eq!(cluster.status("b").await["counters"]["seats"]["count"], 0, "{state}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_fits_one_request_and_ends_with_its_match() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready"), ("c", "Ready")]).await;
    assert_eq!(cluster.send(keyed("k", any())).await.unwrap().name, "a");
    assert_eq!(cluster.send(keyed("k", seat())).await, Err(FailureKind::Invalid));
    assert_eq!(cluster.send(from_gateway(1)).await.unwrap().name, "b", "another caller's key");

    cluster.store.watch_stalled.send_replace(true);
    cluster.change("a", json!({ "status": { "state": "Shutdown" } })).await;
    assert_eq!(cluster.send(keyed("k", any())).await.unwrap().name, "c");
}

#[tokio::test(start_paused = true)]
async fn a_server_is_reclaimed_only_when_no_holder_is_left() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    for id in [1, 2] {
        assert_eq!(cluster.send(from_gateway(id)).await.unwrap().name, "a");
    }
    assert_eq!(cluster.release(AttemptId([1; 16])).await, Release::HandedOn);
    assert_eq!(cluster.status("a").await["state"], "Allocated");
    assert_eq!(cluster.release(AttemptId([2; 16])).await, Release::Reclaimed);

    let mut only_if_held = from_gateway(3);
    only_if_held.attempt.as_mut().unwrap().key.as_mut().unwrap().replay_only = true;
    assert_eq!(cluster.send(only_if_held).await, Err(FailureKind::Full));
}

#[tokio::test(start_paused = true)]
async fn a_report_never_shows_capacity_gone_without_the_key_that_took_it() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    let mut reports = cluster.allocator.watch(Interest::Everything, &Default::default());
    assert!(reports.next().await.unwrap().capacity.unwrap().may_match("games", &any().selectors));

    cluster.store.inject([Fault::Slow(Duration::from_millis(500))]);
    let (_, report) = tokio::join!(cluster.send(from_gateway(1)), reports.next());
    let report = report.unwrap();
    assert!(!report.capacity.unwrap().may_match("games", &any().selectors));
    let key = from_gateway(1).attempt.unwrap().key.unwrap().stored(report.scope, "games");
    assert_eq!(Vec::from_iter(report.keys.iter().map(|(key, _)| *key)), [key]);

    let restarted = Cluster::over(cluster.store.inner.clone()).await;
    let report = restarted.allocator.watch(Interest::Everything, &Default::default()).next().await.unwrap();
    assert_eq!(Vec::from_iter(report.keys.iter().map(|(key, _)| *key)), [key]);
}

/// The match ends, the game goes back to Ready, and Agones' allocator takes the server. The receipt stays.
async fn reuse_through_agones(cluster: &Cluster, name: &str) {
    cluster.change(name, json!({ "status": { "state": "Ready" } })).await;
    let stamp = json!({ "annotations": { "agones.dev/last-allocated": "later" } });
    cluster.change(name, json!({ "metadata": stamp, "status": { "state": "Allocated" } })).await;
}

#[tokio::test(start_paused = true)]
async fn a_key_never_leads_to_a_match_that_another_allocator_started() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready")]).await;
    assert_eq!(cluster.send(keyed("k", any())).await.unwrap().name, "a");
    reuse_through_agones(&cluster, "a").await;
    assert_eq!(cluster.ask(seat()).await.unwrap().name, "a", "a join must not revive the key");
    assert_eq!(cluster.send(keyed("k", any())).await.unwrap().name, "b");
}

#[tokio::test(start_paused = true)]
async fn a_write_in_doubt_never_leads_to_a_match_that_another_allocator_started() {
    let cluster = Cluster::with(&[("a", "Ready")]).await;
    cluster.store.inject([Fault::CommitThenTimeOut]);
    let meanwhile = async {
        sleep(2 * WRITE_TIME).await;
        reuse_through_agones(&cluster, "a").await;
    };
    assert_eq!(futures::future::join(cluster.ask(any()), meanwhile).await.0, Err(FailureKind::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn reclaiming_a_late_twin_leaves_the_key_with_the_live_server() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready"), ("c", "Ready")]).await;
    let never = (0..9).map(|_| Fault::Fail(StoreError::Unknown(String::new())));
    cluster.store.inject([Fault::TimeOutThenCommit(Duration::from_secs(5))].into_iter().chain(never));
    timeout(Duration::from_millis(950), cluster.send(keyed("k", any()))).await.unwrap_err();
    sleep(Duration::from_secs(1)).await;
    cluster.store.inject([Fault::Fail(StoreError::Refused(String::new()))]);
    assert_eq!(cluster.send(keyed("k", any())).await.unwrap().name, "b");
    sleep(SETTLED).await;
    assert_eq!(cluster.status("a").await["state"], "Shutdown");
    assert_eq!(cluster.send(keyed("k", any())).await.unwrap().name, "b");
}

#[tokio::test(start_paused = true)]
async fn one_key_of_two_issuers_gets_two_servers_and_each_its_own_again() {
    let cluster = Cluster::with(&[("a", "Ready"), ("b", "Ready"), ("c", "Ready")]).await;
    let ask = async |id, issuer: &str| {
        let mut call = from_gateway(id);
        let key = &mut call.attempt.as_mut().unwrap().key;
        *key = key.map(|keyed| keyed.issued_by(issuer.as_bytes()));
        cluster.send(call).await.unwrap().name
    };
    assert_eq!(tokio::join!(biased; ask(1, "ours"), ask(2, "theirs")), ("a".into(), "b".into()));
    assert_eq!([ask(3, "theirs").await, ask(4, "ours").await], ["b", "a"]);
}
