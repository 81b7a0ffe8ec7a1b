//! Running counts of a cluster's servers, from which a summary is read without visiting them.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::{CounterRange, Group, InUse, Range, Summary};
use crate::labels::{FLEET_LABEL, SET_LABEL};
use crate::request::WantedState;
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

    pub fn summary(&self) -> Summary {
        let mut bytes = 0;
        let groups = self.groups.iter().map(|(key, counts)| counts.group(key));
        let groups: Vec<_> = groups
            .take_while(|group| {
                bytes += size(group);
                bytes <= MAX_SUMMARY_BYTES
            })
            .collect();
        let in_use = self.in_use.iter().map(|((namespace, fleet), [reserved, allocated])| InUse {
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
        let overflowed = groups.len() < self.groups.len() || in_use.len() < self.in_use.len();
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
    fn range(&self) -> Option<Range> {
        Some(Range { min: *self.by_value.first_key_value()?.0, max: *self.by_value.last_key_value()?.0 })
    }
}

impl GroupCounts {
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
