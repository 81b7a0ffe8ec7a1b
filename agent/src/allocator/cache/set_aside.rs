//! Keeps servers that cannot be written out of the index and the summary.

use muster_model::request::WantedState;
use tokio::time::Instant;

use super::AllocationCache;
use crate::allocator::entry::Entry;
use crate::allocator::refusals::{Pool, Words};
use crate::store::Key;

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
