//! The controller's side: it offers Fleets, reads the demand for them, and prunes what has expired.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;

use muster_model::demand::{FleetDemand, ScalableFleet};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::cache::{Cache, Seen};
use super::offers;
use super::record::Record;
use crate::Environment;
use crate::store::{Key, Store};

type Total = Arc<BTreeMap<Key, FleetDemand>>;

pub(crate) struct Exchange {
    cache: Cache,
    /// `None` until the controller knows, so that a new leader does not withdraw the last one's offers.
    offers: watch::Sender<Option<Vec<ScalableFleet>>>,
    total: watch::Sender<Total>,
}

/// What one term as leader has seen says nothing about the next.
struct Term<'a>(&'a Exchange);

impl Drop for Term<'_> {
    fn drop(&mut self) {
        self.0.cache.seen.send_replace(Seen::Unlisted);
        self.0.set_total(BTreeMap::new());
    }
}

impl Exchange {
    pub(crate) fn new(store: Arc<dyn Store>, controller_lease: &Key, environment: Environment) -> Self {
        let cache = Cache::new(store, controller_lease, environment);
        Self { cache, offers: watch::Sender::default(), total: watch::Sender::default() }
    }

    /// All the Fleets that follow demand, in any order.
    pub(crate) fn offer(&self, mut fleets: Vec<ScalableFleet>) {
        fleets.sort_by(|a, b| (&a.fresh.namespace, &a.name).cmp(&(&b.fresh.namespace, &b.name)));
        fleets.dedup_by(|a, b| a.fresh.namespace == b.fresh.namespace && a.name == b.name);
        self.offers.send_if_modified(|offers| offers.replace(fleets) != *offers);
    }

    /// By Fleet, summed over the gateways.
    pub(crate) fn demand(&self) -> watch::Receiver<Total> {
        self.total.subscribe()
    }

    /// Never returns. It is for the controller that leads.
    pub(crate) async fn run(&self) {
        let _term = Term(self);
        tokio::join!(biased; self.cache.follow(), self.sum(), self.write());
    }

    fn set_total(&self, new: BTreeMap<Key, FleetDemand>) {
        self.total.send_if_modified(|total| std::mem::replace(total, Arc::new(new)) != *total);
    }

    /// Apart from the writes, so that one which hangs holds up neither demand nor its expiry.
    async fn sum(&self) {
        let mut seen = self.cache.seen.subscribe();
        loop {
            let now = Instant::now();
            let total = seen.borrow_and_update().record().map(|record| record.total(now));
            self.set_total(total.unwrap_or_default());
            change_or_expiry(&mut seen, now).await;
        }
    }

    async fn write(&self) {
        let (mut seen, mut offered) = (self.cache.seen.subscribe(), self.offers.subscribe());
        offered.wait_for(Option::is_some).await.ok();
        let mut text = encode(&mut offered);
        loop {
            if offered.has_changed().unwrap_or_default() {
                text = encode(&mut offered);
            }
            let now = Instant::now();
            let (revision, changes) = match &*seen.borrow_and_update() {
                Seen::Unlisted => Default::default(),
                Seen::Absent(_) => (None, Record::default().changes_to_offer(text.as_deref(), now)),
                Seen::Present(record) => {
                    (Some(record.revision), record.changes_to_offer(text.as_deref(), now))
                }
            };
            if !changes.is_empty() {
                self.cache.write(revision, &changes).await.ok();
                continue;
            }
            tokio::select! {
                biased;
                _ = offered.changed() => offered.mark_changed(),
                () = change_or_expiry(&mut seen, now) => {}
            }
        }
    }
}

fn encode(offered: &mut watch::Receiver<Option<Vec<ScalableFleet>>>) -> Option<String> {
    let (text, left_out) = offers::encode(offered.borrow_and_update().as_deref().unwrap_or_default());
    if left_out > 0 {
        tracing::warn!(left_out, "too many Fleets follow demand, so gateways are not told of them all");
    }
    text
}

async fn change_or_expiry(seen: &mut watch::Receiver<Seen>, since: Instant) {
    let next = seen.borrow().record().and_then(|record| record.next_expiry(since));
    let expiry = async {
        match next {
            Some(next) => sleep_until(next).await,
            None => pending().await,
        }
    };
    tokio::select! {
        biased;
        _ = seen.changed() => {}
        () = expiry => {}
    }
}
