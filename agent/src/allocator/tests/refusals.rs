//! An API server that refuses some writes, or all.

use futures::StreamExt;
use muster_model::labels::FLEET_LABEL;
use muster_model::report::{AgentProblem, Report};
use muster_proto::agent::{Interest, Service as _};

use super::*;

const ROUND: Duration = Duration::from_millis(1500);

/// Each row is a namespace, a fleet, a state, and how many. Servers are named after their fleet.
async fn cluster_of(fleets: &[(&str, &str, &str, usize)]) -> Cluster {
    let store = MemoryStore::default();
    for (namespace, fleet, state, servers) in fleets {
        for n in 0..*servers {
            let metadata = json!({ "name": format!("{fleet}-{n:03}"), "labels": { FLEET_LABEL: fleet } });
            let status = json!({ "state": state, "counters": { "seats": { "count": 0, "capacity": 100 } } });
            let server = json!({ "metadata": metadata, "status": status });
            store.create(Kind::GameServer, namespace, server).await.unwrap();
        }
    }
    Cluster::over(store).await
}

fn from_fleet(fleet: &str) -> AllocationRequest {
    let mut request = any();
    request.selectors[0].labels.match_labels.insert(FLEET_LABEL.into(), fleet.into());
    request
}

impl Cluster {
    pub(super) async fn report(&self) -> Report {
        self.allocator.watch(Interest::Everything, &Default::default()).next().await.unwrap()
    }

    async fn offers(&self, request: &AllocationRequest) -> bool {
        self.report().await.capacity.unwrap().may_match(&request.namespace, &request.selectors)
    }

    fn deny(&self, denies: fn(&Key, &Value) -> bool) {
        *self.store.denies.lock() = denies;
    }
}

