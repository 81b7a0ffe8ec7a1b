//! What the allocator believes: the stored servers, with its own unfinished writes laid over them.
//!
//! A server that needs a write has a write queue, and one writer drives each write queue. The index shows such a
//! server as it will be once its claims are written, so it is a candidate for the very next request.

mod backlog;
mod choice;
mod passes;
mod rows;
mod set_aside;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

pub(super) use choice::{Choice, Search};
use jiff::Timestamp;
use muster_model::attempt::{Backup, Holder, Release, StoredKey};
use muster_model::capacity::Summary;
use muster_model::flow::{Share, Shares};
use muster_model::labels::Annotations;
pub(super) use rows::Row;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::admission::Admission;
use super::backups::Backups;
use super::batch::{Batch, Departures};
use super::claim::{Basis, Claim, ClaimOutcome};
use super::entry::Entry;
use super::fleets::Fleets;
use super::holders::{Extent, Holders};
use super::index::Index;
use super::keys::Keys;
use super::lag::{Finding, Lag};
use super::nodes::Nodes;
use super::refusals::Refusals;
use super::shards::ShardedMap;
use super::shared_servers::SharedServers;
use super::stored::{Stored, visible_annotations};
use super::unhealthy::Unhealthy;
use crate::store::{Key, Object, Revision};

pub(super) struct AllocationCache {
    /// Boxed, since up to half of a hash table is empty.
    records: ShardedMap<Key, Box<Record>>,
    /// The keys of the records, in order.
    names: BTreeSet<Key>,
    write_queues: HashMap<Key, WriteQueue>,
    index: Index,
    shared_servers: SharedServers,
    /// The census as last summed up, until it changes.
    summary: Option<Arc<Summary>>,
    pub(super) admission: Admission,
    shares: Shares,
    pub(super) holders: Holders,
    pub(super) keys: Keys,
    pub(super) fleets: Fleets,
    pub(super) backups: Backups,
    pub(super) refusals: Refusals,
    pub(super) lag: Lag,
    pub(super) unhealthy: Unhealthy,
    pub(super) nodes: Nodes,
    has_listed: bool,
    /// Counts the watch's listings.
    listing: u32,
    write_queues_opened: u64,
    effects: Effects,
}

struct Record {
    stored: Stored,
    /// The listing during or after which this was read.
    listing: u32,
    /// For the next write to drop from the receipt. It has a delivery of each, which bounds them.
    answered: Vec<Holder>,
}

struct WriteQueue {
    /// Orders write queues by when they opened.
    number: u64,
    opened: Instant,
    /// Of the caller whose claim opened it.
    share: Share,
    queue: VecDeque<Claim>,
    /// Of the claims that are queued or being written.
    keys: Vec<StoredKey>,
    /// Those of the record's revision, if it was read while the write queue was open.
    annotations: Option<Annotations>,
    /// Tells its writer that the next write reclaims, or serves a keyed retry.
    urgent: Arc<Notify>,
}

/// What the shell must do after a change.
#[derive(Default)]
pub(super) struct Effects {
    /// Each needs a writer.
    pub(super) new_write_queues: Vec<(Key, Arc<Notify>)>,
    pub(super) has_changed: bool,
}

impl AllocationCache {
    pub(super) fn new(holders: Holders) -> Self {
        Self {
            records: ShardedMap::default(),
            names: BTreeSet::new(),
            write_queues: HashMap::new(),
            index: Index::default(),
            shared_servers: SharedServers::default(),
            summary: None,
            admission: Admission::default(),
            shares: Shares::default(),
            holders,
            keys: Keys::default(),
            fleets: Fleets::default(),
            backups: Backups::default(),
            refusals: Refusals::default(),
            lag: Lag::default(),
            unhealthy: Unhealthy::default(),
            nodes: Nodes::default(),
            has_listed: false,
            listing: 0,
            write_queues_opened: 0,
            effects: Effects::default(),
        }
    }

    pub(super) fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub(super) fn summary(&mut self) -> Arc<Summary> {
        let is_refused = |namespace: &str, state| self.refusals.of_pool(namespace, state).is_some();
        self.summary.get_or_insert_with(|| Arc::new(self.index.census().summary_without(is_refused))).clone()
    }

    pub(super) fn start_listing(&mut self) {
        self.listing += 1;
        self.lag.start_listing();
    }

