//! Finds the best server for a request without looking at the others.
//!
//! A selector that names a rare label or list value is answered from the postings, and one that the census rules out
//! from that. Any other gets a view: its matches in order, built once and then kept up with every change.

mod changes;
mod discards;
mod draw;
mod postings;
mod search;
#[cfg(test)]
mod tests;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

use changes::Changes;
use discards::Discards;
use indexmap::IndexSet;
use muster_model::capacity::{Availability, Census};
use muster_model::labels::FLEET_LABEL;
use muster_model::request::WantedState;
use muster_model::resources::State;
use postings::{Fact, Postings};
pub(super) use search::{Progress, Wanted};
use view::{INSERT, Load, Query, View};

use super::entry::Entry;
use super::shards::ShardedMap;
use crate::store::Key;

const MAX_VIEWS: usize = 512;
/// Views are dropped while they list the average server more often than this.
const MAX_VIEWS_PER_SERVER: usize = 16;
/// A sample has this many servers from all over, and one of each fleet up to twice as many.
const SAMPLE: usize = 16;
/// With more servers, a sample is taken among those that have the fact `Sampled`.
const MAX_SAMPLED_FROM: usize = 2048;
/// Changing one server, apart from the views.
const CHANGE: usize = 64;
/// Several times what one change adds to the views, so that their memory soon comes back.
const FREED_PER_CHANGE: usize = 4 * MAX_VIEWS_PER_SERVER;

#[derive(Default)]
pub(super) struct Index {
    entries: ShardedMap<Key, Entry>,
    loads: HashMap<Arc<str>, Load>,
    postings: Postings,
    census: Census,
    views: HashMap<Query, View>,
    changes: Changes,
    discards: Discards,
    /// What all changes have cost, in the units of a budget. It wraps.
    work: usize,
    /// Counts look-ups, to tell which view was used least recently.
    clock: u64,
}

impl Index {
    pub(super) fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(super) fn census(&self) -> &Census {
        &self.census
    }

    pub(super) fn work(&self) -> usize {
        self.work
    }

    /// Returns whether that changed anything.
    pub(super) fn set(&mut self, key: &Key, new: Option<Entry>) -> bool {
        self.discards.free(FREED_PER_CHANGE);
        let old = match (self.entries.get_mut(key), &new) {
            (None, None) => return false,
            // The record has the new copy, and sharing it halves the server's memory.
            (Some(old), Some(new)) if old == new => {
                *old = new.clone();
                return false;
            }
            (old, _) => old.map(|old| &*old),
        };
        let availability = |entry: &Entry| {
            if entry.is_candidate() { Availability::Available } else { Availability::Unavailable }
        };
        old.inspect(|entry| self.census.remove(&key.namespace, &entry.server, availability(entry)));
        new.as_ref().inspect(|entry| self.census.add(&key.namespace, &entry.server, availability(entry)));
        let old = self.replace(key, new);
        self.changes.push(key, old, &mut self.discards);
        true
    }

    /// Some candidates in one state, chosen to be as unlike each other as can be told.
    pub(super) fn sample(&self, namespace: &Arc<str>, state: WantedState, chance: u64) -> Vec<Key> {
        let holders = |fact: Fact<'_>| self.postings.holders(namespace, state, &fact);
        let fleets = self.census.fleets(namespace, state);
        let spread = |of: usize, wanted: usize| {
            let step = of.div_ceil(wanted).max(1);
            ((chance % step as u64) as usize, step)
        };
        let (skip, step) = spread(fleets.len(), 2 * SAMPLE);
        let some_fleets = fleets.keys().skip(skip).step_by(step).flatten();
        let mut names = IndexSet::<_>::from_iter(
            some_fleets.filter_map(|it| holders(Fact::Label(FLEET_LABEL, it)).next()),
        );
        let some = |fact| Vec::from_iter(holders(fact).take(MAX_SAMPLED_FROM));
        let servers = match (some(Fact::Exists), some(Fact::Sampled)) {
            (all, sampled) if all.len() == MAX_SAMPLED_FROM && sampled.len() >= SAMPLE => sampled,
            (all, _) => all,
        };
        let (skip, step) = spread(servers.len(), SAMPLE);
        names.extend(servers.into_iter().skip(skip).step_by(step));
        names.into_iter().map(|name| Key { namespace: namespace.clone(), name: name.clone() }).collect()
    }

    /// Changes what searches see of a server, and returns what they saw.
    fn replace(&mut self, key: &Key, new: Option<Entry>) -> Option<Entry> {
        let replaced = match new.clone() {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => self.entries.remove(key),
        };
        let (old, new) = (replaced.as_ref(), new.as_ref());
        let place = |entry: &Entry| (entry.node.clone(), entry.server.state);
        let mut edits = 0;
        if old.map(place) != new.map(place) {
            let from = old.and_then(|entry| self.shift_load(entry, -1));
            let to = new.and_then(|entry| self.shift_load(entry, 1));
            for node in from.into_iter().chain(to.filter(|_| to != from)) {
                let load = self.load(node);
                edits +=
                    self.views.values_mut().map(|it| usize::from(it.set_load(node, load))).sum::<usize>();
            }
        }
        let [old, new] = [old, new].map(|entry| entry.filter(|entry| entry.is_candidate()));
        self.postings.replace(key, old.map(|entry| &*entry.server), new.map(|entry| &*entry.server));
        let load = new.map(|entry| self.load(&entry.node)).unwrap_or_default();
        for (query, view) in self.views.iter_mut().filter(|(query, _)| query.namespace == key.namespace) {
            if let Some(old) = old.filter(|entry| query.selector.matches(&entry.server)) {
                view.remove(&key.name, old);
                edits += 1;
            }
            if let Some(new) = new.filter(|entry| query.selector.matches(&entry.server)) {
                view.insert(&key.name, new, load);
                edits += 1;
            }
        }
        self.work = self.work.wrapping_add(CHANGE + self.views.len() + 2 * edits * INSERT);
        replaced
    }

    fn load(&self, node: &str) -> Load {
        self.loads.get(node).copied().unwrap_or_default()
    }

    /// Returns the node, if the server counts towards its load.
    fn shift_load<'a>(&mut self, entry: &'a Entry, by: i32) -> Option<&'a Arc<str>> {
        let mut load = self.load(&entry.node);
        match entry.server.state {
            State::Allocated => load.allocated += by,
            State::Ready => load.ready += by,
            _ => return None,
        }
        if load == Load::default() {
            self.loads.remove(&entry.node);
        } else {
            self.loads.insert(entry.node.clone(), load);
        }
        Some(&entry.node)
    }

    fn make_room(&mut self) {
        let mut by_age = Vec::from_iter(self.views.values().map(|view| (view.last_used, view.len())));
        by_age.sort_unstable_by(|a, b| b.cmp(a));
        let (room, mut listed) = (MAX_VIEWS_PER_SERVER * self.entries.len(), 0);
        let newest_to_go = by_age.into_iter().zip(1..).find(|((_, len), views)| {
            listed += len;
            *views >= MAX_VIEWS || listed > room
        });
        let Some(((limit, _), _)) = newest_to_go else { return };
        for (_, view) in self.views.extract_if(|_, view| view.last_used <= limit) {
            view.discard(&mut self.discards);
        }
    }
}