#[tokio::test(start_paused = true)]
async fn servers_that_cannot_be_written_block_no_others_and_come_back() {
    for frozen in [1, 5, 40] {
        let cluster =
            cluster_of(&[("games", "frozen", "Ready", frozen), ("games", "good", "Ready", 200)]).await;
        cluster.deny(|key, _| key.name.starts_with("frozen"));
        for _ in 0..200 {
            assert!(cluster.ask(any()).await.unwrap().name.starts_with("good"), "{frozen}");
        }
        assert!(cluster.writes() <= 200 + frozen, "each is tried once at most");
        assert_eq!(cluster.ask(any()).await, Err(FailureKind::WriteRefused));
        assert_eq!(cluster.report().await.problem, None, "the others can still be joined");

        cluster.deny(|_, _| false);
        sleep(4 * ROUND).await;
        assert_eq!(join_all((0..frozen).map(|_| cluster.ask(any()))).await.iter().flatten().count(), frozen);
        assert_eq!(cluster.ask(any()).await, Err(FailureKind::Full));
    }
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_refuses_everything_says_so_costs_no_writes_and_recovers_unasked() {
    for servers in [1, 16, 17, 500] {
        let cluster = cluster_of(&[
            ("games", "idle", "Ready", servers),
            ("games", "busy", "Allocated", servers),
            ("other", "idle", "Ready", servers),
        ])
        .await;
        cluster.deny(|_, _| true);
        assert_eq!(cluster.ask(any()).await, Err(FailureKind::WriteRefused));
        sleep(ROUND).await;
        let report = cluster.report().await;
        assert_eq!(report.problem, Some(AgentProblem::WritesRefused("frozen".into())), "{servers}");
        assert_eq!(report.capacity.unwrap().in_use[0].allocated, servers as u64);

        let (writes, dry_runs) = (cluster.writes(), *cluster.store.dry_runs.lock());
        for _ in 0..100 {
            assert_eq!(cluster.ask(seat()).await, Err(FailureKind::WriteRefused));
            sleep(Duration::from_millis(600)).await;
        }
        assert_eq!(cluster.writes(), writes);
        assert!(*cluster.store.dry_runs.lock() - dry_runs <= 60 * 16);

        cluster.deny(|_, _| false);
        sleep(4 * ROUND).await;
        assert_eq!(cluster.report().await.problem, None);
        assert!(cluster.offers(&any()).await && cluster.ask(any()).await.is_ok());

        sleep(4 * ROUND).await;
        let dry_runs = *cluster.store.dry_runs.lock();
        sleep(10 * ROUND).await;
        assert_eq!(*cluster.store.dry_runs.lock(), dry_runs, "probing has stopped");
    }
}

#[tokio::test(start_paused = true)]
async fn one_namespaces_refusals_leave_the_cluster_up_for_others() {
    let cluster = cluster_of(&[("games", "a", "Ready", 100), ("other", "a", "Ready", 100)]).await;
    cluster.deny(|key, _| &*key.namespace == "games");
    assert_eq!(cluster.ask(any()).await, Err(FailureKind::WriteRefused));
    sleep(ROUND).await;
    let (other, writes) = (AllocationRequest::any_ready("other"), cluster.writes());
    assert_eq!((cluster.ask(any()).await, cluster.writes()), (Err(FailureKind::WriteRefused), writes));
    assert_eq!(cluster.report().await.problem, None);
    assert_eq!([cluster.offers(&any()).await, cluster.offers(&other).await], [false, true]);
    assert!(cluster.ask(other).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_large_fleet_that_is_refused_does_not_take_a_small_one_with_it() {
    let cluster = cluster_of(&[("games", "large", "Ready", 500), ("games", "small", "Ready", 2)]).await;
    cluster.deny(|key, _| key.name.starts_with("large"));
    assert_eq!(cluster.ask(from_fleet("large")).await, Err(FailureKind::WriteRefused));
    sleep(ROUND).await;
    assert!(cluster.ask(from_fleet("small")).await.is_ok());
    assert_eq!(cluster.ask(from_fleet("absent")).await, Err(FailureKind::Full));
}

#[tokio::test(start_paused = true)]
async fn refused_joins_do_not_keep_a_request_from_a_ready_server() {
    let cluster = cluster_of(&[("games", "busy", "Allocated", 100), ("games", "idle", "Ready", 1)]).await;
    cluster.deny(|key, _| key.name.starts_with("busy"));
    assert_eq!(cluster.ask(seat()).await.unwrap().name, "idle-000");
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_itself_refused_sets_nothing_aside() {
    let cluster = cluster_of(&[("games", "a", "Ready", 20)]).await;
    cluster.deny(|_, patch| patch["metadata"]["labels"]["mode"] == "banned");
    let mut labelling = any();
    labelling.actions.metadata.labels.insert("mode".into(), "banned".into());
    for _ in 0..10 {
        assert_eq!(cluster.ask(labelling.clone()).await, Err(FailureKind::WriteRefused));
    }
    let report = cluster.report().await;
    assert_eq!((report.problem, report.capacity.unwrap().groups[0].count), (None, 20));
    assert_eq!(cluster.ask(any()).await.unwrap().name, "a-000");
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_server_is_set_aside_gets_no_second_one() {
    let cluster = cluster_of(&[("games", "a", "Ready", 2)]).await;
    let keyed = || Call { idempotency_key: Some("match-1".parse().unwrap()), ..call(any()) };
    cluster.send(keyed()).await.unwrap();
    cluster.deny(|key, _| &*key.name == "a-000");
    assert_eq!(cluster.send(keyed()).await, Err(FailureKind::WriteRefused));
    cluster.deny(|_, _| false);
    assert_eq!(cluster.send(keyed()).await.unwrap().name, "a-000");
}

#[tokio::test(start_paused = true)]
async fn a_call_that_lacks_a_required_label_shuts_out_no_call_that_has_it() {
    let mut labelled = any();
    labelled.actions.metadata.labels.insert("match".into(), "1".into());
    for has_served in [true, false] {
        let cluster = cluster_of(&[("games", "idle", "Ready", 100)]).await;
        cluster.deny(|_, patch| patch["metadata"]["labels"]["match"].is_null());
        if has_served {
            cluster.ask(labelled.clone()).await.unwrap();
        }
        assert_eq!(cluster.ask(any()).await, Err(FailureKind::WriteRefused));
        sleep(ROUND).await;
        assert_eq!(cluster.offers(&any()).await, has_served);
        cluster.ask(labelled.clone()).await.unwrap();
        sleep(4 * ROUND).await;
        let left = 99 - usize::from(has_served);
        assert_eq!(
            join_all((0..left).map(|_| cluster.ask(labelled.clone()))).await.iter().flatten().count(),
            left
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_the_receipt_is_the_clusters_problem() {
    let cluster = cluster_of(&[("games", "idle", "Ready", 100)]).await;
    cluster.deny(|_, patch| patch["metadata"]["annotations"]["muster.dev/receipt"].is_string());
    assert_eq!(cluster.ask(any()).await, Err(FailureKind::WriteRefused));
    sleep(ROUND).await;
    assert!(matches!(cluster.report().await.problem, Some(AgentProblem::WritesRefused(_))));
}

#[tokio::test(start_paused = true)]
async fn a_new_fleet_serves_at_once_beside_one_that_is_refused() {
    let cluster = cluster_of(&[("games", "old", "Ready", 300)]).await;
    cluster.deny(|key, _| key.name.starts_with("old"));
    assert_eq!(cluster.ask(any()).await, Err(FailureKind::WriteRefused));
    sleep(ROUND).await;
    let server = json!({ "metadata": { "name": "new", "labels": { FLEET_LABEL: "new" } }, "status": { "state": "Ready" } });
    cluster.store.inner.create(Kind::GameServer, "games", server).await.unwrap();
    sleep(WRITE_TIME).await;
    assert_eq!(cluster.ask(from_fleet("new")).await.unwrap().name, "new");
}

#[tokio::test(start_paused = true)]
async fn writes_that_hang_in_one_namespace_leave_room_for_another() {
    for others_from in [0, 50] {
        let cluster = cluster_of(&[("hung", "hung", "Ready", 300), ("games", "idle", "Ready", 300)]).await;
        let calls = (0..200).map(async |n| {
            sleep(Duration::from_millis(100 * n)).await;
            let hangs = async {
                // Unless it is refused, its write is the next one.
                cluster.store.inject([Fault::Slow(Duration::from_secs(12))]);
                let hasty = Call {
                    timeout: Some(Duration::from_secs(30)),
                    ..call(AllocationRequest::any_ready("hung"))
                };
                cluster.send(hasty).await.ok();
            };
            let serves = async {
                sleep(Duration::from_millis(50)).await;
                cluster.store.faults.lock().clear();
                n < others_from
                    || cluster
                        .send(Call { timeout: Some(Duration::from_secs(2)), ..call(any()) })
                        .await
                        .is_ok()
            };
            tokio::join!(hangs, serves).1
        });
        assert_eq!(join_all(calls).await.iter().filter(|served| !**served).count(), 0, "{others_from}");
    }
}
