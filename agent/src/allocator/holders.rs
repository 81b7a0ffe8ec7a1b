//! Which attempts hold servers, and which have been given up.
//!
//! Giving up is remembered, so it also catches an attempt that arrives or commits later, by way of
//! whichever replica. Only an attempt's maker may give it up: a replica that merely saw its caller leave cannot
//! know whether a proxy repeated the attempt, and passed the answer on.

use std::collections::{HashMap, HashSet, VecDeque};

use muster_model::attempt::{Holder, Release};
use muster_model::receipt::Undo;
use prometheus::IntCounterVec;

use super::stored::Stored;
use crate::store::Key;

const MAX_ABANDONED: usize = 100_000;

pub(super) struct Holders {
    /// Attempts that this replica is serving.
    active: HashSet<Holder>,
    held: HashMap<Holder, Key>,
    abandoned: HashMap<Holder, Release>,
    oldest_first: VecDeque<Holder>,
    settled: IntCounterVec,
}

impl Holders {
    pub(super) fn new(settled: IntCounterVec) -> Self {
        let (active, held, abandoned, oldest_first) = Default::default();
        Self { active, held, abandoned, oldest_first, settled }
    }

    /// False for an attempt that was seen or given up before, which must not allocate.
    pub(super) fn begin(&mut self, holder: Holder) -> bool {
        !self.is_abandoned(holder) && !self.held.contains_key(&holder) && self.active.insert(holder)
    }

    pub(super) fn end(&mut self, holder: Holder) {
        self.active.remove(&holder);
    }

    pub(super) fn is_abandoned(&self, holder: Holder) -> bool {
        self.abandoned.contains_key(&holder)
    }

    pub(super) fn outcome(&self, holder: Holder) -> Release {
        self.abandoned.get(&holder).copied().unwrap_or(Release::NotFound)
    }

    /// Returns the server that `holder` has, which is then due for a [`review`](Self::review).
    pub(super) fn abandon(&mut self, holder: Holder) -> Option<Key> {
        if !self.is_abandoned(holder) {
            self.abandoned.insert(holder, Release::NotFound);
            self.oldest_first.push_back(holder);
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
        let departed =
            if new.is_some_and(Stored::is_allocated) { Release::HandedOn } else { Release::Reclaimed };
        for &holder in before.difference(&after) {
            self.held.remove(&holder);
            if self.outcome(holder) == Release::Pending {
                self.set_outcome(key, holder, departed);
            }
        }
        self.held.extend(after.difference(&before).map(|holder| (*holder, key.clone())));
    }

    /// Settles what it can, and returns the holders that take a write to give up.
    pub(super) fn review(&mut self, key: &Key, stored: &Stored) -> Vec<Holder> {
        let mut pending = Vec::new();
        for holder in stored.receipt.holders() {
            if !self.is_abandoned(holder) {
                continue;
            }
            let outcome = match stored.receipt.undo(holder, stored.stamp.as_deref()) {
                _ if !stored.is_allocated() => Release::Reclaimed,
                Undo::Impossible => Release::Kept,
                Undo::ShutDown | Undo::DropHolder => Release::Pending,
            };
            pending.extend((outcome == Release::Pending).then_some(holder));
            self.set_outcome(key, holder, outcome);
        }
        pending
    }

    fn set_outcome(&mut self, server: &Key, holder: Holder, outcome: Release) {
        let Some(known) = self.abandoned.get_mut(&holder).filter(|known| !known.is_final()) else {
            return;
        };
        *known = outcome;
        if outcome.is_final() {
            self.settled.with_label_values(&[outcome.as_str()]).inc();
            tracing::info!(%server, outcome = outcome.as_str(), "settled an allocation whose caller had left");
        }
    }
}
