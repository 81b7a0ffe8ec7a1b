//! Which server each idempotency key leads to, and a log of keys for the gateways.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use muster_model::attempt::StoredKey;
use muster_model::digest::Digest;
use muster_model::receipt::KeyRecord;

use super::shards::ShardedMap;
use super::stored::Stored;
use crate::store::Key;

const MAX_LOGGED: usize = 200_000;
/// Few enough that a report crosses a slow link well within the silence timeout.
const KEYS_PER_REPORT: usize = 2000;

#[derive(Default)]
pub(super) struct Keys {
    /// From the receipts of Allocated servers, by hash.
    written: ShardedMap<Digest, Vec<WriteOutcome>>,
    /// From claims that wait for a write. One of another issuer only costs a second search.
    claimed: HashMap<Digest, Key>,
    /// Only a hint to gateways, so a key is never taken out again before it expires.
    log: VecDeque<(StoredKey, i64)>,
    dropped_from_log: u64,
}

#[derive(PartialEq, Eq)]
struct WriteOutcome {
    key: StoredKey,
    server: Key,
    expires: i64,
}

/// How far one stream has read the log.
#[derive(Default)]
pub(super) struct Cursor(u64);

impl Keys {
    /// Nearly always one at most.
    pub(super) fn servers_of(&self, key: StoredKey, now: Timestamp) -> impl Iterator<Item = &Key> {
        let written = self.written.get(&key.hash).into_iter().flatten();
        let live = written.filter(move |it| it.key.matches(key) && now.as_millisecond() <= it.expires);
        live.map(|it| &it.server).chain(self.claimed.get(&key.hash))
    }

    pub(super) fn replace(&mut self, server: &Key, old: Option<&Stored>, new: Option<&Stored>) {
        let records = |stored: Option<&Stored>| {
            let records = stored.filter(|s| s.is_allocated()).into_iter().flat_map(|s| s.receipt.keys());
            records.map(|record| (record.key, record.expires)).collect::<BTreeSet<_>>()
        };
        let (before, after) = (records(old), records(new));
        let written = |key: &StoredKey, expires: &i64| WriteOutcome {
            key: *key,
            server: server.clone(),
            expires: *expires,
        };
        for (key, expires) in before.difference(&after) {
            if let Entry::Occupied(mut servers) = self.written.entry(key.hash) {
                servers.get_mut().retain(|it| *it != written(key, expires));
                if servers.get().is_empty() {
                    servers.remove();
                }
            }
        }
        for (key, expires) in after.difference(&before) {
            self.written.entry(key.hash).or_insert_with(|| Vec::with_capacity(1)).push(written(key, expires));
            if !self.claimed.contains_key(&key.hash) {
                self.append(*key, *expires);
            }
        }
    }

    /// Gateways hear of the key no later than of the capacity that it uses up.
    pub(super) fn announce(&mut self, record: &KeyRecord) {
        self.append(record.key, record.expires);
    }

    pub(super) fn claim(&mut self, key: StoredKey, server: &Key) {
        self.claimed.insert(key.hash, server.clone());
    }

    pub(super) fn unclaim(&mut self, key: StoredKey, server: &Key) {
        if self.claimed.get(&key.hash) == Some(server) {
            self.claimed.remove(&key.hash);
        }
    }

    /// The next keys with the time that each has left, and whether more follow.
    pub(super) fn read(&mut self, cursor: &mut Cursor, now: Timestamp) -> (Vec<(StoredKey, Duration)>, bool) {
        let left = |expires: i64| expires.saturating_sub(now.as_millisecond());
        while self.log.pop_front_if(|(_, expires)| left(*expires) <= 0).is_some() {
            self.dropped_from_log += 1;
        }
        let start = cursor.0.saturating_sub(self.dropped_from_log) as usize;
        let end = self.log.len().min(start + KEYS_PER_REPORT);
        cursor.0 = self.dropped_from_log + end as u64;
        let keys = self.log.range(start..end).filter_map(|(key, expires)| {
            Some((*key, Duration::from_millis(left(*expires).try_into().ok()?)))
        });
        (keys.collect(), end < self.log.len())
    }

    fn append(&mut self, key: StoredKey, expires: i64) {
        self.log.push_back((key, expires));
        if self.log.len() > MAX_LOGGED {
            self.log.pop_front();
            self.dropped_from_log += 1;
        }
    }
}