    pub(super) fn end_listing(&mut self) {
        self.has_listed = true;
        self.lag.end_listing();
    }

    /// Takes a server from the watch, unless one of our own writes has overtaken it.
    pub(super) fn observe(&mut self, object: &Object, mut stored: Stored) {
        let key = object.key();
        let known = self.records.get_key_value(&key);
        // A new listing is believed outright: revisions go backwards when etcd is restored.
        if known.is_some_and(|(_, it)| it.listing == self.listing && it.stored.revision >= stored.revision) {
            return;
        }
        // One copy of each name serves every table.
        let key = known.map_or(&key, |(key, _)| key).clone();
        stored.entry.node = self.nodes.shared_name(&stored.entry.node).clone();
        self.shared_servers.share(&mut stored.entry.server);
        stored.entry.node_state = self.nodes.state(&stored.entry.node);
        if stored.entry.has_ended() {
            self.refusals.remove_server(&key);
        }
        stored.entry.is_set_aside = self.refusals.of_server(&key).is_some();
        match self.write_queues.get_mut(&key) {
            Some(write_queue) => write_queue.annotations = Some(visible_annotations(object)),
            None => self.show(&key, Some(stored.entry.clone())),
        }
        self.record(&key, Some(stored));
        self.review(&key);
    }

    /// Takes the answer to a write or read, unless the watch has seen the server deleted since. It shows that
    /// revision `replaced` is not the current one, be that older or newer.
    pub(super) fn correct(&mut self, object: &Object, stored: Stored, replaced: Revision) {
        let Some(known) = self.records.get_mut(&object.key()).map(|it| &mut it.stored) else { return };
        if known.revision == replaced {
            known.revision = Revision::default();
        }
        if known.revision < stored.revision {
            self.observe(object, stored);
        }
    }

    /// A write for revision `seen` found no such server. Any other record is the watch's later word.
    pub(super) fn found_deleted(&mut self, key: &Key, seen: Revision, now: Instant) {
        if self.revision(key) == Some(seen) {
            self.forget(key);
            self.lag.found(Finding::Deleted(key.clone()), now);
        }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.refusals.remove_server(key);
        self.record(key, None);
        self.show(key, None);
    }

    pub(super) fn revision(&self, key: &Key) -> Option<Revision> {
        self.records.get(key).map(|record| record.stored.revision)
    }

    pub(super) fn queued(&self, key: &Key) -> usize {
        self.write_queues.get(key).map_or(0, |write_queue| write_queue.queue.len())
    }

    /// Puts the claims of a write that did not land back at the front.
    pub(super) fn requeue(&mut self, key: &Key, claims: Vec<Claim>) {
        let write_queue = self.write_queue(key);
        claims.into_iter().rev().for_each(|claim| write_queue.queue.push_front(claim));
    }

    /// Gives up an attempt, whether or not it has allocated yet.
    pub(super) fn abandon(&mut self, holder: Holder, extent: Extent) -> Release {
        if let Some(key) = self.holders.abandon(holder, extent) {
            self.review(&key);
        }
        self.holders.outcome(holder)
    }

    /// Nobody can give `holder` up any more. That is worth no write of its own.
    pub(super) fn answered(&mut self, holder: Holder) {
        let record = self.holders.server_of(holder).and_then(|key| self.records.get_mut(key));
        // Most servers are given out once, and written no more.
        if let Some(record) = record.filter(|it| it.stored.receipt.holders().any(|other| other != holder)) {
            record.answered.push(holder);
        }
    }

