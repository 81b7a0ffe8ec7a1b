//! The matches of one selector, in the order in which they would be allocated.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexSet;
use muster_model::request::{AllocationRequest, Selector};
use muster_model::resources::{Priority, Scheduling};

use crate::allocator::entry::Entry;

/// All that decides which server wins.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub(super) namespace: Arc<str>,
    pub(super) selector: Selector,
    scheduling: Scheduling,
    priorities: Vec<Priority>,
}

impl Query {
    pub(super) fn new(request: &AllocationRequest, selector: &Selector) -> Self {
        Self {
            namespace: request.namespace.as_str().into(),
            selector: selector.clone(),
            scheduling: request.scheduling,
            priorities: request.priorities.clone(),
        }
    }

    /// A kept query holds its text, and is matched against every change from then on.
    pub(super) fn is_small(&self) -> bool {
        struct Size(u64);
        impl Hasher for Size {
            fn write(&mut self, bytes: &[u8]) {
                self.0 += bytes.len() as u64;
            }
            fn finish(&self) -> u64 {
                self.0
            }
        }
        let mut size = Size(0);
        self.hash(&mut size);
        size.finish() <= 8 * 1024
    }

    fn member(&self, name: &Arc<str>, entry: &Entry) -> Member {
        let ranks = self.priorities.iter().map(|priority| priority.rank(&entry.server)).collect();
        Member { is_cordoned: entry.is_cordoned(), ranks, name: name.clone() }
    }

    /// Distributed scheduling pays no heed to nodes, so its servers form one group.
    fn group_of(&self, entry: &Entry) -> Option<Arc<str>> {
        (self.scheduling == Scheduling::Packed).then(|| entry.node.clone())
    }
}

/// A node's servers. Packed scheduling prefers the greater load.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Load {
    pub(super) allocated: i32,
    pub(super) ready: i32,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    is_cordoned: bool,
    ranks: Box<[i128]>,
    name: Arc<str>,
}

pub(super) struct View {
    pub(super) last_used: u64,
    order: Order,
}

enum Order {
    Ranked(Ranking),
    /// The second set has those on cordoned nodes.
    Random([IndexSet<Arc<str>>; 2]),
}

/// Only each node's best server is ranked by load, so a change of load moves one item.
#[derive(Default)]
struct Ranking {
    groups: HashMap<Option<Arc<str>>, Group>,
    heads: BTreeSet<Head>,
    len: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    is_cordoned: bool,
    load: Reverse<Load>,
    member: Member,
}

#[derive(Default)]
struct Group {
    load: Load,
    members: BTreeSet<Member>,
}

impl View {
    pub(super) fn new(query: &Query, now: u64) -> Self {
        let order = match query.scheduling {
            Scheduling::Distributed if query.priorities.is_empty() => Order::Random(Default::default()),
            _ => Order::Ranked(Ranking::default()),
        };
        Self { last_used: now, order }
    }

    pub(super) fn len(&self) -> usize {
        match &self.order {
            Order::Ranked(ranking) => ranking.len,
            Order::Random(sets) => sets.iter().map(IndexSet::len).sum(),
        }
    }

    pub(super) fn best(&self, chance: u64) -> Option<&Arc<str>> {
        match &self.order {
            Order::Ranked(ranking) => ranking.heads.first().map(|head| &head.member.name),
            Order::Random(sets) => sets
                .iter()
                .find_map(|names| names.get_index(chance.checked_rem(names.len() as u64)? as usize)),
        }
    }

    pub(super) fn insert(&mut self, query: &Query, name: &Arc<str>, entry: &Entry, load: Load) {
        match &mut self.order {
            Order::Ranked(ranking) => {
                let node = query.group_of(entry);
                let load = if node.is_some() { load } else { Load::default() };
                ranking.edit(node, |group| {
                    group.load = load;
                    group.members.insert(query.member(name, entry));
                });
            }
            Order::Random(sets) => _ = sets[usize::from(entry.is_cordoned())].insert(name.clone()),
        }
    }

    pub(super) fn remove(&mut self, query: &Query, name: &Arc<str>, entry: &Entry) {
        match &mut self.order {
            Order::Ranked(ranking) => {
                ranking.edit(query.group_of(entry), |group| {
                    _ = group.members.remove(&query.member(name, entry))
                });
            }
            Order::Random(sets) => _ = sets[usize::from(entry.is_cordoned())].swap_remove(name),
        }
    }

    pub(super) fn set_load(&mut self, node: &Arc<str>, load: Load) {
        let node = Some(node.clone());
        if let Order::Ranked(ranking) = &mut self.order
            && ranking.groups.contains_key(&node)
        {
            ranking.edit(node, |group| group.load = load);
        }
    }
}

impl Ranking {
    fn edit(&mut self, node: Option<Arc<str>>, change: impl FnOnce(&mut Group)) {
        let mut group = self.groups.remove(&node).unwrap_or_default();
        if let Some(head) = group.head() {
            self.heads.remove(&head);
        }
        self.len -= group.members.len();
        change(&mut group);
        self.len += group.members.len();
        if let Some(head) = group.head() {
            self.heads.insert(head);
            self.groups.insert(node, group);
        }
    }
}

impl Group {
    fn head(&self) -> Option<Head> {
        let member = self.members.first()?.clone();
        Some(Head { is_cordoned: member.is_cordoned, load: Reverse(self.load), member })
    }
}
