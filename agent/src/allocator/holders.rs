//! Which attempts hold servers, and which have been given up.
//!
//! Giving up is remembered, so it also catches an attempt that arrives or commits later, by way of
//! whichever replica. Only an attempt's maker can give it up whole. A replica that saw its caller leave gives up
//! just that delivery, since a proxy may have repeated the attempt and passed the other answer on.

use std::collections::{HashSet, VecDeque};

use muster_model::attempt::{Delivery, Holder, Release};
use muster_model::receipt::{Receipt, Undo};
use prometheus::IntCounterVec;

use super::shards::ShardedMap;
use super::stored::Stored;
use crate::store::Key;

const MAX_ABANDONED: usize = 100_000;

pub(super) struct Holders {
    /// Attempts that this replica is serving.
    active: HashSet<Holder>,
    held: ShardedMap<Holder, Key>,
    abandoned: ShardedMap<Holder, Abandoned>,
    oldest_first: VecDeque<Holder>,
    settled: IntCounterVec,
}

struct Abandoned {
    extent: Extent,
    outcome: Release,
}

/// How much of an attempt is given up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Whole,
    Delivery(Delivery),
}

impl Holders {
    pub(super) fn new(settled: IntCounterVec) -> Self {
        let (active, held, abandoned, oldest_first) = Default::default();
        Self { active, held, abandoned, oldest_first, settled }
    }

    /// False for an attempt that was seen or given up before, which must not allocate.
    pub(super) fn begin(&mut self, holder: Holder) -> bool {
        !self.abandoned.contains_key(&holder)
            && !self.held.contains_key(&holder)
            && self.active.insert(holder)
    }

    pub(super) fn end(&mut self, holder: Holder) {
        self.active.remove(&holder);
    }

    /// Whether the deliveries that `has` accepts are given up.
    pub(super) fn is_abandoned(&self, holder: Holder, has: impl FnOnce(Delivery) -> bool) -> bool {
        self.abandoned.get(&holder).is_some_and(|abandoned| match abandoned.extent {
            Extent::Whole => true,
            Extent::Delivery(delivery) => has(delivery),
        })
    }

    pub(super) fn has_left(&self, holder: Holder, receipt: &Receipt) -> bool {
        self.is_abandoned(holder, |delivery| receipt.delivery_of(holder) == Some(delivery))
    }

    pub(super) fn server_of(&self, holder: Holder) -> Option<&Key> {
        self.held.get(&holder)
    }

    pub(super) fn outcome(&self, holder: Holder) -> Release {
        self.abandoned.get(&holder).map_or(Release::NotFound, |abandoned| abandoned.outcome)
    }

    /// Returns the server that `holder` has, which is then due for a [`review`](Self::review).
    pub(super) fn abandon(&mut self, holder: Holder, extent: Extent) -> Option<Key> {
        let abandoned = self.abandoned.entry(holder).or_insert_with(|| {
            self.oldest_first.push_back(holder);
            Abandoned { extent, outcome: Release::NotFound }
        });
        if extent == Extent::Whole {
            abandoned.extent = extent;
        }
        if self.oldest_first.len() > MAX_ABANDONED {
            self.oldest_first.pop_front().and_then(|oldest| self.abandoned.remove(&oldest));
        }
        self.held.get(&holder).cloned()
    }

    pub(super) fn replace(&mut self, key: &Key, old: Option<&Stored>, new: Option<&Stored>) {
        let holders = |stored: Option<&Stored>| {
            HashSet::<_>::from_iter(stored.iter().flat_map(|s| s.receipt.holders()))
        };
        let (before, after) = (holders(old), holders(new));
        let before_and_now_allocated = old.filter(|_| new.is_some_and(Stored::is_allocated));
        for &holder in before.difference(&after) {
            if self.held.get(&holder) == Some(key) {
                self.held.remove(&holder);
            }
            if self.outcome(holder) == Release::Pending {
                let outcome = match before_and_now_allocated.map(|old| &old.receipt) {
                    Some(receipt) if receipt.undo(holder) == Undo::DropHolder => Release::HandedOn,
                    Some(receipt) if receipt.keeps_seat_of(holder) => Release::Kept,
                    _ => Release::Reclaimed,
                };
                self.set_outcome(key, holder, outcome);
            }
        }
        for &holder in after.difference(&before) {
            self.held.insert(holder, key.clone());
        }
    }

    /// Settles what it can, and returns the holders that take a write to give up.
    pub(super) fn review(&mut self, key: &Key, stored: &Stored) -> Vec<Holder> {
        let mut pending = Vec::new();
        for holder in stored.receipt.holders() {
            if !self.has_left(holder, &stored.receipt) || pending.contains(&holder) {
                continue;
            }
            let outcome = match stored.receipt.undo(holder) {
                _ if !stored.is_allocated() => Release::Reclaimed,
                Undo::Impossible => Release::Kept,
                Undo::ShutDown | Undo::DropHolder | Undo::GiveBack => Release::Pending,
            };
            pending.extend((outcome == Release::Pending).then_some(holder));
            self.set_outcome(key, holder, outcome);
        }
        pending
    }

    fn set_outcome(&mut self, server: &Key, holder: Holder, outcome: Release) {
        let Some(known) = self.abandoned.get_mut(&holder).filter(|known| !known.outcome.is_final()) else {
            return;
        };
        known.outcome = outcome;
        if outcome.is_final() {
            self.settled.with_label_values(&[outcome.as_str()]).inc();
            tracing::info!(%server, outcome = outcome.as_str(), "settled an allocation whose caller had left");
        }
    }
}
