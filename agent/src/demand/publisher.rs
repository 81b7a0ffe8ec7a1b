//! An allocator replica's side: it reads the offers, and writes what gateways ask for.
//!
//! It renews an entry only when the gateway repeats itself. So a gateway that has died, or has turned to another
//! replica, is never spoken for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use muster_model::demand::{
    DEMAND_INTERVAL, Demand, FleetDemand, GatewayId, MAX_SCALABLE_FLEETS, ScalableFleet,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::cache::Cache;
use super::entries::{self, MAX_GATEWAYS};
use crate::Environment;
use crate::store::{Key, Store};

/// An older demand may have been replaced through another replica, so it is not written.
const MAX_DELAY: Duration = DEMAND_INTERVAL.saturating_mul(2);

pub(crate) struct Publisher {
    cache: Cache,
    unwritten: Mutex<BTreeMap<GatewayId, Received>>,
    arrived: Notify,
}

struct Received {
    fleets: Vec<FleetDemand>,
    at: Instant,
}

impl Publisher {
    pub(crate) fn new(store: Arc<dyn Store>, allocator_lease: &Key, environment: Environment) -> Self {
        let cache = Cache::new(store, allocator_lease, environment);
        Self { cache, unwritten: Mutex::default(), arrived: Notify::new() }
    }

    pub(crate) fn offers(&self) -> Arc<[ScalableFleet]> {
        self.cache.seen.borrow().record().map(|record| record.offers.clone()).unwrap_or_default()
    }

    pub(crate) fn accept(&self, Demand { gateway, mut fleets }: Demand) {
        fleets.truncate(MAX_SCALABLE_FLEETS);
        self.keep(gateway, Received { fleets, at: Instant::now() }, Age::Newest);
        self.arrived.notify_one();
    }

    fn keep(&self, gateway: GatewayId, received: Received, age: Age) {
        let mut unwritten = self.unwritten.lock();
        unwritten.retain(|_, it| it.at.elapsed() < MAX_DELAY);
        let has_place = match unwritten.contains_key(&gateway) {
            true => age == Age::Newest,
            false => unwritten.len() < MAX_GATEWAYS,
        };
        if has_place {
            unwritten.insert(gateway, received);
        }
    }

    /// Never returns.
    pub(crate) async fn run(&self) {
        tokio::join!(biased; self.cache.follow(), self.write());
    }

    async fn write(&self) {
        let mut seen = self.cache.seen.subscribe();
        loop {
            let mut batch = std::mem::take(&mut *self.unwritten.lock());
            batch.retain(|_, it| it.at.elapsed() < MAX_DELAY);
            let planned = seen.borrow_and_update().record().map(|record| {
                let demands = batch.iter().map(|(gateway, it)| (*gateway, &it.fleets[..]));
                let changes =
                    record.changes_to_publish(demands, Instant::now(), self.cache.environment.random());
                (record.revision, changes)
            });
            let (revision, changes) = planned.unwrap_or_default();
            let is_written = changes.is_empty() || self.cache.write(Some(revision), &changes).await.is_ok();
            // An empty demand is not repeated, and the entry that it ends may be on its way from another replica.
            batch.retain(|gateway, it| {
                !is_written || (it.fleets.is_empty() && !changes.contains_key(&entries::annotation(*gateway)))
            });
            batch.into_iter().for_each(|(gateway, received)| self.keep(gateway, received, Age::Earlier));
            if changes.is_empty() {
                tokio::select! {
                    biased;
                    () = self.arrived.notified() => {}
                    _ = seen.changed() => {}
                }
            }
        }
    }
}

/// Of a demand, beside any other that is kept for its gateway.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    Newest,
    Earlier,
}
