//! The matches of one selector, in the order in which they would be allocated.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use muster_model::request::{AllocationRequest, Selector};
use muster_model::resources::{Priority, Scheduling};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::discards::Discards;
use super::draw::Draw;
use crate::allocator::entry::Entry;

/// A kept query holds its text, and is matched against every change from then on.
pub(super) const MAX_KEPT_WEIGHT: usize = 512;
/// Putting one server into a view, apart from its priorities.
pub(super) const INSERT: usize = 12;

/// All that decides which server wins.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Query {
    pub(super) namespace: Arc<str>,
    pub(super) selector: Selector,
    preference: Preference,
}

/// All that decides the order of the matches.
#[derive(PartialEq, Eq, Hash)]
struct Preference {
    scheduling: Scheduling,
    priorities: Vec<Priority>,
}

impl Query {
    /// `None` if it is too large to keep.
    pub(super) fn new(request: &AllocationRequest, selector: &Selector) -> Option<Self> {
        (selector.weight() + weight_of(&request.priorities) <= MAX_KEPT_WEIGHT).then(|| Self {
            namespace: request.namespace.as_str().into(),
            selector: selector.clone(),
            preference: Preference::of(request),
        })
    }

    pub(super) fn weight(&self) -> usize {
        self.selector.weight() + weight_of(&self.preference.priorities)
    }
}

/// In the units of a selector's weight.
pub(super) fn weight_of(priorities: &[Priority]) -> usize {
    priorities.iter().map(|priority| 1 + priority.key.len() / 64).sum()
}

impl Preference {
    fn of(request: &AllocationRequest) -> Self {
        Self { scheduling: request.scheduling, priorities: request.priorities.clone() }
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
    preference: Preference,
    order: Order,
}

enum Order {
    Ranked(Ranking),
    /// The second set has those on cordoned nodes.
    Random([Draw; 2]),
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
    node: Option<Arc<str>>,
}

#[derive(Default)]
struct Group {
    load: Load,
    members: BTreeSet<Member>,
}

impl View {
    pub(super) fn new(request: &AllocationRequest) -> Self {
        let order = match request.scheduling {
            Scheduling::Distributed if request.priorities.is_empty() => Order::Random(Default::default()),
            _ => Order::Ranked(Ranking::default()),
        };
        Self { last_used: 0, preference: Preference::of(request), order }
    }

    pub(super) fn len(&self) -> usize {
        match &self.order {
            Order::Ranked(ranking) => ranking.len,
            Order::Random(sets) => sets.iter().map(Draw::len).sum(),
        }
    }

    pub(super) fn best(&self, chance: u64) -> Option<&Arc<str>> {
        match &self.order {
            Order::Ranked(ranking) => ranking.heads.first().map(|head| &head.member.name),
            Order::Random(sets) => sets.iter().find_map(|names| names.get(chance)),
        }
    }

    /// The best of those that `accepts` takes, if that many tries show which it is.
    pub(super) fn best_of(
        &self,
        tries: usize,
        chance: u64,
        mut accepts: impl FnMut(&Arc<str>) -> bool,
    ) -> Option<&Arc<str>> {
        match &self.order {
            Order::Ranked(ranking) => ranking.best_of(tries, accepts),
            Order::Random(sets) => {
                let names = sets.iter().find(|names| names.len() > 0)?;
                let mut draws = StdRng::seed_from_u64(chance);
                (0..tries).filter_map(|_| names.get(draws.random())).find(|name| accepts(name))
            }
        }
    }

    pub(super) fn discard(self, discards: &mut Discards) {
        match self.order {
            _ if self.len() == 0 => {}
            Order::Ranked(Ranking { groups, heads, .. }) => {
                discards.push(heads.into_iter());
                discards.push(groups.into_values().flat_map(|group| group.members));
            }
            Order::Random(sets) => discards.push(sets.into_iter().flat_map(Draw::into_names)),
        }
    }

    pub(super) fn insert(&mut self, name: &Arc<str>, entry: &Entry, load: Load) {
        match &mut self.order {
            Order::Ranked(ranking) => {
                let node = self.preference.group_of(entry);
                let load = if node.is_some() { load } else { Load::default() };
                ranking.edit(node, |group| {
                    group.load = load;
                    group.members.insert(self.preference.member(name, entry));
                });
            }
            Order::Random(sets) => sets[usize::from(entry.is_cordoned())].insert(name),
        }
    }

    pub(super) fn remove(&mut self, name: &Arc<str>, entry: &Entry) {
        match &mut self.order {
            Order::Ranked(ranking) => {
                ranking.edit(self.preference.group_of(entry), |group| {
                    _ = group.members.remove(&self.preference.member(name, entry))
                });
            }
            Order::Random(sets) => sets[usize::from(entry.is_cordoned())].remove(name),
        }
    }

    /// Returns whether the view has servers of that node.
    pub(super) fn set_load(&mut self, node: &Arc<str>, load: Load) -> bool {
        let node = Some(node.clone());
        match &mut self.order {
            Order::Ranked(ranking) if ranking.groups.contains_key(&node) => {
                ranking.edit(node, |group| group.load = load);
                true
            }
            _ => false,
        }
    }
}

impl Ranking {
    fn best_of(&self, mut tries: usize, mut accepts: impl FnMut(&Arc<str>) -> bool) -> Option<&Arc<str>> {
        let mut best = None;
        for head in &self.heads {
            // No member of this node or a later one is better than this head.
            if best.is_some_and(|best| best < (head.is_cordoned, head.load, &head.member)) {
                break;
            }
            for member in &self.groups.get(&head.node)?.members {
                tries = tries.checked_sub(1)?;
                if accepts(&member.name) {
                    best = best.into_iter().chain([(member.is_cordoned, head.load, member)]).min();
                    break;
                }
            }
        }
        best.map(|(_, _, member)| &member.name)
    }

    fn edit(&mut self, node: Option<Arc<str>>, change: impl FnOnce(&mut Group)) {
        let mut group = self.groups.remove(&node).unwrap_or_default();
        if let Some(head) = group.head(&node) {
            self.heads.remove(&head);
        }
        self.len -= group.members.len();
        change(&mut group);
        self.len += group.members.len();
        if let Some(head) = group.head(&node) {
            self.heads.insert(head);
            self.groups.insert(node, group);
        }
    }
}

impl Group {
    fn head(&self, node: &Option<Arc<str>>) -> Option<Head> {
        let member = self.members.first()?.clone();
        Some(Head { is_cordoned: member.is_cordoned, load: Reverse(self.load), member, node: node.clone() })
    }
}
