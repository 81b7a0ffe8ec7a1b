//! Changes to counters and lists, in a form that keeps what others change meanwhile.

use std::collections::BTreeSet;

use muster_model::resources::{Counter, List};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct CounterEdit {
    pub(super) capacity: Option<i64>,
    pub(super) count: Option<i64>,
    pub(super) difference: i64,
}

impl CounterEdit {
    pub(super) fn then(self, later: Self) -> Self {
        let carried = if later.count.is_some() { 0 } else { self.difference };
        Self {
            capacity: later.capacity.or(self.capacity),
            count: later.count.or(self.count),
            difference: carried.saturating_add(later.difference),
        }
    }

    pub(super) fn apply(self, counter: &mut Counter) {
        counter.capacity = self.capacity.unwrap_or(counter.capacity);
        counter.count = self.count.unwrap_or(counter.count);
        counter.add(self.difference);
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct ListEdit {
    capacity: Option<i64>,
    removed: BTreeSet<String>,
    added: Vec<String>,
}

impl ListEdit {
    /// No larger than the two lists, however many calls led from one to the other.
    pub(super) fn between(before: &List, after: &List) -> Self {
        let mut rest = before.values.iter();
        let in_place = after.values.iter().take_while(|value| rest.any(|old| old == *value)).count();
        let (kept, added) = after.values.split_at(in_place);
        let kept: BTreeSet<_> = kept.iter().collect();
        Self {
            capacity: (after.capacity != before.capacity).then_some(after.capacity),
            removed: before.values.iter().filter(|value| !kept.contains(value)).cloned().collect(),
            added: added.to_vec(),
        }
    }

    pub(super) fn then(mut self, later: Self) -> Self {
        self.capacity = later.capacity.or(self.capacity);
        self.added.retain(|value| !later.removed.contains(value));
        self.added.extend(later.added);
        self.removed.extend(later.removed);
        self
    }

    /// Forgets what would do nothing to `list`, so that edits joined again and again stay small.
    pub(super) fn trim(&mut self, list: &List) {
        let mut edited = list.clone();
        self.apply(&mut edited);
        *self = Self { capacity: self.capacity, ..Self::between(list, &edited) };
    }

    pub(super) fn apply(&self, list: &mut List) {
        list.capacity = self.capacity.unwrap_or(list.capacity);
        list.values.retain(|value| !self.removed.contains(value));
        list.append(&self.added);
    }
}
