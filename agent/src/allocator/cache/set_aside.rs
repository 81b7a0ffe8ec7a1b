//! Keeps servers that cannot be written out of the index and the summary.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::labels::FLEET_LABEL;
use muster_model::request::{AllocationRequest, Effort, WantedState};
use tokio::time::Instant;

use super::AllocationCache;
use crate::allocator::entry::Entry;
use crate::allocator::refusals::{Pool, Words};
use crate::store::Key;

const MAX_TRIAL_SERVERS: usize = 64;

impl AllocationCache {
    /// Returns its pool, unless it is no longer in one.
    pub(in crate::allocator) fn set_aside(&mut self, key: &Key, words: Words, now: Instant) -> Option<Pool> {
        let entry = Some(&self.records.get(key)?.stored.entry).filter(|entry| !entry.has_ended())?;
        let state = WantedState::of(entry.server.state)?;
        self.refusals.add_server(key, state, words, now);
        self.mark(key);
        Some(Pool { namespace: key.namespace.clone(), state })
    }

    pub(in crate::allocator) fn restore(&mut self, key: &Key) {
        self.refusals.remove_server(key);
        self.mark(key);
    }

    pub(in crate::allocator) fn set_pool_aside(&mut self, pool: Pool, words: Words, now: Instant) {
        self.refusals.add_pool(pool, words, now);
        self.outdate_summary();
    }

    pub(in crate::allocator) fn restore_pool(&mut self, pool: &Pool) {
        self.refusals.remove_pool(pool);
        self.outdate_summary();
    }

    pub(in crate::allocator) fn sample(&self, pool: &Pool, chance: u64) -> Vec<Key> {
        self.index.sample(&pool.namespace, pool.state, chance)
    }

    /// One of each fleet in a sample, so that a new and small fleet is not lost among an old one's servers.
    pub(in crate::allocator) fn sample_by_fleet(&self, pool: &Pool, chance: u64) -> Vec<Key> {
        let fleet_of = |key: &Key| self.index.get(key)?.server.labels.get(FLEET_LABEL).cloned();
        let by_fleet =
            BTreeMap::from_iter(self.sample(pool, chance).into_iter().map(|it| (fleet_of(&it), it)));
        by_fleet.into_values().collect()
    }

    /// A server that the request would take, were it not set aside. `None` also if there was a trial just now.
    pub(in crate::allocator) fn take_trial(
        &mut self,
        request: &AllocationRequest,
        chance: u64,
    ) -> Option<(Key, Pool)> {
        if request.effort() == Effort::Heavy || !self.refusals.take_trial(Instant::now()) {
            return None;
        }
        let namespace: Arc<str> = request.namespace.as_str().into();
        let pool = |state| Pool { namespace: namespace.clone(), state };
        let pools = [WantedState::Ready, WantedState::Allocated].map(pool);
        let alone =
            self.refusals.servers_after(&namespace, None).take(MAX_TRIAL_SERVERS).map(|(key, _)| key.clone());
        pools.iter().flat_map(|it| self.sample(it, chance)).chain(alone).find_map(|key| {
            let server = &self.records.get(&key)?.stored.entry.server;
            Some((key, pool(request.selectors[request.first_match(server)?].state)))
        })
    }

    /// Those that have servers, and are not set aside.
    pub(in crate::allocator) fn offered_pools(&self) -> impl Iterator<Item = Pool> {
        let pools = self.index.census().namespaces_and_states();
        let offered = pools.filter(|(namespace, state)| self.refusals.of_pool(namespace, *state).is_none());
        offered.map(|(namespace, state)| Pool { namespace: namespace.into(), state })
    }

    /// The API server's words, if all that could be allocated is set aside.
    pub(in crate::allocator) fn refusal_of_all(&self) -> Option<Words> {
        self.refusals.words().filter(|_| self.offered_pools().next().is_none()).cloned()
    }

    fn mark(&mut self, key: &Key) {
        let is_set_aside = self.refusals.of_server(key).is_some();
        self.records.entry(key.clone()).and_modify(|record| record.stored.entry.is_set_aside = is_set_aside);
        self.show(key, self.index.get(key).map(|entry| Entry { is_set_aside, ..entry.clone() }));
    }
}
