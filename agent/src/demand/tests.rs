//! Both sides over one memory store, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use muster_model::capacity::{CounterRange, Group, Range};
use muster_model::demand::{
    DEMAND_INTERVAL, DEMAND_LIFETIME, Demand, FleetDemand, GatewayId, MAX_SCALABLE_FLEETS, ScalableFleet,
};
use muster_model::labels::MAX_ANNOTATION_BYTES;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::cache::WRITE_INTERVAL;
use super::record::Record;
use super::{Exchange, Publisher, entries, offers};
use crate::Environment;
use crate::store::faulty::FaultyStore;
use crate::store::{Key, Kind, MemoryStore, Object, Store};

const SOON: Duration = Duration::from_millis(600);

struct Cluster {
    store: MemoryStore,
    exchange: Arc<Exchange>,
    controller: AbortOnDropHandle<()>,
    replicas: [Replica; 2],
}

struct Replica {
    store: Arc<FaultyStore>,
    publisher: Arc<Publisher>,
    _task: AbortOnDropHandle<()>,
}

fn environment(seed: u64) -> Environment {
    Environment::seeded(seed, jiff::Timestamp::default)
}

fn key() -> Key {
    Key::new("system", "muster-eu-west-demand")
}

fn fleet(name: &str) -> ScalableFleet {
    let fresh = Group { namespace: "games".into(), ..Group::default() };
    ScalableFleet { name: name.into(), max_replicas: 50, fresh }
}

fn wanted(fleet: &str, waiters: u32) -> FleetDemand {
    FleetDemand { namespace: "games".into(), fleet: fleet.into(), waiters, failover_per_minute: waiters / 2 }
}

fn lead(store: &MemoryStore) -> (Arc<Exchange>, AbortOnDropHandle<()>) {
    let lease = Key::new("system", "muster-eu-west-controller");
    let exchange = Arc::new(Exchange::new(Arc::new(store.clone()), &lease, environment(0)));
    let own = exchange.clone();
    (exchange, AbortOnDropHandle::new(tokio::spawn(async move { own.run().await })))
}

async fn within(limit: Duration, holds: impl AsyncFn() -> bool) {
    let poll = async {
        while !holds().await {
            sleep(Duration::from_millis(1)).await;
        }
    };
    timeout(limit, poll).await.expect("it happens in time");
}

impl Cluster {
    async fn offering(fleets: &[&str]) -> Self {
        let store = MemoryStore::default();
        let (exchange, controller) = lead(&store);
        let replicas = [1, 2].map(|seed| {
            let (store, lease) =
                (FaultyStore::over(store.clone()), Key::new("system", "muster-eu-west-allocator"));
            let publisher = Arc::new(Publisher::new(store.clone(), &lease, environment(seed)));
            let own = publisher.clone();
            Replica {
                store,
                publisher,
                _task: AbortOnDropHandle::new(tokio::spawn(async move { own.run().await })),
            }
        });
        let cluster = Self { store, exchange, controller, replicas };
        cluster.offer(fleets).await;
        cluster
    }

    async fn offer(&self, fleets: &[&str]) {
        self.exchange.offer(fleets.iter().map(|name| fleet(name)).collect());
        within(SOON, async || self.replicas.iter().all(|it| it.publisher.offers().len() == fleets.len()))
            .await;
    }

    fn ask(&self, replica: usize, gateway: u64, fleets: &[(&str, u32)]) {
        let fleets = fleets.iter().map(|(fleet, waiters)| wanted(fleet, *waiters)).collect();
        self.replicas[replica].publisher.accept(Demand { gateway: GatewayId(gateway), fleets });
    }

    async fn shows(&self, limit: Duration, want: &[(&str, u32)]) {
        let demand = self.exchange.demand();
        within(limit, async || {
            demand.borrow().iter().map(|(key, it)| (&*key.name, it.waiters)).eq(want.iter().copied())
        })
        .await;
    }

    async fn is_steady_for(&self, length: Duration) -> bool {
        timeout(length, self.exchange.demand().changed()).await.is_err()
    }

    async fn record(&self) -> Option<Object> {
        self.store.get(Kind::Lease, &key()).await.ok()
    }

