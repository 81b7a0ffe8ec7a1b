//! Changes that were acknowledged to the game before being stored, since no allocation can conflict with them.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::labels::{Annotations, Labels};
use muster_model::resources::{GameServer, PlayersStatus, ResizeState, ResizeStatus, Size};

use super::counts::{count_of, holds};
use super::desired_state::DesiredState;
use super::mode::Mode;
use super::sdk_counts::{CountKey, JoinedPlayer};

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Changes {
    pub(super) labels: Labels,
    pub(super) annotations: Annotations,
    /// What to add to each counter, which is less than 0.
    pub(super) counters: BTreeMap<String, i64>,
    /// The values to remove from each list.
    pub(super) lists: BTreeMap<String, BTreeSet<String>>,
    pub(super) arrivals: BTreeSet<JoinedPlayer>,
    pub(super) players: Option<PlayersEdit>,
    pub(super) sizes: BTreeMap<String, Size>,
    pub(super) state: Option<DesiredState>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct PlayersEdit {
    pub(super) capacity: Option<i64>,
    pub(super) disconnected: BTreeSet<String>,
}

impl PlayersEdit {
    pub(super) fn apply(&self, players: &mut PlayersStatus) {
        players.capacity = self.capacity.unwrap_or(players.capacity);
        players.ids.retain(|id| !self.disconnected.contains(id));
        players.count = count_of(&players.ids);
    }
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Whether storing them twice is the same as storing them once.
    pub(super) fn is_repeatable(&self) -> bool {
        self.counters.is_empty() && self.lists.is_empty()
    }

    pub(super) fn absorb(&mut self, later: Self) {
        self.labels.extend(later.labels);
        self.annotations.extend(later.annotations);
        merge(&mut self.counters, later.counters, i64::saturating_add);
        merge(&mut self.lists, later.lists, |removed, later| &removed | &later);
        self.arrivals.extend(later.arrivals);
        merge(&mut self.sizes, later.sizes, |size, later| size.with(&later));
        if let Some(later) = later.players {
            let players = self.players.get_or_insert_default();
            players.capacity = later.capacity.or(players.capacity);
            players.disconnected.extend(later.disconnected);
        }
        self.state = later.state.or(self.state.take());
    }

    /// Forgets removals that would do nothing to `stored`, so that changes joined again and again stay small.
    pub(super) fn trim(&mut self, stored: &GameServer) {
        let list = |name: &str| stored.status.as_ref()?.lists.get(name);
        let is_listed = |name: &str, value: &str| list(name).is_some_and(|list| holds(&list.values, value));
        self.lists.iter_mut().for_each(|(name, removed)| removed.retain(|value| is_listed(name, value)));
        self.arrivals.retain(|it| is_listed(&it.list, &it.value));
    }

    pub(super) fn touched(&self) -> impl Iterator<Item = CountKey> {
        let counters = self.counters.keys().cloned().map(CountKey::Counter);
        let lists =
            self.lists.keys().chain(self.arrivals.iter().map(|it| &it.list)).cloned().map(CountKey::List);
        counters.chain(lists).chain(self.players.is_some().then_some(CountKey::Players))
    }

    /// One part for each kind of change. The state is last, so that Ready follows the labels set before it.
    pub(super) fn split(self) -> Vec<Self> {
        let Self { labels, annotations, counters, lists, arrivals, players, sizes, state } = self;
        let parts = [
            Self { labels, ..Self::default() },
            Self { annotations, ..Self::default() },
            Self { counters, ..Self::default() },
            Self { lists, arrivals, ..Self::default() },
            Self { players, ..Self::default() },
            Self { sizes, ..Self::default() },
            Self { state, ..Self::default() },
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect()
    }

    pub(super) fn apply(&self, server: &mut GameServer, mode: Mode) {
        let metadata = &mut server.metadata;
        for (stored, new) in
            [(&mut metadata.labels, &self.labels), (&mut metadata.annotations, &self.annotations)]
        {
            if !new.is_empty() {
                stored.get_or_insert_default().extend(new.clone());
            }
        }
        let status = server.status.get_or_insert_default();
        for (name, counter) in &mut status.counters {
            self.counters.get(name).inspect(|difference| counter.add(**difference));
        }
        for (name, list) in &mut status.lists {
            self.lists.get(name).inspect(|removed| list.values.retain(|value| !removed.contains(value)));
        }
        if let Some(edit) = &self.players {
            edit.apply(status.players.get_or_insert_default());
        }
        for (container, desired) in &self.sizes {
            let (sizes, state) = match mode {
                Mode::Cluster => (&mut status.resize, ResizeState::InProgress),
                Mode::Local => (&mut status.allocated_resources, ResizeState::Granted),
            };
            let size = sizes.entry(container.clone()).or_default();
            *size = size.with(desired);
            status.resize_status.insert(container.clone(), ResizeStatus { state, message: String::new() });
        }
        if let Some(desired) = &self.state {
            desired.apply(server, mode);
        }
    }
}

fn merge<T: Default>(map: &mut BTreeMap<String, T>, later: BTreeMap<String, T>, then: impl Fn(T, T) -> T) {
    for (name, later) in later {
        let earlier = map.remove(&name).unwrap_or_default();
        map.insert(name, then(earlier, later));
    }
}
