//! What each holder took of a server's counters and lists, for as long as giving it back cannot overbook.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::marks::Marks;
use crate::attempt::Holder;
use crate::digest::Digest;
use crate::request::{Actions, CounterAction, CounterChange, ListAction, Skipped};
use crate::resources::{Counter, List};
use crate::server::Server;

/// For one counter or list: as many as a list usually holds at most.
const MAX_SEATS: usize = 1000;
/// For all together, so that the receipt leaves most of Kubernetes' limit on annotations to the user.
const MAX_TOTAL_SEATS: usize = 2 * MAX_SEATS;
const MAX_PERMANENT: usize = 64;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Seats {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    counters: BTreeMap<String, CounterSeats>,
    /// Each holder that asked for a value, with the value's digest, oldest first.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    lists: BTreeMap<String, Vec<(Holder, Digest)>>,
    /// The latest holders that took something which can no longer be given back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    permanent: Vec<Holder>,
    /// The server's, as the allocator left it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    generation: Option<i64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct CounterSeats {
    /// As the allocator left it.
    count: i64,
    /// The SDK's token for it at that time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    token: Option<Digest>,
    /// By how much each holder changed it, oldest first.
    changes: Vec<(Holder, i64)>,
}

impl Seats {
    pub(super) fn holders(&self) -> impl Iterator<Item = Holder> {
        let changes = self.counters.values().flat_map(|seats| &seats.changes).map(|(holder, _)| *holder);
        changes.chain(self.lists.values().flatten().map(|(holder, _)| *holder))
    }

    pub(super) fn is_permanent(&self, holder: Holder) -> bool {
        self.permanent.contains(&holder)
    }

    /// Applies `actions`, and records what they took.
    pub(super) fn take(&mut self, server: &mut Server, actions: &Actions, holder: Holder) -> Vec<Skipped> {
        let counters: Vec<_> =
            actions.counters.keys().map(|name| server.counters.get(name).copied()).collect();
        let lists: Vec<_> = actions.lists.keys().map(|name| server.lists.get(name).cloned()).collect();
        let skipped = actions.apply(server);
        for ((name, action), before) in actions.counters.iter().zip(counters) {
            if let Some((before, after)) = before.zip(server.counters.get(name)) {
                self.take_count(name, action, before, *after, holder);
            }
        }
        for ((name, action), before) in actions.lists.iter().zip(lists) {
            if let Some((before, after)) = before.zip(server.lists.get(name)) {
                self.take_values(name, action, &before, after, holder);
            }
        }
        // A deleted value is not put back, and undoing only the rest would set counters and lists at odds.
        if actions.lists.values().any(|action| !action.delete.is_empty()) {
            self.make_permanent(&[holder]);
        }
        skipped
    }

    fn take_count(
        &mut self,
        name: &str,
        action: &CounterAction,
        before: Counter,
        after: Counter,
        holder: Holder,
    ) {
        let asked = match action.change {
            Some(CounterChange::Increment(by)) => by,
            Some(CounterChange::Decrement(by)) => by.saturating_neg(),
            Some(CounterChange::Unknown(..)) | None => 0,
        };
        let change = after.count.saturating_sub(before.count);
        // Past the capacity players go uncounted, and then no earlier seat is sure to be free.
        if change != asked {
            self.permanent
                .extend(self.counters.remove(name).into_iter().flat_map(|it| it.changes).map(|it| it.0));
        }
        if change != 0 && before.count <= after.capacity {
            self.counters.entry(name.into()).or_default().changes.push((holder, change));
        }
    }

    fn take_values(&mut self, name: &str, action: &ListAction, before: &List, after: &List, holder: Holder) {
        let [old, new] = [before, after].map(|list| BTreeSet::from_iter(&list.values));
        let seats = self.lists.entry(name.into()).or_default();
        let added = BTreeSet::from_iter(&action.add);
        if after.capacity < before.count() || !added.is_subset(&new) {
            self.permanent.extend(seats.drain(..).map(|it| it.0));
        }
        for value in added.intersection(&new) {
            let digest = value_digest(value);
            if !old.contains(value) {
                seats.retain(|(_, held)| *held != digest);
            } else if seats.iter().all(|(_, held)| *held != digest) {
                // It is the game's, or a forgotten holder's.
                continue;
            }
            seats.push((holder, digest));
        }
    }

    pub(super) fn give_back(&mut self, holder: Holder, server: &mut Server) {
        for (name, seats) in &mut self.counters {
            for (_, change) in seats.changes.extract_if(.., |(by, _)| *by == holder) {
                server.counters.entry(name.clone()).and_modify(|it| it.add(change.saturating_neg()));
            }
        }
        for (name, seats) in &mut self.lists {
            let mut freed: BTreeSet<_> =
                seats.extract_if(.., |(by, _)| *by == holder).map(|it| it.1).collect();
            seats.iter().for_each(|(_, still_wanted)| _ = freed.remove(still_wanted));
            if let Some(list) = server.lists.get_mut(name).filter(|_| !freed.is_empty()) {
                list.values.retain(|value| !freed.contains(&value_digest(value)));
            }
        }
    }

