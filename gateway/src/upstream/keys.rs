//! The idempotency keys that one agent is known to hold.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use muster_model::attempt::StoredKey;
use tokio::time::Instant;

const MAX_KEYS: usize = 200_000;
/// A key is heard of more than once, with slightly different lifetimes.
const SAME_EXPIRY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct HeldKeys {
    /// A hash table would double once more after keys began to go, and hold up calls while it did.
    expiries: BTreeMap<StoredKey, Instant>,
    oldest_first: VecDeque<(StoredKey, Instant)>,
}

impl HeldKeys {
    pub(super) fn expiry(&self, key: StoredKey, now: Instant) -> Option<Instant> {
        let namesakes = self.expiries.range(StoredKey { issuer: None, ..key }..);
        let matches =
            namesakes.take_while(|(held, _)| held.hash == key.hash).filter(|(held, _)| held.matches(key));
        matches.map(|(_, expiry)| *expiry).max().filter(|expiry| now < *expiry)
    }

    pub(super) fn insert(&mut self, key: StoredKey, expiry: Instant) {
        if self.expiries.get(&key).is_none_or(|known| *known + SAME_EXPIRY < expiry) {
            self.expiries.insert(key, expiry);
            self.oldest_first.push_back((key, expiry));
        }
        if self.oldest_first.len() > MAX_KEYS {
            self.drop_oldest();
        }
    }

    pub(super) fn drop_expired(&mut self, now: Instant) {
        while self.oldest_first.front().is_some_and(|(_, expiry)| *expiry <= now) {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        if let Some((key, expiry)) = self.oldest_first.pop_front()
            && self.expiries.get(&key) == Some(&expiry)
        {
            self.expiries.remove(&key);
        }
    }
}
