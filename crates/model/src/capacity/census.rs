//! Running counts of a cluster's servers, from which a summary is read without visiting them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use super::{CounterRange, Group, InUse, Range, Summary};
use crate::labels::{Expression, FLEET_LABEL, Operator, SET_LABEL};
use crate::request::{Bounds, Selector, WantedState};
use crate::resources::State;
use crate::server::Server;

/// Per group, of labels, counters and lists each.
const MAX_KEYS: usize = 64;
/// Roughly, once encoded.
const MAX_SUMMARY_BYTES: usize = 256 * 1024;

#[derive(Default)]
pub struct Census {
    groups: BTreeMap<GroupKey, GroupCounts>,
    /// By namespace and fleet: the Reserved and the Allocated servers that are in no group.
    in_use: BTreeMap<(String, String), [i64; 2]>,
}

/// Whether requests can get a server, if its state allows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Availability {
    Available,
    Unavailable,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    namespace: String,
    fleet_and_set: [Option<String>; 2],
    state: WantedState,
}

#[derive(Default)]
struct GroupCounts {
    servers: i64,
    labels: BTreeMap<String, Histogram<String>>,
    counts: BTreeMap<String, Histogram<i64>>,
    counter_room: BTreeMap<String, Histogram<i64>>,
    list_room: BTreeMap<String, Histogram<i64>>,
    player_room: Histogram<i64>,
}

/// How many servers have each value.
#[derive(Default)]
struct Histogram<T> {
    total: i64,
    by_value: BTreeMap<T, i64>,
}

impl Census {
    pub fn add(&mut self, namespace: &str, server: &Server, availability: Availability) {
        self.shift(namespace, server, availability, 1);
    }

    /// The arguments must be those with which it was added.
    pub fn remove(&mut self, namespace: &str, server: &Server, availability: Availability) {
        self.shift(namespace, server, availability, -1);
    }

    fn shift(&mut self, namespace: &str, server: &Server, availability: Availability, by: i64) {
        let column = match (server.state, availability) {
            (State::Reserved, _) => 0,
            (State::Allocated, Availability::Unavailable) => 1,
            (_, Availability::Unavailable) => return,
            (_, Availability::Available) => return self.shift_group(namespace, server, by),
        };
        let fleet = server.labels.get(FLEET_LABEL).cloned().unwrap_or_default();
        edit(&mut self.in_use, (namespace.into(), fleet), |counts| {
            counts[column] += by;
            counts.iter().sum()
        });
    }

    fn shift_group(&mut self, namespace: &str, server: &Server, by: i64) {
        let Some(state) = WantedState::of(server.state) else {
            return;
        };
        let fleet_and_set = [FLEET_LABEL, SET_LABEL].map(|key| server.labels.get(key).cloned());
        edit(&mut self.groups, GroupKey { namespace: namespace.into(), fleet_and_set, state }, |group| {
            for (key, value) in &server.labels {
                edit(&mut group.labels, key.clone(), |histogram| histogram.shift(value.clone(), by));
            }
            for (key, counter) in &server.counters {
                edit(&mut group.counts, key.clone(), |histogram| histogram.shift(counter.count, by));
                edit(&mut group.counter_room, key.clone(), |histogram| {
                    histogram.shift(counter.available(), by)
                });
            }
            for (key, list) in &server.lists {
                edit(&mut group.list_room, key.clone(), |histogram| histogram.shift(list.available(), by));
            }
            if let Some(players) = server.players {
                group.player_room.shift(players.available(), by);
            }
            group.servers += by;
            group.servers
        });
    }

    /// For each group of the namespace: false only if none of its servers matches.
    pub fn groups_that_may_match(&self, namespace: &str, selector: &Selector) -> impl Iterator<Item = bool> {
        self.groups_in(namespace)
            .map(|(key, counts)| key.state == selector.state && counts.may_match(selector))
    }

    /// How many available servers each fleet has. `None` stands for those outside a Fleet.
    pub fn fleets(&self, namespace: &str, state: WantedState) -> BTreeMap<Option<&str>, usize> {
        let mut fleets = BTreeMap::new();
        for (key, counts) in self.groups_in(namespace).filter(|(key, _)| key.state == state) {
            *fleets.entry(key.fleet_and_set[0].as_deref()).or_default() += counts.servers as usize;
        }
        fleets
    }

    /// Each pair that has an available server, once.
    pub fn namespaces_and_states(&self) -> impl Iterator<Item = (&str, WantedState)> {
        let mut seen = BTreeSet::new();
        self.groups.keys().map(|key| (key.namespace.as_str(), key.state)).filter(move |it| seen.insert(*it))
    }

