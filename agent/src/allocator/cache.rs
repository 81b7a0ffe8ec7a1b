//! What the allocator believes: the stored servers, with its own unfinished writes laid over them.
//!
//! A server that needs a write has a write queue, and one writer drives each write queue. The index shows such a
//! server as it will be once its claims are written, so it is a candidate for the very next request.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use muster_model::attempt::{Backup, Holder, Release, StoredKey};
use muster_model::capacity::{Availability, Census, Summary};
use muster_model::labels::Annotations;
use muster_model::resources::State;
use muster_proto::allocation::AdmissionControl;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::backups::Backups;
use super::batch::Batch;
use super::claim::{Basis, Claim, ClaimOutcome, Request};
use super::entry::Entry;
use super::fleets::Fleets;
use super::holders::{Extent, Holders};
use super::index::Index;
use super::keys::Keys;
use super::nodes::Nodes;
use super::stored::{Stored, visible_annotations};
use crate::store::{Key, Object, Revision, WatchEvent};

pub(super) struct AllocationCache {
    records: HashMap<Key, Record>,
    write_queues: HashMap<Key, WriteQueue>,
    index: Index,
    census: Census,
    /// The census as last summed up, until it changes.
    summary: Option<Arc<Summary>>,
    pub(super) admission: AdmissionControl,
    pub(super) holders: Holders,
    pub(super) keys: Keys,
    pub(super) fleets: Fleets,
    pub(super) backups: Backups,
    nodes: Nodes,
    /// Counts the watch's listings.
    listing: u32,
    write_queues_opened: u64,
    effects: Effects,
}

struct Record {
    stored: Stored,
    /// The listing during or after which this was read.
    listing: u32,
}

#[derive(Default)]
struct WriteQueue {
    /// Orders write queues by when they opened.
    number: u64,
    queue: VecDeque<Claim>,
    /// Of the claims that are queued or being written.
    keys: Vec<StoredKey>,
    /// Those of the record's revision, if it was read while the write queue was open.
    annotations: Option<Annotations>,
}

/// What the shell must do after a change.
#[derive(Default)]
pub(super) struct Effects {
    /// Each needs a writer.
    pub(super) new_write_queues: Vec<Key>,
    pub(super) has_changed: bool,
}

impl AllocationCache {
    pub(super) fn new(holders: Holders) -> Self {
        Self {
            records: HashMap::new(),
            write_queues: HashMap::new(),
            index: Index::default(),
            census: Census::default(),
            summary: None,
            admission: AdmissionControl::default(),
            holders,
            keys: Keys::default(),
            fleets: Fleets::default(),
            backups: Backups::default(),
            nodes: Nodes::default(),
            listing: 0,
            write_queues_opened: 0,
            effects: Effects::default(),
        }
    }

    pub(super) fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    pub(super) fn summary(&mut self) -> Arc<Summary> {
        self.summary.get_or_insert_with(|| Arc::new(self.census.summary())).clone()
    }

    pub(super) fn start_listing(&mut self) {
        self.listing += 1;
    }

    pub(super) fn end_listing(&mut self) {
        let stale = self.records.iter().filter(|(_, record)| record.listing != self.listing);
        let mut gone: Vec<_> = stale.map(|(key, _)| key.clone()).collect();
        gone.sort();
        gone.iter().for_each(|key| self.forget(key));
    }

    pub(super) fn observe_node(&mut self, change: &WatchEvent) {
        for (key, node_state) in self.nodes.apply(change) {
            self.records.entry(key.clone()).and_modify(|record| record.stored.entry.node_state = node_state);
            self.show(&key, self.index.get(&key).map(|entry| Entry { node_state, ..entry.clone() }));
        }
    }

    /// Takes a server from the watch, unless one of our own writes has overtaken it.
    pub(super) fn observe(&mut self, object: &Object, mut stored: Stored) {
        let key = object.key();
        stored.entry.node_state = self.nodes.state(&stored.entry.node);
        // A new listing is believed outright: revisions go backwards when etcd is restored.
        let is_newer =
            |record: &Record| record.listing == self.listing && record.stored.revision >= stored.revision;
        if self.records.get(&key).is_some_and(is_newer) {
            return;
        }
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
        let Some(Record { stored: known, .. }) = self.records.get_mut(&object.key()) else { return };
        if known.revision == replaced {
            known.revision = Revision::default();
        }
        if known.revision < stored.revision {
            self.observe(object, stored);
        }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.record(key, None);
        self.show(key, None);
    }

    pub(super) fn revision(&self, key: &Key) -> Option<Revision> {
        self.records.get(key).map(|record| record.stored.revision)
    }

