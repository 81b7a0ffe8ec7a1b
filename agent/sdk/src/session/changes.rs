//! What a game has asked for and is not yet stored, and the patch that stores it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use muster_model::labels::{Annotations, Labels};
use muster_model::merge_patch::difference;
use muster_model::resources::{GameServer, PlayersStatus, ResizeState, ResizeStatus, Size};
use serde_json::{Value, json};

use super::Mode;
use super::edits::{CounterEdit, ListEdit};
use super::wish::Wish;

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Changes {
    pub(super) labels: Labels,
    pub(super) annotations: Annotations,
    pub(super) counters: BTreeMap<String, CounterEdit>,
    pub(super) lists: BTreeMap<String, ListEdit>,
    pub(super) players: Option<PlayersStatus>,
    pub(super) sizes: BTreeMap<String, Size>,
    pub(super) state: Option<Wish>,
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
        merge(&mut self.counters, later.counters, CounterEdit::then);
        merge(&mut self.lists, later.lists, ListEdit::then);
        merge(&mut self.sizes, later.sizes, |size, later| size.with(&later));
        self.players = later.players.or(self.players.take());
        self.state = match (self.state.take(), later.state) {
            (Some(wish), Some(later)) => Some(wish.then(later)),
            (wish, later) => later.or(wish),
        };
    }

    /// One part for each kind of change. The state is last, so that Ready follows the labels set before it.
    pub(super) fn split(self) -> Vec<Self> {
        let Self { labels, annotations, counters, lists, players, sizes, state } = self;
        let parts = [
            Self { labels, ..Self::default() },
            Self { annotations, ..Self::default() },
            Self { counters, ..Self::default() },
            Self { lists, ..Self::default() },
            Self { players, ..Self::default() },
            Self { sizes, ..Self::default() },
            Self { state, ..Self::default() },
        ];
        parts.into_iter().filter(|part| !part.is_empty()).collect()
    }

    pub(super) fn apply(&self, server: &mut GameServer, mode: Mode, now: Timestamp) {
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
            self.counters.get(name).inspect(|edit| edit.apply(counter));
        }
        for (name, list) in &mut status.lists {
            self.lists.get(name).inspect(|edit| edit.apply(list));
        }
        status.players = self.players.clone().or(status.players.take());
        for (container, wish) in &self.sizes {
            let (sizes, state) = match mode {
                Mode::Cluster => (&mut status.resize, ResizeState::InProgress),
                Mode::Local => (&mut status.allocated_resources, ResizeState::Granted),
            };
            let size = sizes.entry(container.clone()).or_default();
            *size = size.with(wish);
            status.resize_status.insert(container.clone(), ResizeStatus { state, message: String::new() });
        }
        if let Some(wish) = &self.state {
            wish.apply(server, mode, now);
        }
    }

    /// A merge patch that names only what differs, so that fields unknown to Muster survive.
    pub(super) fn patch(&self, stored: &GameServer, now: Timestamp) -> Option<Value> {
        let mut wanted = stored.clone();
        self.apply(&mut wanted, Mode::Cluster, now);
        let outline = |server: &GameServer| json!({ "metadata": server.metadata, "status": server.status.clone().unwrap_or_default() });
        difference(&outline(stored), &outline(&wanted))
    }
}

fn merge<T: Default>(map: &mut BTreeMap<String, T>, later: BTreeMap<String, T>, then: impl Fn(T, T) -> T) {
    for (name, later) in later {
        let earlier = map.remove(&name).unwrap_or_default();
        map.insert(name, then(earlier, later));
    }
}