    /// The write queue's next write. `None` closes the write queue, and its writer must stop.
    pub(super) fn next_batch(&mut self, key: &Key, now: (Instant, Timestamp)) -> Option<Batch> {
        let mut write_queue = self.write_queues.remove(key)?;
        let write_time = self.write_time(&key.namespace, write_queue.share, now.0);
        write_queue.keys.drain(..).for_each(|claimed| self.keys.unclaim(claimed, key));
        write_queue.queue.retain(|Claim { request, .. }| {
            !self.holders.is_abandoned(request.holder, |it| it == request.delivery)
        });
        let Some(Record { stored, answered, .. }) = self.records.get(key).map(Box::as_ref) else {
            write_queue.queue.into_iter().for_each(|claim| claim.settle(ClaimOutcome::Gone));
            return None;
        };
        let (entry, abandoned) = (stored.entry.clone(), self.holders.review(key, stored));
        let Some(batch) = Batch::plan(
            stored,
            write_queue.annotations.as_ref(),
            &mut write_queue.queue,
            Departures { abandoned: &abandoned, answered },
            write_time,
            now,
        ) else {
            self.show(key, Some(entry));
            return None;
        };
        let mut server = batch.server.clone();
        write_queue.queue.iter().for_each(|claim| claim.project(&mut server));
        self.show(key, Some(Entry { server: Arc::new(server), ..entry }));
        write_queue.keys.extend(
            batch.claims().chain(&write_queue.queue).filter_map(|claim| Some(claim.request.key?.key)),
        );
        write_queue.keys.iter().for_each(|claimed| self.keys.claim(*claimed, key));
        self.write_queues.insert(key.clone(), write_queue);
        Some(batch)
    }

    /// Whether the write queue has more to write. If not it is closed, without waiting for a write slot.
    pub(super) fn stays_open(&mut self, key: &Key, now: (Instant, Timestamp)) -> bool {
        let reclaims = self.has_abandoned_holder(key);
        let Some(write_queue) = self.write_queues.get(key) else { return false };
        if reclaims || write_queue.queue.iter().any(|claim| claim.basis == Basis::Key) {
            write_queue.urgent.notify_one();
        }
        reclaims || !write_queue.queue.is_empty() || self.next_batch(key, now).is_some()
    }

    fn write_queue(&mut self, key: &Key) -> &mut WriteQueue {
        self.write_queues.entry(key.clone()).or_insert_with(|| {
            self.write_queues_opened += 1;
            let write_queue = WriteQueue {
                number: self.write_queues_opened,
                opened: Instant::now(),
                share: Share::WHOLE,
                queue: VecDeque::new(),
                keys: Vec::new(),
                annotations: None,
                urgent: Arc::default(),
            };
            self.effects.new_write_queues.push((key.clone(), write_queue.urgent.clone()));
            write_queue
        })
    }

    /// Opens a write queue if the server has a holder that was given up.
    fn review(&mut self, key: &Key) {
        if self.has_abandoned_holder(key) {
            self.write_queue(key).urgent.notify_one();
        }
    }

    fn has_abandoned_holder(&mut self, key: &Key) -> bool {
        self.records.get(key).is_some_and(|record| !self.holders.review(key, &record.stored).is_empty())
    }

    fn record(&mut self, key: &Key, new: Option<Stored>) {
        let (old, answered) = self.records.remove(key).map(|it| (it.stored, it.answered)).unzip();
        match (&old, &new) {
            (None, Some(_)) => drop(self.names.insert(key.clone())),
            (Some(_), None) => drop(self.names.remove(key)),
            _ => {}
        }
        self.holders.replace(key, old.as_ref(), new.as_ref());
        self.keys.replace(key, old.as_ref(), new.as_ref());
        self.fleets.replace(old.as_ref(), new.as_ref());
        // The first listing does not tell how long ago a server failed.
        if let Some(new) = new.as_ref().filter(|_| self.has_listed) {
            self.unhealthy.replace(&key.namespace, old.as_ref(), new);
        }
        let [from, to] = [&old, &new].map(|stored| stored.as_ref().map(|it| &it.entry.node));
        self.nodes.move_server(key, from, to);
        let [known, replaced] =
            [&old, &new].map(|it| it.as_ref().map_or(&[][..], |it| it.receipt.replaced()));
        for release in replaced.iter().filter(|release| !known.contains(release)) {
            self.backups.apply(Backup::Keep(*release), Instant::now());
        }
        self.effects.has_changed = true;
        if let Some(stored) = new {
            let mut answered = answered.unwrap_or_default();
            answered.retain(|holder| stored.receipt.delivery_of(*holder).is_some());
            self.records.insert(key.clone(), Box::new(Record { stored, listing: self.listing, answered }));
        }
    }

    /// Changes what requests and gateways see of a server.
    fn show(&mut self, key: &Key, new: Option<Entry>) {
        if self.index.set(key, new) {
            self.outdate_summary();
        }
    }

    fn outdate_summary(&mut self) {
        (self.summary, self.effects.has_changed) = (None, true);
    }
}