    /// Chooses a server and queues a claim on it. `None` if no server can serve the request.
    pub(super) fn claim(
        &mut self,
        request: &Request,
        avoid: &[Key],
        (now, chance): (Timestamp, u64),
        outcome: oneshot::Sender<ClaimOutcome>,
    ) -> Option<(Key, Basis)> {
        let (key, basis) = match request.key.and_then(|record| self.server_of(record.key, now)) {
            // Any other server would be the key's second.
            Some(server) if avoid.contains(&server) => return None,
            Some(server) => (server, Basis::Key),
            None if request.replay_only => return None,
            None => match self.index.pick(&request.body, avoid, chance) {
                Some((server, selector)) => (server, Basis::Free(selector)),
                None => self.contested(request, avoid)?,
            },
        };
        let claim = Claim { request: request.clone(), basis, alone: false, outcome };
        // A join that spilled would start a match elsewhere, though this one has room.
        let is_join = self.index.get(&key).is_some_and(|it| it.server.state == State::Allocated);
        let max_queue = request.max_queue.filter(|_| !is_join);
        // A key's retry would take a second server elsewhere, and a claim on a queued server shares a write.
        if basis != Basis::Key
            && !self.write_queues.contains_key(&key)
            && let Err(wait) =
                self.admission.admit(self.write_queues.len(), Instant::now(), request.deadline, max_queue)
        {
            claim.settle(ClaimOutcome::Busy(wait));
            return Some((key, basis));
        }
        if let Some(mut entry) = self.index.get(&key).cloned() {
            claim.project(Arc::make_mut(&mut entry.server));
            self.show(&key, Some(entry));
        }
        if let Some(record) = request.key.filter(|_| basis != Basis::Key) {
            self.keys.claim(record.key, &key);
            self.keys.announce(&record);
            self.write_queue(&key).keys.push(record.key);
        }
        self.write_queue(&key).queue.push_back(claim);
        Some((key, basis))
    }

    /// A write that commits late can give a key a twin, which is on its way to being reclaimed.
    fn server_of(&self, key: StoredKey, now: Timestamp) -> Option<Key> {
        let is_doomed = |server: &&Key| {
            let receipt = self.records.get(server).map(|record| &record.stored.receipt);
            receipt
                .is_some_and(|receipt| receipt.holders().all(|holder| self.holders.has_left(holder, receipt)))
        };
        self.keys.servers_of(key, now).min_by_key(is_doomed).cloned()
    }

    /// "Full" is only true once the writes that fill the cluster have landed, so wait for the last of them.
    fn contested(&self, request: &Request, avoid: &[Key]) -> Option<(Key, Basis)> {
        let write_queues = self
            .write_queues
            .iter()
            .filter(|(key, _)| *key.namespace == request.body.namespace && !avoid.contains(key));
        let matches = write_queues.filter_map(|(key, write_queue)| {
            let entry = Some(&self.records.get(key)?.stored.entry).filter(|entry| entry.is_candidate())?;
            Some((
                write_queue.number,
                key,
                request.body.selectors.iter().position(|s| s.matches(&entry.server))?,
            ))
        });
        matches.max().map(|(_, key, selector)| (key.clone(), Basis::Contested(selector)))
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

    /// The write queue's next write. `None` closes the write queue, and its writer must stop.
    pub(super) fn next_batch(&mut self, key: &Key, now: (Instant, Timestamp)) -> Option<Batch> {
        let mut write_queue = self.write_queues.remove(key)?;
        let write_time = self.admission.write_time(self.write_queues.len(), now.0);
        write_queue.keys.drain(..).for_each(|claimed| self.keys.unclaim(claimed, key));
        write_queue.queue.retain(|Claim { request, .. }| {
            !self.holders.is_abandoned(request.holder, |it| it == request.delivery)
        });
        let Some(Record { stored, .. }) = self.records.get(key) else {
            write_queue.queue.into_iter().for_each(|claim| claim.settle(ClaimOutcome::Lost));
            return None;
        };
        let (entry, abandoned) = (stored.entry.clone(), self.holders.review(key, stored));
        let Some(batch) = Batch::plan(
            stored,
            write_queue.annotations.as_ref(),
            &mut write_queue.queue,
            &abandoned,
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

    fn write_queue(&mut self, key: &Key) -> &mut WriteQueue {
        self.write_queues.entry(key.clone()).or_insert_with(|| {
            self.effects.new_write_queues.push(key.clone());
            self.write_queues_opened += 1;
            WriteQueue { number: self.write_queues_opened, ..WriteQueue::default() }
        })
    }

    /// Opens a write queue if the server has a holder that was given up.
    fn review(&mut self, key: &Key) {
        if self.records.get(key).is_some_and(|record| !self.holders.review(key, &record.stored).is_empty()) {
            self.write_queue(key);
        }
    }

    fn record(&mut self, key: &Key, new: Option<Stored>) {
        let old = self.records.remove(key).map(|record| record.stored);
        self.holders.replace(key, old.as_ref(), new.as_ref());
        self.keys.replace(key, old.as_ref(), new.as_ref());
        self.fleets.replace(old.as_ref(), new.as_ref());
        let [from, to] = [&old, &new].map(|stored| stored.as_ref().map(|it| &it.entry.node));
        self.nodes.move_server(key, from, to);
        let [known, replaced] =
            [&old, &new].map(|it| it.as_ref().map_or(&[][..], |it| it.receipt.replaced()));
        for release in replaced.iter().filter(|release| !known.contains(release)) {
            self.backups.apply(Backup::Keep(*release), Instant::now());
        }
        self.effects.has_changed = true;
        self.records.extend(new.map(|stored| (key.clone(), Record { stored, listing: self.listing })));
    }

    /// Changes what requests and gateways see of a server.
    fn show(&mut self, key: &Key, new: Option<Entry>) {
        let old = self.index.get(key);
        if old == new.as_ref() {
            return;
        }
        let availability = |entry: &Entry| {
            if entry.is_candidate() { Availability::Available } else { Availability::Unavailable }
        };
        old.inspect(|entry| self.census.remove(&key.namespace, &entry.server, availability(entry)));
        new.as_ref().inspect(|entry| self.census.add(&key.namespace, &entry.server, availability(entry)));
        (self.summary, self.effects.has_changed) = (None, true);
        self.index.set(key, new);
    }
}
