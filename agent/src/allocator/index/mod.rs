//! Finds the best server for a request without looking at the others.
//!
//! A selector that names a rare label or list value is answered from the postings. Any other gets a
//! view: its matches in order, built once and then kept up with every change.

mod postings;
#[cfg(test)]
mod tests;
mod view;

use std::collections::HashMap;
use std::sync::Arc;

use muster_model::labels::Operator;
use muster_model::request::{AllocationRequest, Selector};
use muster_model::resources::State;
use postings::Postings;
use view::{Load, Query, View};

use super::entry::Entry;
use crate::store::Key;

/// Up to this many candidates are compared on the spot, so one-off selectors leave no view behind.
const FEW: usize = 16;
const MAX_VIEWS: usize = 512;
/// Views are dropped while they list the average server more often than this.
const MAX_VIEWS_PER_SERVER: usize = 16;

#[derive(Default)]
pub(super) struct Index {
    entries: HashMap<Key, Entry>,
    loads: HashMap<Arc<str>, Load>,
    postings: Postings,
    views: HashMap<Query, View>,
    /// Counts look-ups, to tell which view was used least recently.
    clock: u64,
}

impl Index {
    pub(super) fn get(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key)
    }

    pub(super) fn set(&mut self, key: &Key, new: Option<Entry>) {
        if self.entries.get(key) == new.as_ref() {
            return;
        }
        let old = match new.clone() {
            Some(entry) => self.entries.insert(key.clone(), entry),
            None => self.entries.remove(key),
        };
        let (old, new) = (old.as_ref(), new.as_ref());
        let place = |entry: &Entry| (entry.node.clone(), entry.server.state);
        if old.map(place) != new.map(place) {
            old.inspect(|entry| self.shift_load(entry, -1));
            new.inspect(|entry| self.shift_load(entry, 1));
        }
        let [old, new] = [old, new].map(|entry| entry.filter(|entry| entry.is_candidate()));
        self.postings.replace(key, old.map(|entry| &*entry.server), new.map(|entry| &*entry.server));
        for (query, view) in self.views.iter_mut().filter(|(query, _)| query.namespace == key.namespace) {
            if let Some(old) = old.filter(|entry| query.selector.matches(&entry.server)) {
                view.remove(query, &key.name, old);
            }
            if let Some(new) = new.filter(|entry| query.selector.matches(&entry.server)) {
                view.insert(query, &key.name, new, self.loads.get(&new.node).copied().unwrap_or_default());
            }
        }
    }

    fn shift_load(&mut self, entry: &Entry, by: i32) {
        let mut load = self.loads.get(&entry.node).copied().unwrap_or_default();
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

    /// The winner, and the position of the selector that it matched. `chance` settles a random draw.
    pub(super) fn pick(
        &mut self,
        request: &AllocationRequest,
        avoid: &[Key],
        chance: u64,
    ) -> Option<(Key, usize)> {
        let hidden: Vec<_> = avoid.iter().filter_map(|key| Some((key, self.get(key)?.clone()))).collect();
        for (key, entry) in &hidden {
            self.set(key, Some(Entry { withdrawn: true, ..entry.clone() }));
        }
        let mut selectors = request.selectors.iter().enumerate();
        let winner = selectors.find_map(|(n, selector)| Some((self.best(request, selector, chance)?, n)));
        for (key, entry) in hidden {
            self.set(key, Some(entry));
        }
        winner
    }

    fn best(&mut self, request: &AllocationRequest, selector: &Selector, chance: u64) -> Option<Key> {
        let query = Query::new(request, selector);
        let key =
            |name: Option<&Arc<str>>| Some(Key { namespace: query.namespace.clone(), name: name?.clone() });
        self.clock += 1;
        if let Some(view) = self.views.get_mut(&query) {
            view.last_used = self.clock;
            return key(view.best(chance));
        }
        // "Any but this one" differs from request to request. Unless it excludes the server that would win
        // anyway, it needs no view of its own.
        if let Some(wider) = without_exclusions(selector) {
            // Other bits, so that a draw which follows this one is still even.
            let winner = self.best(request, &wider, chance.swap_bytes())?;
            if selector.matches(&self.get(&winner)?.server) {
                return Some(winner);
            }
        }
        let candidates = self.postings.candidates(&query.namespace, selector);
        let mut view = View::new(&query, self.clock);
        for name in &candidates {
            let entry = key(Some(name)).and_then(|key| self.entries.get(&key));
            if let Some(entry) = entry.filter(|entry| entry.is_candidate() && selector.matches(&entry.server))
            {
                view.insert(&query, name, entry, self.loads.get(&entry.node).copied().unwrap_or_default());
            }
        }
        let winner = key(view.best(chance));
        if candidates.len() > FEW && query.is_small() {
            self.make_room();
            self.views.insert(query, view);
        }
        winner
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

/// `None` if it has none.
fn without_exclusions(selector: &Selector) -> Option<Selector> {
    let mut wider = selector.clone();
    wider.labels.match_expressions.retain(|expression| expression.operator != Operator::NotIn);
    (wider != *selector).then_some(wider)
}
