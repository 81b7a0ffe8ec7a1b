//! What an allocation changes on the server it takes.

use std::collections::{BTreeMap, BTreeSet};

use crate::labels::{Annotations, Labels, MAX_ANNOTATION_BYTES, RESERVED_PREFIX, validate_labels};
use crate::resources::{Counter, List, State};
use crate::server::Server;
use crate::validation::{Invalid, check_annotation_key, entry, not_negative, quoted, validate_entries};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Actions {
    pub metadata: MetadataPatch,
    pub counters: BTreeMap<String, CounterAction>,
    pub lists: BTreeMap<String, ListAction>,
}

/// Entries to add or overwrite.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct MetadataPatch {
    pub labels: Labels,
    pub annotations: Annotations,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct CounterAction {
    pub capacity: Option<i64>,
    pub change: Option<CounterChange>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum CounterChange {
    Increment(i64),
    Decrement(i64),
    /// Skipped with a warning, since Agones allocates all the same.
    Unknown(String, i64),
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ListAction {
    pub capacity: Option<i64>,
    pub add: Vec<String>,
    pub delete: Vec<String>,
}

/// A part of an action that could not apply. The allocation succeeds without it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Skipped {
    #[error("skipped {}: the server has no such counter", entry("counters", .0))]
    MissingCounter(String),
    #[error("skipped {}.action: {} is neither Increment nor Decrement", entry("counters", .0), quoted(.1))]
    UnknownChange(String, String),
    #[error("skipped {}: the server has no such list", entry("lists", .0))]
    MissingList(String),
    #[error("skipped {}.capacity: it is above {}", entry("lists", .0), List::MAX_CAPACITY)]
    ListTooLarge(String),
}

impl Actions {
    /// Allocates `server`. Annotations are left to the caller, since matching never reads them.
    pub fn apply(&self, server: &mut Server) -> Vec<Skipped> {
        server.state = State::Allocated;
        server.labels.extend(self.metadata.labels.clone());
        let counters = self.counters.iter().filter_map(|(key, action)| match server.counters.get_mut(key) {
            Some(counter) => action.apply(key, counter),
            None => Some(Skipped::MissingCounter(key.clone())),
        });
        let lists = self.lists.iter().filter_map(|(key, action)| match server.lists.get_mut(key) {
            Some(list) => action.apply(key, list),
            None => Some(Skipped::MissingList(key.clone())),
        });
        counters.chain(lists).collect()
    }

    /// Checks the counter and list actions. The patch has a name of its own in each API.
    pub fn validate_counters_and_lists(&self) -> Result<(), Invalid> {
        validate_entries("counters", &self.counters, |action| {
            not_negative("capacity", action.capacity)?;
            not_negative("amount", action.change.as_ref().map(|change| change.parts().1))
        })?;
        validate_entries("lists", &self.lists, |action| not_negative("capacity", action.capacity))
    }
}

impl MetadataPatch {
    pub fn validate(&self) -> Result<(), Invalid> {
        validate_labels("labels", &self.labels)?;
        for key in self.annotations.keys() {
            check_annotation_key(key).map_err(|reason| Invalid::new(entry("annotations", key), reason))?;
        }
        for (field, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if let Some(key) = entries.keys().find(|key| key.to_lowercase().starts_with(RESERVED_PREFIX)) {
                let reason = format_args!("keys that begin with {RESERVED_PREFIX} are reserved");
                return Err(Invalid::new(entry(field, key), reason));
            }
        }
        let bytes: usize = self.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        if bytes > MAX_ANNOTATION_BYTES {
            let reason = format_args!("{bytes} bytes is above the limit of {MAX_ANNOTATION_BYTES}");
            return Err(Invalid::new("annotations", reason));
        }
        Ok(())
    }
}

impl CounterChange {
    /// Reads an action's `action` and `amount` fields.
    pub fn from_parts(action: Option<String>, amount: Option<i64>) -> Result<Option<Self>, Invalid> {
        Ok(match (action, amount) {
            (None, None) => None,
            (Some(_), None) => return Err(Invalid::new("amount", "must be set when action is")),
            (None, Some(_)) => return Err(Invalid::new("action", "must be set when amount is")),
            (Some(name), Some(by)) if name.eq_ignore_ascii_case("Increment") => Some(Self::Increment(by)),
            (Some(name), Some(by)) if name.eq_ignore_ascii_case("Decrement") => Some(Self::Decrement(by)),
            (Some(name), Some(by)) => Some(Self::Unknown(name, by)),
        })
    }

    pub fn parts(&self) -> (&str, i64) {
        match self {
            Self::Increment(by) => ("Increment", *by),
            Self::Decrement(by) => ("Decrement", *by),
            Self::Unknown(name, by) => (name, *by),
        }
    }
}

impl CounterAction {
    fn apply(&self, key: &str, counter: &mut Counter) -> Option<Skipped> {
        if let Some(capacity) = self.capacity {
            counter.set_capacity(capacity);
        }
        match self.change.as_ref()? {
            CounterChange::Increment(by) => counter.add(*by),
            CounterChange::Decrement(by) => counter.add(by.saturating_neg()),
            CounterChange::Unknown(name, _) => return Some(Skipped::UnknownChange(key.into(), name.clone())),
        }
        None
    }
}

impl ListAction {
    fn apply(&self, key: &str, list: &mut List) -> Option<Skipped> {
        let too_large = self.capacity.is_some_and(|capacity| capacity > List::MAX_CAPACITY);
        if let Some(capacity) = self.capacity.filter(|_| !too_large) {
            list.set_capacity(capacity);
        }
        // Adding comes first, as in Agones: a full list loses the new value even if another is deleted.
        if !self.add.is_empty() {
            list.append(&self.add);
        }
        let deleted: BTreeSet<_> = self.delete.iter().collect();
        list.values.retain(|value| !deleted.contains(value));
        too_large.then(|| Skipped::ListTooLarge(key.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::CounterChange::{Decrement, Increment, Unknown};
    use super::*;

    #[test]
    fn counters_take_the_capacity_first_and_stay_within_it() {
        let cases = [
            (None, Some(Increment(1)), (5, 5)),
            (None, Some(Increment(i64::MAX)), (5, 5)),
            (None, Some(Decrement(9)), (0, 5)),
            (Some(7), Some(Increment(4)), (7, 7)),
            (Some(2), Some(Decrement(1)), (1, 2)),
            (Some(8), Some(Unknown("Add".into(), 1)), (4, 8)),
            (None, None, (4, 5)),
        ];
        for (capacity, change, want) in cases {
            let action = CounterAction { capacity, change };
            let mut counter = Counter { count: 4, capacity: 5 };
            action.apply("seats", &mut counter);
            assert_eq!((counter.count, counter.capacity), want, "{action:?}");
        }
    }

    #[test]
    fn lists_are_cut_then_added_to_then_deleted_from() {
        let words = |text: &str| text.split_whitespace().map(String::from).collect::<Vec<_>>();
        let cases = [
            (None, "b c c d", "", "a b c", 3),
            (Some(1), "c", "", "a", 1),
            (Some(2), "c", "a", "b", 2),
            (Some(1001), "c d", "x", "a b c", 3),
        ];
        for (capacity, add, delete, values, new_capacity) in cases {
            let action = ListAction { capacity, add: words(add), delete: words(delete) };
            let mut list = List { capacity: 3, values: words("a b") };
            action.apply("guests", &mut list);
            assert_eq!(list, List { capacity: new_capacity, values: words(values) }, "{action:?}");
        }
    }

    #[test]
    fn missing_counters_and_lists_are_reported_and_not_created() {
        let actions = Actions {
            counters: [("c".into(), CounterAction::default())].into(),
            lists: [("l".into(), ListAction::default())].into(),
            ..Default::default()
        };
        let mut server = Server::new(State::Ready);
        let skipped = actions.apply(&mut server);
        assert_eq!(skipped, [Skipped::MissingCounter("c".into()), Skipped::MissingList("l".into())]);
        assert_eq!(server, Server::new(State::Allocated));
    }

    #[test]
    fn a_patch_keeps_to_the_size_limit_and_out_of_the_reserved_prefix() {
        let patch = |key: &str, bytes| MetadataPatch {
            annotations: [(key.into(), "x".repeat(bytes))].into(),
            ..Default::default()
        };
        assert_eq!(patch("k", 262_143).validate(), Ok(()));
        assert_eq!(patch("k", 262_144).validate().unwrap_err().field, "annotations");
        assert!(patch("Muster.dev/receipt", 1).validate().unwrap_err().reason.contains("reserved"));
    }
}