    pub(super) fn hand_on(&mut self, from: Holder, to: Holder) {
        let changes = self.counters.values_mut().flat_map(|seats| &mut seats.changes).map(|it| &mut it.0);
        let values = self.lists.values_mut().flatten().map(|it| &mut it.0);
        changes
            .chain(values)
            .chain(&mut self.permanent)
            .filter(|holder| **holder == from)
            .for_each(|holder| *holder = to);
    }

    /// What these holders took can no longer be given back, by them or by anyone who asked for the same value.
    pub(super) fn make_permanent(&mut self, holders: &[Holder]) {
        self.permanent.extend(holders);
        self.forget_counts(holders);
        for seats in self.lists.values_mut() {
            let theirs = seats.iter().filter(|(by, _)| holders.contains(by));
            forget_values(seats, &theirs.map(|(_, value)| *value).collect());
        }
    }

    pub(super) fn forget_counts(&mut self, holders: &[Holder]) {
        for seats in self.counters.values_mut() {
            seats.changes.retain(|(by, _)| !holders.contains(by));
        }
    }

    /// Drops the values that the game has claimed, and the seats of each counter that someone else may have written.
    pub(super) fn check(&mut self, server: &Server, marks: &Marks) {
        if self.counters.is_empty() && self.lists.is_empty() {
            return;
        }
        // Without the SDK's tokens, any write to the status may have been to any counter.
        let is_traceable = marks.sdk_counts.is_some() || marks.generation == self.generation;
        let tokens = SdkCounts::of(marks);
        let written = self.counters.extract_if(.., |name, seats| {
            let count = server.counters.get(name).map(|counter| counter.count);
            !is_traceable || count != Some(seats.count) || tokens.of_counter(name) != seats.token
        });
        self.permanent.extend(written.flat_map(|(_, seats)| seats.changes).map(|it| it.0));
        for (name, seats) in &mut self.lists {
            let claimed = tokens.claimed_in(name);
            let is_claimed = |value: Digest| {
                claimed.as_ref().is_none_or(|it| !it.is_empty() && it.contains(&*mark(value)))
            };
            self.permanent.extend(seats.extract_if(.., |(_, value)| is_claimed(*value)).map(|it| it.0));
        }
    }

    pub(super) fn seal(&mut self, before: &Server, after: &Server, marks: &Marks) {
        keep_latest(&mut self.permanent, MAX_PERMANENT);
        self.counters.retain(|_, seats| !seats.changes.is_empty());
        self.lists.retain(|_, seats| !seats.is_empty());
        let share = MAX_SEATS.min(MAX_TOTAL_SEATS / (self.counters.len() + self.lists.len()).max(1));
        for seats in self.lists.values_mut() {
            let oldest = &seats[..seats.len().saturating_sub(share)];
            forget_values(seats, &oldest.iter().map(|(_, value)| *value).collect());
        }
        let tokens = SdkCounts::of(marks);
        for (name, seats) in &mut self.counters {
            keep_latest(&mut seats.changes, share);
            seats.count = after.counters.get(name).map_or(0, |counter| counter.count);
            seats.token = tokens.of_counter(name);
        }
        let changes_status =
            before.state != after.state || before.counters != after.counters || before.lists != after.lists;
        let generation = marks.generation.filter(|_| !self.counters.is_empty());
        self.generation = generation.map(|it| it.saturating_add(changes_status.into()));
    }
}

enum SdkCounts<'a> {
    ByName(BTreeMap<String, String>),
    /// Then any change to the text counts for every counter, and every value counts as claimed.
    Unreadable(&'a str),
}

impl<'a> SdkCounts<'a> {
    fn of(marks: &'a Marks) -> Self {
        let text = marks.sdk_counts.as_deref().unwrap_or("{}");
        serde_json::from_str(text).map_or(Self::Unreadable(text), Self::ByName)
    }

    /// `None` stands for all.
    fn claimed_in(&self, list: &str) -> Option<BTreeSet<&str>> {
        let Self::ByName(tokens) = self else { return None };
        Some(tokens.get(&format!("v:{list}")).into_iter().flat_map(|marks| marks.split(' ')).collect())
    }

    fn of_counter(&self, name: &str) -> Option<Digest> {
        let token = match self {
            Self::ByName(tokens) => tokens.get(&format!("c:{name}"))?,
            Self::Unreadable(text) => *text,
        };
        Some(Digest::of(&[b"token", token.as_bytes()]))
    }
}

fn forget_values(seats: &mut Vec<(Holder, Digest)>, values: &BTreeSet<Digest>) {
    seats.retain(|(_, value)| !values.contains(value));
}

/// Short, since a list has up to a thousand. Two values with one mark only leave a seat taken.
pub fn value_mark(value: &str) -> String {
    mark(value_digest(value))
}

fn mark(value: Digest) -> String {
    format!("{value:?}")[..6].into()
}

fn value_digest(value: &str) -> Digest {
    Digest::of(&[b"list value", value.as_bytes()])
}

/// Whether any were dropped.
pub(super) fn keep_latest<T>(items: &mut Vec<T>, most: usize) -> bool {
    items.drain(..items.len().saturating_sub(most)).len() > 0
}
