//! The record as one reader has seen it, and what to write to it. No I/O and no clock.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use muster_model::demand::{DEMAND_LIFETIME, FleetDemand, GatewayId, ScalableFleet};
use tokio::time::Instant;

use super::{entries, offers};
use crate::store::{Key, Object, Revision};

/// Two renewals can fail before an entry expires.
const RENEW_AFTER: Duration = Duration::from_millis(2500);

/// A merge patch of annotations, in which `None` removes one.
pub(super) type Changes = BTreeMap<String, Option<String>>;

#[derive(Default)]
pub(super) struct Record {
    pub(super) revision: Revision,
    pub(super) offers: Arc<[ScalableFleet]>,
    offers_text: Option<String>,
    offered: BTreeSet<Key>,
    /// By annotation.
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    text: String,
    fleets: Vec<FleetDemand>,
    /// By this reader's own clock.
    changed_at: Instant,
}

impl Entry {
    fn expires_at(&self) -> Instant {
        self.changed_at + DEMAND_LIFETIME
    }
}

impl Record {
    pub(super) fn observe(&mut self, object: &Object, now: Instant) {
        self.revision = object.revision();
        let text = object.annotation(offers::ANNOTATION);
        if text != self.offers_text.as_deref() {
            self.offers_text = text.map(String::from);
            self.offers = text.map(offers::decode).unwrap_or_default().into();
            self.offered = self.offers.iter().map(|it| Key::new(&it.fresh.namespace, &it.name)).collect();
        }
        let mut earlier = std::mem::take(&mut self.entries);
        let annotations = object.metadata.annotations.iter().flatten();
        for (key, text) in annotations.filter(|(key, _)| key.starts_with(entries::PREFIX)) {
            let unchanged = earlier.remove(key).filter(|entry| entry.text == *text);
            let read = || Entry { text: text.clone(), fleets: entries::decode(text), changed_at: now };
            self.entries.insert(key.clone(), unchanged.unwrap_or_else(read));
        }
    }

    fn live(&self, now: Instant) -> impl Iterator<Item = (&String, &Entry)> {
        self.entries.iter().filter(move |(_, entry)| now < entry.expires_at())
    }

    fn removal_of_expired(&self, now: Instant) -> Changes {
        let expired = self.entries.iter().filter(|(_, entry)| now >= entry.expires_at());
        expired.map(|(key, _)| (key.clone(), None)).collect()
    }

    fn counts(&self, demand: &FleetDemand) -> bool {
        (demand.waiters > 0 || demand.failover_per_minute > 0)
            && self.offered.contains(&Key::new(&demand.namespace, &demand.fleet))
    }

    pub(super) fn next_expiry(&self, now: Instant) -> Option<Instant> {
        self.live(now).map(|(_, entry)| entry.expires_at()).min()
    }

    pub(super) fn total(&self, now: Instant) -> BTreeMap<Key, FleetDemand> {
        let mut total = BTreeMap::new();
        for demand in self.live(now).flat_map(|(_, entry)| &entry.fleets).filter(|it| self.counts(it)) {
            let add = |sum: &mut FleetDemand| {
                sum.waiters = sum.waiters.saturating_add(demand.waiters);
                sum.failover_per_minute = sum.failover_per_minute.saturating_add(demand.failover_per_minute);
            };
            total
                .entry(Key::new(&demand.namespace, &demand.fleet))
                .and_modify(add)
                .or_insert_with(|| demand.clone());
        }
        total
    }

    /// What the controller writes, given the text of its offers.
    pub(super) fn changes_to_offer(&self, text: Option<&str>, now: Instant) -> Changes {
        let mut changes = self.removal_of_expired(now);
        if text != self.offers_text.as_deref() {
            changes.insert(offers::ANNOTATION.into(), text.map(String::from));
        }
        changes
    }

    /// What an allocator writes, given the demands that have just arrived. Gateways that are in the record keep
    /// their room, and others get what is left.
    pub(super) fn changes_to_publish<'a>(
        &self,
        demands: impl IntoIterator<Item = (GatewayId, &'a [FleetDemand])>,
        now: Instant,
        nonce: u32,
    ) -> Changes {
        let mut changes = Changes::new();
        if self.offers.is_empty() {
            return changes;
        }
        let mut sizes: BTreeMap<_, _> =
            self.live(now).map(|(key, entry)| (key.clone(), key.len() + entry.text.len())).collect();
        for (gateway, fleets) in demands {
            let key = entries::annotation(gateway);
            let size = sizes.remove(&key);
            let room = match sizes.len() < entries::MAX_GATEWAYS {
                true => entries::MAX_BYTES.saturating_sub(sizes.values().sum()),
                false => 0,
            };
            let fleets = entries::fit(fleets.iter().filter(|it| self.counts(it)).cloned().collect(), room);
            match self.entries.get(&key) {
                None if fleets.is_empty() => {}
                Some(_) if fleets.is_empty() => _ = changes.insert(key, None),
                Some(entry) if entry.fleets == fleets && now < entry.changed_at + RENEW_AFTER => {
                    sizes.extend(size.map(|size| (key, size)));
                }
                _ => {
                    let text = entries::encode(&fleets, nonce);
                    sizes.insert(key.clone(), key.len() + text.len());
                    changes.insert(key, Some(text));
                }
            }
        }
        if changes.is_empty() {
            return changes;
        }
        self.removal_of_expired(now).into_iter().chain(changes).collect()
    }
}
