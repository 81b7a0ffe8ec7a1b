//! A summary of a cluster's servers, which answers "no" or "maybe" for a request.
//!
//! Its size follows the number of fleets, not of servers.

mod census;
mod change;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use census::{Availability, Census};
pub use change::Change;

use crate::labels::Labels;
use crate::request::{Bounds, Selector, WantedState};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    pub groups: Vec<Group>,
    /// Some groups were left out for size, so the answer is always "maybe".
    pub overflowed: bool,
    pub in_use: Vec<InUse>,
}

/// A fleet's servers that may have players, and are in no group because no request can get them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InUse {
    pub namespace: String,
    /// Empty for servers outside a Fleet.
    pub fleet: String,
    pub reserved: u64,
    /// They are being deleted, or their node is not Ready.
    pub allocated: u64,
}

/// The servers of one GameServerSet that are in one state.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Group {
    pub namespace: String,
    pub state: WantedState,
    pub count: u64,
    /// Those that every server has, with one value.
    pub labels: Labels,
    /// The keys of all other labels.
    pub varying: BTreeSet<String>,
    pub counters: BTreeMap<String, CounterRange>,
    /// The room left in each list.
    pub lists: BTreeMap<String, Range>,
    /// The room for players, if every server tracks them.
    pub players: Option<Range>,
    /// Some keys were left out for size, so an unlisted one may exist.
    pub partial: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CounterRange {
    pub count: Range,
    pub available: Range,
}

/// Inclusive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    pub min: i64,
    pub max: i64,
}

impl Summary {
    /// False only if no server in the snapshot matches any of the selectors.
    pub fn may_match(&self, namespace: &str, selectors: &[Selector]) -> bool {
        let mut groups = self.groups.iter().filter(|group| group.namespace == namespace);
        self.overflowed || groups.any(|group| selectors.iter().any(|selector| group.may_match(selector)))
    }
}

impl Group {
    pub fn may_match(&self, selector: &Selector) -> bool {
        let players = selector.players;
        let player_bounds = Bounds {
            min: players.min_available.try_into().unwrap_or(i64::MAX),
            max: players.max_available.try_into().unwrap_or(i64::MAX),
        };
        self.state == selector.state
            && selector
                .labels
                .match_labels
                .iter()
                .all(|(key, value)| self.varies(key) || self.labels.get(key) == Some(value))
            && selector.labels.match_expressions.iter().all(|expression| {
                self.varies(&expression.key) || expression.holds_for(self.labels.get(&expression.key))
            })
            && selector.counters.iter().all(|(key, wanted)| {
                self.counters.get(key).map_or(self.partial, |range| {
                    range.count.meets(wanted.count) && range.available.meets(wanted.available)
                })
            })
            && (selector.lists.iter()).all(|(key, wanted)| {
                self.lists.get(key).map_or(self.partial, |range| range.meets(wanted.available))
            })
            && (players.max_available == 0 || self.players.is_none_or(|range| range.meets(player_bounds)))
    }

    /// Whether its servers may differ in this label.
    pub fn varies(&self, key: &str) -> bool {
        self.varying.contains(key) || (self.partial && !self.labels.contains_key(key))
    }
}

impl Range {
    fn meets(self, bounds: Bounds) -> bool {
        self.max >= bounds.min && (bounds.max == 0 || self.min <= bounds.max)
    }
}
