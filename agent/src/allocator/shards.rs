//! Hash tables in parts. A table moves all its items at once when it grows, and a part has few.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// About 400 items each, with 100,000 in all.
const SHARDS: usize = 256;

pub(super) struct ShardedMap<K, V>(Box<[HashMap<K, V>]>);

/// The same in every run, so that a seeded run repeats.
pub(super) fn shard_of(key: &(impl Hash + ?Sized), shards: usize) -> usize {
    (BuildHasherDefault::<DefaultHasher>::default().hash_one(key) % shards as u64) as usize
}

impl<K, V> Default for ShardedMap<K, V> {
    fn default() -> Self {
        Self((0..SHARDS).map(|_| HashMap::new()).collect())
    }
}

impl<K: Hash + Eq, V> ShardedMap<K, V> {
    pub(super) fn len(&self) -> usize {
        self.0.iter().map(HashMap::len).sum()
    }

    pub(super) fn get(&self, key: &K) -> Option<&V> {
        self.shard(key).get(key)
    }

    pub(super) fn get_key_value(&self, key: &K) -> Option<(&K, &V)> {
        self.shard(key).get_key_value(key)
    }

    pub(super) fn contains_key(&self, key: &K) -> bool {
        self.shard(key).contains_key(key)
    }

    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.shard_mut(key).get_mut(key)
    }

    pub(super) fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        self.shard_mut(&key).entry(key)
    }

    pub(super) fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.shard_mut(&key).insert(key, value)
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        self.shard_mut(key).remove(key)
    }

    fn shard(&self, key: &K) -> &HashMap<K, V> {
        &self.0[shard_of(key, SHARDS)]
    }

    fn shard_mut(&mut self, key: &K) -> &mut HashMap<K, V> {
        &mut self.0[shard_of(key, SHARDS)]
    }
}
