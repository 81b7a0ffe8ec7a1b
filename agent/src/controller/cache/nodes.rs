//! The nodes: when each last changed, and which workloads and how many servers it holds.

use std::collections::{BTreeSet, HashMap};

use jiff::{SignedDuration, Timestamp};
use muster_model::resources::State;

use super::object_store::{Changed, ObjectStore};
use super::server_view::ServerView;
use crate::runtime::Workload;
use crate::store::{Key, KeyedEvent, Node};

/// Allows for a scheduler that hears of a cordon late, and for clocks that differ.
const CORDON_LAG: SignedDuration = SignedDuration::from_secs(5);
const RECENT: SignedDuration = SignedDuration::from_mins(1);

/// Times count from when this leader first saw a node, so a new leader waits longer and never less.
#[derive(Default)]
pub(in crate::controller) struct NodeStore {
    pub(in crate::controller) store: ObjectStore<String, Node>,
    changed_at: HashMap<String, Timestamp>,
    cordoned_at: HashMap<String, Timestamp>,
    uncordoned_at: Option<Timestamp>,
    workloads: HashMap<String, BTreeSet<Key>>,
}

impl NodeStore {
    /// Returns the names of those that changed.
    pub(in crate::controller) fn apply(
        &mut self,
        event: KeyedEvent<String, Node>,
        now: Timestamp,
    ) -> Vec<String> {
        let mut names = Vec::new();
        for changed in self.store.apply(event).into_iter().filter(|it| it.old != it.new) {
            match changed.new {
                Some(_) => self.changed_at.insert(changed.key.clone(), now),
                None => self.changed_at.remove(&changed.key),
            };
            if changed.new.is_some_and(|node| node.is_cordoned) {
                self.cordoned_at.entry(changed.key.clone()).or_insert(now);
            } else if self.cordoned_at.remove(&changed.key).is_some() {
                self.uncordoned_at = Some(now);
            }
            names.push(changed.key);
        }
        names
    }

    pub(super) fn workload_changed(&mut self, changed: &Changed<Key, Workload>) {
        let [old, new] = [&changed.old, &changed.new].map(|it| it.as_ref().and_then(|it| it.node.as_ref()));
        if old == new {
            return;
        }
        if let Some(old) = old
            && let Some(others) = self.workloads.get_mut(old)
            && others.remove(&changed.key)
            && others.is_empty()
        {
            self.workloads.remove(old);
        }
        if let Some(new) = new {
            self.workloads.entry(new.clone()).or_default().insert(changed.key.clone());
        }
    }

    pub(super) fn workloads_on(&self, name: &str) -> Vec<Key> {
        self.workloads.get(name).into_iter().flatten().cloned().collect()
    }

    pub(in crate::controller) fn unchanged_for(&self, name: &str, now: Timestamp) -> SignedDuration {
        self.changed_at.get(name).map(|at| now.duration_since(*at)).unwrap_or_default()
    }

    /// A server made after the cordon got there because its Pod ignores cordons, as its replacement would.
    pub(in crate::controller) fn is_cordoned_under(&self, server: &ServerView) -> bool {
        self.cordoned_at
            .get(&server.node)
            .is_some_and(|at| server.created_at.duration_since(*at) <= CORDON_LAG)
    }

    pub(in crate::controller) fn is_not_ready(&self, name: &String) -> bool {
        self.store.get(name).is_some_and(|node| node.is_not_ready)
    }

    pub(in crate::controller) fn has_recent_uncordon(&self, now: Timestamp) -> bool {
        self.uncordoned_at.is_some_and(|at| now.duration_since(at) < RECENT)
    }
}

/// The Ready and Allocated servers on each node, of every fleet.
#[derive(Default)]
pub(in crate::controller) struct NodeLoads(HashMap<String, usize>);

impl NodeLoads {
    pub(in crate::controller) fn get(&self, node: &str) -> usize {
        self.0.get(node).copied().unwrap_or_default()
    }

    pub(in crate::controller) fn replace(&mut self, old: Option<&ServerView>, new: Option<&ServerView>) {
        let counts =
            |it: &&ServerView| matches!(it.state(), State::Ready | State::Allocated) && !it.node.is_empty();
        if let Some(new) = new.filter(counts) {
            *self.0.entry(new.node.clone()).or_default() += 1;
        }
        if let Some(old) = old.filter(counts) {
            match self.0.get_mut(&old.node) {
                Some(load @ 2..) => *load -= 1,
                _ => drop(self.0.remove(&old.node)),
            }
        }
    }
}
