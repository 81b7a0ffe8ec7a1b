//! Chooses a request's server and queues a claim on it, or finds why there is none.

use std::sync::Arc;

use jiff::Timestamp;
use muster_model::attempt::StoredKey;
use muster_model::request::{AllocationRequest, WantedState};
use muster_model::resources::State;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::AllocationCache;
use crate::allocator::budget::{Budget, Unfinished, VISIT};
use crate::allocator::claim::{Basis, Claim, ClaimOutcome, Request};
use crate::allocator::index::{Progress, Wanted};
use crate::allocator::refusals::Words;
use crate::store::Key;

pub(in crate::allocator) enum Choice {
    Claimed(Key, Basis, oneshot::Receiver<ClaimOutcome>),
    /// What could serve the request is set aside.
    Refused(Words),
    Nothing,
}

/// How far a choice has got.
#[derive(Default)]
pub(in crate::allocator) struct Search {
    pub(in crate::allocator) index: Progress,
    /// The write queues that are left to look at, oldest first, of those up to number `queues_listed`.
    queues: Vec<(u64, Key)>,
    queues_listed: u64,
    set_aside_after: Option<Key>,
}

impl Search {
    pub(in crate::allocator) fn resumable() -> Self {
        Self { index: Progress::resumable(), ..Self::default() }
    }
}

impl AllocationCache {
    /// Does one slice of the search.
    pub(in crate::allocator) fn choose(
        &mut self,
        request: &Request,
        avoid: &[Key],
        (now, chance): (Timestamp, u64),
        search: &mut Search,
        budget: &mut Budget,
    ) -> Result<Choice, Unfinished> {
        match request.key.and_then(|record| self.server_of(record.key, now)) {
            // Any other server would be the key's second.
            Some(server) if avoid.contains(&server) => return Ok(Choice::Nothing),
            Some(server) => return Ok(self.claim(request, server, Basis::Key)),
            None if request.replay_only => return Ok(Choice::Nothing),
            None => {}
        }
        let body = &*request.body;
        let states = [WantedState::Ready, WantedState::Allocated].into_iter();
        let skipped =
            Vec::from_iter(states.filter(|it| self.refusals.of_pool(&body.namespace, *it).is_some()));
        let wanted = Wanted { request: body, avoid, skipped: &skipped, chance };
        if let Some((server, selector)) = self.index.pick(wanted, &mut search.index, budget)? {
            return Ok(self.claim(request, server, Basis::Free(selector)));
        }
        let refused_state = body.selectors.iter().map(|it| it.state).find(|state| skipped.contains(state));
        if let Some(words) = refused_state.and_then(|state| self.refusals.of_pool(&body.namespace, state)) {
            return Ok(Choice::Refused(words.clone()));
        }
        if let Some((server, selector)) = self.contested(body, avoid, search, budget)? {
            return Ok(self.claim(request, server, Basis::Contested(selector)));
        }
        Ok(self.set_aside_match(body, search, budget)?.map_or(Choice::Nothing, Choice::Refused))
    }

    pub(in crate::allocator) fn end_search(&mut self, search: &mut Search) {
        self.index.drop_scan(&mut search.index);
    }

    /// About how many servers the request's search may look at.
    pub(in crate::allocator) fn reach(&self, request: &AllocationRequest) -> usize {
        self.index.reach(request)
    }

    fn claim(&mut self, request: &Request, key: Key, basis: Basis) -> Choice {
        let (outcome, receiver) = oneshot::channel();
        let claim = Claim { request: request.clone(), basis, alone: false, outcome };
        // A join that spilled would start a match elsewhere, though this one has room.
        let is_join = self.index.get(&key).is_some_and(|it| it.server.state == State::Allocated);
        let max_queue = request.max_queue.filter(|_| !is_join);
        // A key's retry would take a second server elsewhere, and a claim on a queued server shares a write.
        if basis != Basis::Key && !self.write_queues.contains_key(&key) {
            let share = self.shares.of(request.flow, Instant::now().into_std());
            if let Err(wait) = self.admit(&key.namespace, request.deadline, max_queue, share) {
                claim.settle(ClaimOutcome::Busy(wait));
                return Choice::Claimed(key, basis, receiver);
            }
            self.shares.note(request.flow, Instant::now().into_std());
            self.write_queue(&key).share = share;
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
        let write_queue = self.write_queue(&key);
        write_queue.queue.push_back(claim);
        if basis == Basis::Key || write_queue.share.is_light() {
            write_queue.urgent.notify_one();
        }
        Choice::Claimed(key, basis, receiver)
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
    fn contested(
        &self,
        request: &AllocationRequest,
        avoid: &[Key],
        search: &mut Search,
        budget: &mut Budget,
    ) -> Result<Option<(Key, usize)>, Unfinished> {
        if search.queues_listed < self.write_queues_opened {
            let new = self.write_queues.iter().filter(|(key, queue)| {
                queue.number > search.queues_listed && *key.namespace == request.namespace
            });
            search.queues.extend(new.map(|(key, queue)| (queue.number, key.clone())));
            search.queues.sort_unstable_by_key(|(number, _)| *number);
            search.queues_listed = self.write_queues_opened;
        }
        let weight = request.weight();
        while let Some((_, key)) = search.queues.pop() {
            let record = self.records.get(&key).filter(|_| self.write_queues.contains_key(&key));
            let entry =
                record.map(|it| &it.stored.entry).filter(|it| it.is_candidate() && !avoid.contains(&key));
            if let Some(selector) = entry.and_then(|entry| request.first_match(&entry.server)) {
                return Ok(Some((key, selector)));
            }
            budget.spend(VISIT + entry.map_or(0, |_| weight));
            budget.check()?;
        }
        Ok(None)
    }

    fn set_aside_match(
        &self,
        request: &AllocationRequest,
        search: &mut Search,
        budget: &mut Budget,
    ) -> Result<Option<Words>, Unfinished> {
        let weight = request.weight();
        for (key, words) in self.refusals.servers_after(&request.namespace, search.set_aside_after.clone()) {
            let server = self.records.get(key).map(|record| &record.stored.entry.server);
            if server.is_some_and(|server| request.first_match(server).is_some()) {
                return Ok(Some(words.clone()));
            }
            search.set_aside_after = Some(key.clone());
            budget.spend(VISIT + weight);
            budget.check()?;
        }
        Ok(None)
    }
}
