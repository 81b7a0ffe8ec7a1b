//! The servers that the API server lets nobody allocate, and when to ask it again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use muster_model::request::{MetadataPatch, WantedState};
use tokio::time::Instant;

use crate::store::Key;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// Of servers, and of pools.
const MAX_DUE: usize = 16;
const TRIAL_INTERVAL: Duration = Duration::from_millis(250);
const ACCEPTED_RENEWAL: Duration = Duration::from_secs(10);
const MAX_ACCEPTED: usize = 1024;
const MAX_ACCEPTED_BYTES: usize = 4096;

/// What the API server said.
pub(super) type Words = Arc<str>;

/// A namespace's servers in one state. A policy may well refuse new matches and allow joins.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pool {
    pub(super) namespace: Arc<str>,
    pub(super) state: WantedState,
}

#[derive(Default)]
pub(super) struct Refusals {
    servers: BTreeMap<Key, SetAside>,
    /// The same servers, by when each is to be probed.
    schedule: BTreeMap<Pool, BTreeSet<(Instant, Key)>>,
    /// Those of which a whole sample was refused, each with when it was last probed.
    pools: BTreeMap<Pool, (Words, Instant)>,
    /// Those in which a write was refused since they were last sampled.
    suspects: BTreeSet<Pool>,
    /// By namespace: what an allocation there has lately set. A policy may require it, and refuse a bare dry run.
    accepted: BTreeMap<Arc<str>, (MetadataPatch, Instant)>,
    last_trial: Option<Instant>,
}

struct SetAside {
    words: Words,
    pool: Pool,
    pause: Duration,
    due: Instant,
}

impl Refusals {
    pub(super) fn is_empty(&self) -> bool {
        self.servers.is_empty() && self.pools.is_empty()
    }

    /// Stays the same while the refusals last, since gateways log each change.
    pub(super) fn words(&self) -> Option<&Words> {
        let of_pools = self.pools.values().map(|(words, _)| words);
        of_pools.chain(self.servers.values().map(|it| &it.words)).next()
    }

    pub(super) fn of_server(&self, key: &Key) -> Option<&Words> {
        self.servers.get(key).map(|it| &it.words)
    }

    pub(super) fn of_pool(&self, namespace: &str, state: WantedState) -> Option<&Words> {
        if self.pools.is_empty() {
            return None;
        }
        self.pools.get(&Pool { namespace: namespace.into(), state }).map(|(words, _)| words)
    }