    fn groups_in(&self, namespace: &str) -> impl Iterator<Item = (&GroupKey, &GroupCounts)> + use<'_> {
        let first =
            |namespace| GroupKey { namespace, fleet_and_set: [None, None], state: WantedState::Ready };
        self.groups.range(first(namespace.into())..first(format!("{namespace}\0")))
    }

    pub fn summary(&self) -> Summary {
        self.summary_without(|_, _| false)
    }

    /// Takes the servers of some namespaces and states as unavailable.
    pub fn summary_without(&self, is_unavailable: impl Fn(&str, WantedState) -> bool) -> Summary {
        let (left_out, offered): (Vec<_>, Vec<_>) =
            self.groups.iter().partition(|(key, _)| is_unavailable(&key.namespace, key.state));
        let mut all_in_use = self.in_use.clone();
        for (key, counts) in left_out.into_iter().filter(|(key, _)| key.state == WantedState::Allocated) {
            let fleet = key.fleet_and_set[0].clone().unwrap_or_default();
            all_in_use.entry((key.namespace.clone(), fleet)).or_default()[1] += counts.servers;
        }
        let mut bytes = 0;
        let groups = offered.iter().map(|(key, counts)| counts.group(key));
        let groups: Vec<_> = groups
            .take_while(|group| {
                bytes += size(group);
                bytes <= MAX_SUMMARY_BYTES
            })
            .collect();
        let in_use = all_in_use.iter().map(|((namespace, fleet), [reserved, allocated])| InUse {
            namespace: namespace.clone(),
            fleet: fleet.clone(),
            reserved: reserved.unsigned_abs(),
            allocated: allocated.unsigned_abs(),
        });
        let in_use: Vec<_> = in_use
            .take_while(|it| {
                bytes += it.namespace.len() + it.fleet.len() + 16;
                bytes <= MAX_SUMMARY_BYTES
            })
            .collect();
        let overflowed = groups.len() < offered.len() || in_use.len() < all_in_use.len();
        Summary { groups, overflowed, in_use }
    }
}

/// `change` returns how many servers the entry still stands for. At none, it goes.
fn edit<K: Ord, V: Default>(map: &mut BTreeMap<K, V>, key: K, change: impl FnOnce(&mut V) -> i64) {
    let mut entry = match map.entry(key) {
        Entry::Occupied(entry) => entry,
        vacant => vacant.insert_entry(V::default()),
    };
    if change(entry.get_mut()) == 0 {
        entry.remove();
    }
}

impl<T: Ord> Histogram<T> {
    fn shift(&mut self, value: T, by: i64) -> i64 {
        edit(&mut self.by_value, value, |servers| {
            *servers += by;
            *servers
        });
        self.total += by;
        self.total
    }
}

impl Histogram<i64> {
    fn has_value_within(&self, bounds: Bounds) -> bool {
        self.by_value.range(bounds.min..).next().is_some_and(|(value, _)| bounds.hold(*value))
    }

    fn range(&self) -> Option<Range> {
        Some(Range { min: *self.by_value.first_key_value()?.0, max: *self.by_value.last_key_value()?.0 })
    }
}

impl GroupCounts {
    /// Whether each requirement is met by some server. Unlike a summary, it knows every value.
    fn may_match(&self, selector: &Selector) -> bool {
        let within = |histograms: &BTreeMap<String, Histogram<i64>>, key, bounds| {
            histograms.get::<String>(key).is_some_and(|histogram| histogram.has_value_within(bounds))
        };
        selector.labels.match_labels.iter().all(|(key, value)| self.with_label(key, value) > 0)
            && selector.labels.match_expressions.iter().all(|expression| self.may_hold(expression))
            && selector.counters.iter().all(|(key, wanted)| {
                within(&self.counts, key, wanted.count) && within(&self.counter_room, key, wanted.available)
            })
            && selector.lists.iter().all(|(key, wanted)| within(&self.list_room, key, wanted.available))
    }

    fn may_hold(&self, Expression { key, operator, values }: &Expression) -> bool {
        let with_key = self.labels.get(key).map_or(0, |histogram| histogram.total);
        match operator {
            Operator::In => values.iter().any(|value| self.with_label(key, value) > 0),
            Operator::NotIn => values.iter().all(|value| self.with_label(key, value) < self.servers),
            Operator::Exists => with_key > 0,
            Operator::DoesNotExist => with_key < self.servers,
        }
    }

    fn with_label(&self, key: &str, value: &str) -> i64 {
        self.labels.get(key).and_then(|histogram| histogram.by_value.get(value)).copied().unwrap_or(0)
    }

    fn group(&self, key: &GroupKey) -> Group {
        let counters =
            self.counts.iter().zip(self.counter_room.values()).filter_map(|((key, counts), room)| {
                Some((key.clone(), CounterRange { count: counts.range()?, available: room.range()? }))
            });
        let lists = self.list_room.iter().filter_map(|(key, room)| Some((key.clone(), room.range()?)));
        let mut group = Group {
            namespace: key.namespace.clone(),
            state: key.state,
            count: self.servers.unsigned_abs(),
            counters: counters.take(MAX_KEYS).collect(),
            lists: lists.take(MAX_KEYS).collect(),
            players: self.player_room.range().filter(|_| self.player_room.total == self.servers),
            partial: self.labels.len().max(self.counts.len()).max(self.list_room.len()) > MAX_KEYS,
            ..Group::default()
        };
        for (key, histogram) in self.labels.iter().take(MAX_KEYS) {
            match histogram.by_value.first_key_value() {
                Some((value, &servers)) if servers == self.servers => {
                    _ = group.labels.insert(key.clone(), value.clone())
                }
                _ => _ = group.varying.insert(key.clone()),
            }
        }
        group
    }
}

fn size(group: &Group) -> usize {
    let labels = group.labels.iter().flat_map(|(key, value)| [key, value]).chain(&group.varying);
    let ranges = group.counters.keys().chain(group.lists.keys());
    let labels: usize = labels.map(|text| text.len() + 4).sum();
    group.namespace.len() + 32 + labels + ranges.map(|key| key.len() + 32).sum::<usize>()
}
