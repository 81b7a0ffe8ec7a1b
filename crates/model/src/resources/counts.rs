//! Counters and lists, and the ways to order servers by them.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::null_as_default;
use crate::validation::Invalid;

/// A count that stays between 0 and its capacity.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Counter {
    /// The current value.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub count: i64,
    /// The highest that the count may go.
    #[serde(default = "default_capacity")]
    #[schemars(range(min = 0))]
    pub capacity: i64,
}

/// Distinct values in order of arrival, up to a capacity.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct List {
    /// How many values the list may hold.
    #[serde(default = "default_capacity")]
    #[schemars(range(min = 0, max = 1000))]
    pub capacity: i64,
    /// The values, oldest first.
    #[serde(default, deserialize_with = "null_as_default")]
    #[schemars(length(max = 1000), extend("x-kubernetes-list-type" = "set"))]
    pub values: Vec<String>,
}

fn default_capacity() -> i64 {
    1000
}

impl Counter {
    /// Negative when over-full.
    pub fn available(self) -> i64 {
        self.capacity.saturating_sub(self.count)
    }

    pub(crate) fn set_capacity(&mut self, capacity: i64) {
        self.capacity = capacity;
        self.count = self.count.min(capacity);
    }

    pub fn add(&mut self, amount: i64) {
        self.count = self.count.saturating_add(amount).min(self.capacity).max(0);
    }
}

/// The greatest capacity that a cluster's lists may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ListLimit(i64);

impl ListLimit {
    /// The SDK's marks of a larger list would take too much of the room for annotations.
    pub const HIGHEST: Self = Self(10_000);

    pub fn get(self) -> i64 {
        self.0
    }
}

impl Default for ListLimit {
    fn default() -> Self {
        Self(List::MAX_CAPACITY)
    }
}

impl FromStr for ListLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A list that names no capacity gets the default one, which must fit.
        let (least, most) = (Self::default().0, Self::HIGHEST.0);
        let limit = text.trim().parse().ok().filter(|limit| (least..=most).contains(limit));
        limit.map(Self).ok_or_else(|| format!("expected a number from {least} to {most}"))
    }
}

impl fmt::Display for ListLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl List {
    /// The most that an allocation may set, and the default [`ListLimit`].
    pub const MAX_CAPACITY: i64 = 1000;

    pub fn count(&self) -> i64 {
        i64::try_from(self.values.len()).unwrap_or(i64::MAX)
    }

    /// Negative when over-full.
    pub fn available(&self) -> i64 {
        self.capacity.saturating_sub(self.count())
    }

    pub(crate) fn set_capacity(&mut self, capacity: i64) {
        self.capacity = capacity;
        self.values.truncate(self.limit());
    }

    /// Appends the values not yet present, and cuts the list to its capacity.
    pub fn append(&mut self, values: &[String]) {
        let mut present: BTreeSet<_> = self.values.iter().collect();
        let new: Vec<_> =
            values.iter().filter(|value| present.insert(value)).take(self.limit()).cloned().collect();
        self.values.extend(new);
        self.values.truncate(self.limit());
    }

    fn limit(&self) -> usize {
        usize::try_from(self.capacity).unwrap_or(0)
    }
}

/// Packed fills the busiest nodes first; Distributed pays no heed to nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Scheduling {
    #[default]
    Packed,
    Distributed,
}

/// Orders servers by the room left in one counter or list.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Priority {
    /// Counter or List.
    #[serde(rename = "type")]
    pub kind: PriorityKind,
    /// Its name.
    #[serde(default)]
    pub key: String,
    /// Ascending puts the least room first, and Descending the most.
    #[serde(default)]
    pub order: Order,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PriorityKind {
    Counter,
    List,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Order {
    #[default]
    Ascending,
    Descending,
}

impl Priority {
    pub fn validate(&self) -> Result<(), Invalid> {
        if self.key.is_empty() {
            return Err(Invalid::new("key", "must not be empty"));
        }
        Ok(())
    }
}
