//! Names from which one is drawn evenly.

use std::sync::Arc;

use indexmap::IndexSet;

use crate::allocator::shards::shard_of;

/// Fewer than a map has, since there are many views, and a set that grows need not hash its names again.
const SHARDS: usize = 16;

#[derive(Default)]
pub(super) struct Draw {
    /// None until the first name.
    shards: Vec<IndexSet<Arc<str>>>,
    len: usize,
}

impl Draw {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn get(&self, chance: u64) -> Option<&Arc<str>> {
        let mut position = chance.checked_rem(self.len as u64)? as usize;
        for names in &self.shards {
            match position.checked_sub(names.len()) {
                Some(rest) => position = rest,
                None => return names.get_index(position),
            }
        }
        None
    }

    pub(super) fn insert(&mut self, name: &Arc<str>) {
        self.shards.resize_with(SHARDS, IndexSet::new);
        self.len += usize::from(self.shards[shard_of(name, SHARDS)].insert(name.clone()));
    }

    pub(super) fn remove(&mut self, name: &Arc<str>) {
        let names = self.shards.get_mut(shard_of(name, SHARDS));
        self.len -= usize::from(names.is_some_and(|names| names.swap_remove(name)));
    }

    pub(super) fn into_names(self) -> impl Iterator<Item = Arc<str>> {
        self.shards.into_iter().flatten()
    }
}