    pub(super) fn servers_after<'a>(
        &'a self,
        namespace: &'a str,
        after: Option<Key>,
    ) -> impl Iterator<Item = (&'a Key, &'a Words)> {
        let start = after.unwrap_or_else(|| Key::new(namespace, ""));
        let servers = self.servers.range((Bound::Excluded(start), Bound::Unbounded));
        servers.take_while(move |(key, _)| *key.namespace == *namespace).map(|(key, it)| (key, &it.words))
    }

    pub(super) fn add_server(&mut self, key: &Key, state: WantedState, words: Words, now: Instant) {
        let pool = Pool { namespace: key.namespace.clone(), state };
        if !self.servers.contains_key(key) {
            self.insert(key, SetAside { words, pool, pause: FIRST_PAUSE, due: now + FIRST_PAUSE });
        }
    }

    pub(super) fn remove_server(&mut self, key: &Key) {
        self.take(key);
    }

    fn insert(&mut self, key: &Key, set_aside: SetAside) {
        self.schedule.entry(set_aside.pool.clone()).or_default().insert((set_aside.due, key.clone()));
        self.servers.insert(key.clone(), set_aside);
    }

    fn take(&mut self, key: &Key) -> Option<SetAside> {
        let set_aside = self.servers.remove(key)?;
        if let Some(of_pool) = self.schedule.get_mut(&set_aside.pool)
            && of_pool.remove(&(set_aside.due, key.clone()))
            && of_pool.is_empty()
        {
            self.schedule.remove(&set_aside.pool);
        }
        Some(set_aside)
    }

    pub(super) fn add_pool(&mut self, pool: Pool, words: Words, now: Instant) {
        self.pools.insert(pool, (words, now));
    }

    pub(super) fn remove_pool(&mut self, pool: &Pool) {
        self.pools.remove(pool);
    }

    pub(super) fn accepted(&self, namespace: &str) -> Option<&MetadataPatch> {
        self.accepted.get(namespace).map(|(metadata, _)| metadata)
    }

    pub(super) fn note_accepted(&mut self, namespace: &Arc<str>, metadata: &MetadataPatch, now: Instant) {
        let is_fresh = self.accepted.get(namespace).is_some_and(|(_, at)| now - *at < ACCEPTED_RENEWAL);
        if is_fresh && self.is_empty() {
            return;
        }
        let entries = metadata.labels.iter().chain(&metadata.annotations);
        if (1..=MAX_ACCEPTED_BYTES).contains(&entries.map(|(key, value)| key.len() + value.len()).sum()) {
            if self.accepted.len() == MAX_ACCEPTED {
                self.accepted.pop_first();
            }
            self.accepted.insert(namespace.clone(), (metadata.clone(), now));
        }
    }

    pub(super) fn take_trial(&mut self, now: Instant) -> bool {
        let is_due = self.last_trial.is_none_or(|at| now - at >= TRIAL_INTERVAL);
        if is_due {
            self.last_trial = Some(now);
        }
        is_due
    }

    pub(super) fn suspect(&mut self, pool: Pool) {
        self.suspects.insert(pool);
    }

    pub(super) fn take_suspects(&mut self) -> BTreeSet<Pool> {
        std::mem::take(&mut self.suspects)
    }

    /// The servers to probe now. Those of a refused pool wait for it.
    pub(super) fn take_due_servers(&mut self, now: Instant) -> Vec<Key> {
        let offered = self.schedule.iter().filter(|(pool, _)| !self.pools.contains_key(pool));
        let earliest = offered.flat_map(|(_, servers)| servers.iter().take(MAX_DUE));
        let due = BTreeSet::from_iter(earliest.filter(|(due, _)| *due <= now));
        let due = Vec::from_iter(due.into_iter().take(MAX_DUE).map(|(_, key)| key.clone()));
        for key in &due {
            if let Some(set_aside) = self.take(key) {
                let pause = LONGEST_PAUSE.min(2 * set_aside.pause);
                self.insert(key, SetAside { pause, due: now + pause, ..set_aside });
            }
        }
        due
    }

    /// The pools to probe now: those that have waited longest.
    pub(super) fn take_due_pools(&mut self, now: Instant) -> Vec<Pool> {
        let mut pools = Vec::from_iter(&mut self.pools);
        pools.sort_by_key(|(_, (_, probed))| *probed);
        let note = |(pool, (_, probed)): (&Pool, &mut (Words, Instant))| {
            *probed = now;
            pool.clone()
        };
        pools.into_iter().take(MAX_DUE).map(note).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_probed_less_and_less_often_and_not_at_all_while_its_pool_is_refused() {
        let (start, mut refusals) = (Instant::now(), Refusals::default());
        let at = |second| start + Duration::from_secs(second);
        refusals.add_server(&Key::new("games", "a"), WantedState::Ready, "no".into(), start);
        let probed = (0..12).filter(|second| !refusals.take_due_servers(at(*second)).is_empty());
        assert_eq!(Vec::from_iter(probed), [1, 3, 7, 11]);

        refusals.add_pool(Pool { namespace: "games".into(), state: WantedState::Ready }, "no".into(), start);
        assert_eq!(refusals.take_due_servers(at(60)), []);
    }

    #[test]
    fn each_round_is_bounded_and_everything_gets_its_turn() {
        let (start, mut refusals) = (Instant::now(), Refusals::default());
        for n in 0..3 * MAX_DUE {
            let pool = Pool { namespace: n.to_string().into(), state: WantedState::Ready };
            refusals.add_pool(pool, "no".into(), start);
            refusals.add_server(&Key::new("games", &n.to_string()), WantedState::Ready, "no".into(), start);
        }
        let (mut servers, mut pools) = (BTreeSet::new(), BTreeSet::new());
        for round in 1..=3 {
            let now = start + Duration::from_secs(10 * round as u64);
            servers.extend(refusals.take_due_servers(now));
            pools.extend(refusals.take_due_pools(now));
            assert_eq!([servers.len(), pools.len()], [round * MAX_DUE; 2]);
        }
    }
}
