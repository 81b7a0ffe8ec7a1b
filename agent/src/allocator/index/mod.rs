//! Finds the best server for a request without looking at the others.
//!
//! A selector that names a rare label or list value is answered from the postings, and one that the census rules out
//! from that. Any other gets a view: its matches in order, built once and then kept up with every change.

mod changes;
mod postings;
mod search;
#[cfg(test)]
mod tests;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

use changes::Changes;
use indexmap::IndexSet;
use muster_model::capacity::{Availability, Census};
use muster_model::labels::FLEET_LABEL;
use muster_model::request::WantedState;
use muster_model::resources::State;
use postings::{Fact, Postings};
pub(super) use search::{Progress, Wanted};
use view::{Load, Query, View};

use super::entry::Entry;
use crate::store::Key;

const MAX_VIEWS: usize = 512;
/// Views are dropped while they list the average server more often than this.
const MAX_VIEWS_PER_SERVER: usize = 16;
/// A sample has this many servers from all over, and one of each fleet up to twice as many.
const SAMPLE: usize = 16;

#[derive(Default)]
pub(super) struct Index {
    entries: HashMap<Key, Entry>,
    loads: HashMap<Arc<str>, Load>,
    postings: Postings,
    census: Census,
    views: HashMap<Query, View>,
    changes: Changes,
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

    /// Returns whether that changed anything.
    pub(super) fn set(&mut self, key: &Key, new: Option<Entry>) -> bool {
        let old = self.entries.get(key);
        if old == new.as_ref() {
            return false;
        }
        let availability = |entry: &Entry| {
            if entry.is_candidate() { Availability::Available } else { Availability::Unavailable }
        };
        old.inspect(|entry| self.census.remove(&key.namespace, &entry.server, availability(entry)));
        new.as_ref().inspect(|entry| self.census.add(&key.namespace, &entry.server, availability(entry)));
        let old = self.replace(key, new);
        self.changes.push(key, old);
        true
    }

    /// Some candidates in one state, chosen to be as unlike each other as can be told.
    pub(super) fn sample(&self, namespace: &Arc<str>, state: WantedState, chance: u64) -> Vec<Key> {
        let holders = |fact: Fact<'_>| self.postings.holders(namespace, state, &fact);
        let fleets = self.census.fleets(namespace, state);
        let servers: usize = fleets.values().sum();
        let spread = |of: usize, wanted: usize| {
            let step = of.div_ceil(wanted).max(1);
            ((chance % step as u64) as usize, step)
        };
        let (skip, step) = spread(fleets.len(), 2 * SAMPLE);
        let some_fleets = fleets.keys().skip(skip).step_by(step).flatten();
        let mut names = IndexSet::<_>::from_iter(
            some_fleets.filter_map(|it| holders(Fact::Label(FLEET_LABEL, it)).next()),
        );
        let (skip, step) = spread(servers, SAMPLE);
        names.extend(holders(Fact::Exists).skip(skip).step_by(step));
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
        if old.map(place) != new.map(place) {
            old.inspect(|entry| self.shift_load(entry, -1));
            new.inspect(|entry| self.shift_load(entry, 1));
        }
        let [old, new] = [old, new].map(|entry| entry.filter(|entry| entry.is_candidate()));
        self.postings.replace(key, old.map(|entry| &*entry.server), new.map(|entry| &*entry.server));
        let load = new.map(|entry| self.load(&entry.node)).unwrap_or_default();
        for (query, view) in self.views.iter_mut().filter(|(query, _)| query.namespace == key.namespace) {
            if let Some(old) = old.filter(|entry| query.selector.matches(&entry.server)) {
                view.remove(&key.name, old);
            }
            if let Some(new) = new.filter(|entry| query.selector.matches(&entry.server)) {
                view.insert(&key.name, new, load);
            }
        }
        replaced
    }

    fn load(&self, node: &str) -> Load {
        self.loads.get(node).copied().unwrap_or_default()
    }

    fn shift_load(&mut self, entry: &Entry, by: i32) {
        let mut load = self.load(&entry.node);
        match entry.server.state {
            State::Allocated => load.allocated += by,
            State::Ready => load.ready += by,
            _ => return,
        }
        if load == Load::default() {
            self.loads.remove(&entry.node);
        } else {
            self.loads.insert(entry.node.clone(), load);
        }
        self.views.values_mut().for_each(|view| view.set_load(&entry.node, load));
    }

    fn make_room(&mut self) {
        while self.views.len() >= MAX_VIEWS
            || self.views.values().map(View::len).sum::<usize>() > MAX_VIEWS_PER_SERVER * self.entries.len()
        {
            let oldest = self.views.values().map(|view| view.last_used).min();
            self.views.retain(|_, view| Some(view.last_used) != oldest);
        }
    }
}