    async fn annotations(&self) -> usize {
        self.record().await.unwrap().metadata.annotations.unwrap_or_default().len()
    }

    /// The store holds nothing else, so its revisions count these.
    async fn writes(&self) -> u32 {
        self.record().await.unwrap().metadata.resource_version.unwrap().parse().unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_without_an_offer_or_for_a_fleet_that_is_not_offered() {
    let cluster = Cluster::offering(&[]).await;
    cluster.ask(0, 1, &[("a", 5)]);
    assert!(cluster.is_steady_for(DEMAND_LIFETIME).await && cluster.record().await.is_none());

    cluster.offer(&["a", "b"]).await;
    cluster.offer(&["b", "a"]).await;
    cluster.ask(0, 1, &[("a", 0), ("c", 5)]);
    assert!(cluster.is_steady_for(DEMAND_LIFETIME).await);
    assert_eq!(cluster.writes().await, 1);
}

#[tokio::test(start_paused = true)]
async fn gateways_are_summed_and_each_counts_once_whichever_replica_it_calls() {
    let cluster = Cluster::offering(&["a", "b"]).await;
    cluster.ask(0, 1, &[("a", 4), ("b", u32::MAX)]);
    cluster.ask(1, 2, &[("a", 6), ("b", 2)]);
    cluster.shows(SOON, &[("a", 10), ("b", u32::MAX)]).await;
    assert_eq!(cluster.exchange.demand().borrow()[&Key::new("games", "a")], wanted("a", 10));

    cluster.ask(1, 1, &[("a", 1)]);
    cluster.shows(SOON, &[("a", 7), ("b", 2)]).await;
    cluster.ask(0, 2, &[]);
    cluster.shows(SOON, &[("a", 1)]).await;
    assert!(cluster.is_steady_for(DEMAND_LIFETIME / 2).await);

    cluster.offer(&[]).await;
    cluster.shows(SOON, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn demand_lasts_while_it_is_repeated_and_then_expires_and_is_pruned() {
    let cluster = Cluster::offering(&["a"]).await;
    cluster.ask(0, 1, &[("a", 3)]);
    cluster.shows(Duration::from_millis(5), &[("a", 3)]).await;
    for _ in 0..60 {
        assert!(cluster.is_steady_for(DEMAND_INTERVAL).await);
        cluster.ask(0, 1, &[("a", 3)]);
    }
    assert!(cluster.writes().await <= 22);
    assert!(cluster.is_steady_for(DEMAND_LIFETIME / 2).await);
    cluster.shows(DEMAND_LIFETIME / 2 + SOON, &[]).await;
    within(SOON, async || cluster.annotations().await == 1).await;
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_changes_shares_writes() {
    let (cluster, start) = (Cluster::offering(&["a"]).await, Instant::now());
    for waiters in 1..=200 {
        cluster.ask(0, 1, &[("a", waiters)]);
        sleep(Duration::from_millis(10)).await;
    }
    cluster.shows(WRITE_INTERVAL, &[("a", 200)]).await;
    assert!(WRITE_INTERVAL * (cluster.writes().await - 2) <= start.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_replica_whose_watch_is_behind_still_writes_and_still_ends_a_demand() {
    let cluster = Cluster::offering(&["a"]).await;
    let stalled = &cluster.replicas[1].store.watch_stalled;
    stalled.send_replace(true);
    cluster.ask(0, 1, &[("a", 1)]);
    cluster.shows(SOON, &[("a", 1)]).await;
    cluster.ask(1, 2, &[("a", 2)]);
    cluster.shows(SOON, &[("a", 3)]).await;

    cluster.ask(0, 3, &[("a", 4)]);
    cluster.shows(SOON, &[("a", 7)]).await;
    cluster.ask(1, 3, &[]);
    assert!(cluster.is_steady_for(SOON).await);
    stalled.send_replace(false);
    cluster.shows(SOON, &[("a", 3)]).await;
}

#[tokio::test(start_paused = true)]
async fn a_demand_that_could_not_be_written_does_not_come_back_over_a_later_one() {
    let cluster = Cluster::offering(&["a"]).await;
    let refused = &cluster.replicas[0].store.leases_refused;
    refused.send_replace(true);
    cluster.ask(0, 1, &[("a", 9)]);
    assert!(cluster.is_steady_for(3 * DEMAND_INTERVAL).await);
    cluster.ask(1, 1, &[("a", 2)]);
    cluster.shows(SOON, &[("a", 2)]).await;
    refused.send_replace(false);
    assert!(cluster.is_steady_for(DEMAND_LIFETIME / 2).await);
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_takes_the_record_over_and_a_deleted_one_is_made_again() {
    let mut cluster = Cluster::offering(&["a"]).await;
    cluster.ask(0, 1, &[("a", 3)]);
    cluster.shows(SOON, &[("a", 3)]).await;
    cluster.controller.abort();
    cluster.shows(SOON, &[]).await;
    (cluster.exchange, cluster.controller) = lead(&cluster.store);
    cluster.shows(SOON, &[("a", 3)]).await;
    assert!(cluster.is_steady_for(SOON).await);

    cluster.offer(&["a"]).await;
    cluster.store.delete(Kind::Lease, &key(), cluster.record().await.unwrap().revision()).await.unwrap();
    within(SOON, async || cluster.record().await.is_some()).await;
    cluster.offer(&["a"]).await;
    cluster.ask(0, 1, &[("a", 4)]);
    cluster.shows(SOON, &[("a", 4)]).await;
}

#[tokio::test(start_paused = true)]
async fn malformed_annotations_count_for_nothing_and_are_repaired() {
    let cluster = Cluster::offering(&["a"]).await;
    let junk =
        json!({ "metadata": { "annotations": { offers::ANNOTATION: "[", "demand.muster.dev/x": "{" } } });
    cluster
        .store
        .update(Kind::Lease, &key(), cluster.record().await.unwrap().revision(), junk)
        .await
        .unwrap();
    assert!(cluster.is_steady_for(DEMAND_LIFETIME + SOON).await);
    assert_eq!(cluster.annotations().await, 1);
    assert_eq!(*cluster.replicas[0].publisher.offers(), [fleet("a")]);
}

#[test]
fn an_offer_is_read_as_it_was_written() {
    let (mut offer, range) = (fleet("a"), |min, max| Range { min, max });
    offer.fresh = Group {
        count: 1,
        labels: [("mode".into(), "duel".into())].into(),
        varying: ["set".into()].into(),
        counters: [("seats".into(), CounterRange { count: range(0, 1), available: range(2, i64::MAX) })]
            .into(),
        lists: [("players".into(), range(4, 5))].into(),
        players: Some(range(6, 7)),
        partial: true,
        ..offer.fresh
    };
    let offered = [offer, fleet("b")];
    assert_eq!(offers::decode(&offers::encode(&offered).0.unwrap()), offered);
}

#[test]
fn the_record_stays_within_what_annotations_hold() {
    // The length of the names, the Fleets that each gateway asks for, and the gateways that get an entry.
    for (length, asked, admitted) in [(3, 1, entries::MAX_GATEWAYS), (253, MAX_SCALABLE_FLEETS, 6)] {
        let mut fleets = Vec::from_iter((0..300).map(|n| fleet(&format!("{n:0length$}"))));
        fleets.iter_mut().for_each(|it| it.fresh.labels = [("k".repeat(2 * length), it.name.clone())].into());
        let (text, left_out) = offers::encode(&fleets);
        let (text, now, mut record) = (text.unwrap(), Instant::now(), Record::default());
        assert!(left_out >= 300 - MAX_SCALABLE_FLEETS && text.len() <= offers::MAX_BYTES);
        let object = json!({ "metadata": { "annotations": { offers::ANNOTATION: text } } });
        record.observe(&serde_json::from_str(&object.to_string()).unwrap(), now);

        let demand = Vec::from_iter(fleets[..asked].iter().map(|it| wanted(&it.name, u32::MAX)));
        let changes = record.changes_to_publish((0..150).map(|n| (GatewayId(n), &demand[..])), now, u32::MAX);
        let bytes: usize = changes.iter().map(|(key, text)| key.len() + text.as_ref().unwrap().len()).sum();
        assert_eq!(changes.len(), admitted);
        assert!(bytes <= entries::MAX_BYTES && bytes + text.len() < MAX_ANNOTATION_BYTES);
    }
}
