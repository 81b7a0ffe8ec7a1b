//! Changes that concern many servers, each made a slice at a time.

use std::ops::Bound::{Excluded, Unbounded};

use super::AllocationCache;
use crate::allocator::budget::{Budget, Unfinished, VISIT};
use crate::allocator::entry::Entry;
use crate::store::Key;

impl AllocationCache {
    /// Forgets the servers after `last` that the listing has not shown, nor any write since.
    pub(in crate::allocator) fn forget_unlisted(
        &mut self,
        last: &mut Option<Key>,
        budget: &mut Budget,
    ) -> Result<(), Unfinished> {
        loop {
            let mut unlisted = None;
            for key in self.names.range((last.take().map_or(Unbounded, Excluded), Unbounded)) {
                *last = Some(key.clone());
                if self.records.get(key).is_some_and(|record| record.listing != self.listing) {
                    unlisted = Some(key.clone());
                    break;
                }
                budget.spend(2 * VISIT);
                budget.give_way();
                budget.check()?;
            }
            let Some(key) = unlisted else { return Ok(()) };
            self.charged(budget, |cache| cache.forget(&key));
            budget.give_way();
            budget.check()?;
        }
    }

    /// Gives the node's state to its servers after `last`.
    pub(in crate::allocator) fn show_node(
        &mut self,
        node: &str,
        last: &mut Option<Key>,
        budget: &mut Budget,
    ) -> Result<(), Unfinished> {
        let node_state = self.nodes.state(node);
        while let Some(key) = self.nodes.server_after(node, last.as_ref()).cloned() {
            self.records.entry(key.clone()).and_modify(|record| record.stored.entry.node_state = node_state);
            let entry = self.index.get(&key).map(|entry| Entry { node_state, ..entry.clone() });
            self.charged(budget, |cache| cache.show(&key, entry));
            *last = Some(key);
            budget.give_way();
            budget.check()?;
        }
        Ok(())
    }

    /// Spends what a change of one server costs, which grows with the views that list it.
    pub(in crate::allocator) fn charged(&mut self, budget: &mut Budget, change: impl FnOnce(&mut Self)) {
        let before = self.index.work();
        change(self);
        budget.spend(VISIT + self.index.work().wrapping_sub(before));
    }
}
