//! What the allocator believes: the stored servers, with its own unfinished writes laid over them.
//!
//! A server with claims on it has a lane, and one writer drives each lane. The index shows such a
//! server as it will be once its claims are written, so it is a candidate for the very next request.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use muster_model::labels::Annotations;
use muster_model::request::AllocationRequest;
use tokio::time::Instant;

use super::batch::Batch;
use super::claim::{Claim, Verdict};
use super::index::{Entry, Index};
use super::stored::{Stored, visible_annotations};
use crate::store::{Key, Object, Revision};

#[derive(Default)]
pub(super) struct Ledger {
    records: HashMap<Key, Record>,
    lanes: HashMap<Key, Lane>,
    index: Index,
    /// Counts the watch's listings.
    listing: u32,
    claims: u64,
}

struct Record {
    stored: Stored,
    /// The listing during or after which this was read.
    listing: u32,
}

#[derive(Default)]
struct Lane {
    /// Orders lanes by when they opened.
    number: u64,
    queue: VecDeque<Claim>,
    /// Those of the record's revision, if it was read while the lane was open.
    annotations: Option<Annotations>,
}

/// Whether the caller must start a writer for the server.
#[must_use]
#[derive(PartialEq, Eq)]
pub(super) enum Queued {
    InNewLane,
    BehindOthers,
}

impl Ledger {
    pub(super) fn start_listing(&mut self) {
        self.listing += 1;
    }

    pub(super) fn end_listing(&mut self) {
        let stale = self.records.iter().filter(|(_, record)| record.listing != self.listing);
        let mut gone: Vec<_> = stale.map(|(key, _)| key.clone()).collect();
        gone.sort();
        gone.iter().for_each(|key| self.forget(key));
    }

    /// Takes a server from the watch, unless one of our own writes has overtaken it.
    pub(super) fn observe(&mut self, object: &Object, stored: Stored) {
        let key = object.key();
        // A new listing is believed outright: revisions go backwards when etcd is restored.
        let is_newer =
            |record: &Record| record.listing == self.listing && record.stored.revision >= stored.revision;
        if self.records.get(&key).is_some_and(is_newer) {
            return;
        }
        match self.lanes.get_mut(&key) {
            Some(lane) => lane.annotations = Some(visible_annotations(object)),
            None => self.index.set(&key, Some(stored.entry.clone())),
        }
        self.records.insert(key, Record { stored, listing: self.listing });
    }

    /// Takes a server from a write or read, unless the watch has seen it deleted since.
    pub(super) fn refresh(&mut self, object: &Object, stored: Stored) {
        if self.revision(&object.key()).is_some_and(|known| known < stored.revision) {
            self.observe(object, stored);
        }
    }

    /// Takes a server that was read because revision `rejected` is not the current one, be it older or newer.
    pub(super) fn correct(&mut self, object: &Object, stored: Stored, rejected: Revision) {
        if let Some(record) = self.records.get_mut(&object.key()).filter(|r| r.stored.revision == rejected) {
            record.stored.revision = Revision::default();
        }
        self.refresh(object, stored);
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.records.remove(key);
        self.index.set(key, None);
    }

    pub(super) fn revision(&self, key: &Key) -> Option<Revision> {
        self.records.get(key).map(|record| record.stored.revision)
    }

    pub(super) fn pick(
        &mut self,
        request: &AllocationRequest,
        avoid: &[Key],
        chance: u64,
    ) -> Option<(Key, usize)> {
        self.index.pick(request, avoid, chance)
    }

    /// A server that matches unless the claims on it are written. The latest is the last to be settled.
    pub(super) fn contested(&self, request: &AllocationRequest, avoid: &[Key]) -> Option<(Key, usize)> {
        let lanes =
            self.lanes.iter().filter(|(key, _)| *key.namespace == request.namespace && !avoid.contains(key));
        let matches = lanes.filter_map(|(key, lane)| {
            let entry = Some(&self.records.get(key)?.stored.entry).filter(|entry| !entry.withdrawn)?;
            Some((lane.number, key, request.selectors.iter().position(|s| s.matches(&entry.server))?))
        });
        matches.max().map(|(_, key, selector)| (key.clone(), selector))
    }

    pub(super) fn enqueue(&mut self, key: &Key, claim: Claim) -> Queued {
        if let Some(mut entry) = self.index.get(key).cloned() {
            claim.project(Arc::make_mut(&mut entry.server));
            self.index.set(key, Some(entry));
        }
        let queued = if self.lanes.contains_key(key) { Queued::BehindOthers } else { Queued::InNewLane };
        self.claims += 1;
        let open = || Lane { number: self.claims, ..Lane::default() };
        self.lanes.entry(key.clone()).or_insert_with(open).queue.push_back(claim);
        queued
    }

    /// Puts the claims of a write that did not land back at the front.
    pub(super) fn requeue(&mut self, key: &Key, claims: Vec<Claim>) {
        let lane = self.lanes.entry(key.clone()).or_default();
        claims.into_iter().rev().for_each(|claim| lane.queue.push_front(claim));
    }

    /// The lane's next write. `None` closes the lane, and its writer must stop.
    pub(super) fn next_batch(&mut self, key: &Key, now: (Instant, Timestamp)) -> Option<Batch> {
        let mut lane = self.lanes.remove(key)?;
        let Some(Record { stored, .. }) = self.records.get(key) else {
            lane.queue.into_iter().for_each(|claim| claim.settle(Verdict::Lost));
            return None;
        };
        let Some(batch) = Batch::plan(stored, lane.annotations.as_ref(), &mut lane.queue, now) else {
            self.index.set(key, Some(stored.entry.clone()));
            return None;
        };
        let mut server = batch.server.clone();
        for claim in &lane.queue {
            claim.project(&mut server);
        }
        self.index.set(key, Some(Entry { server: Arc::new(server), ..stored.entry.clone() }));
        self.lanes.insert(key.clone(), lane);
        Some(batch)
    }
}
