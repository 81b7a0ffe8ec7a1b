//! The calls that need no wait. Each is checked against the GameServer as it will be, and queued.

use std::collections::BTreeMap;

use muster_model::resize::{check, sizes_of};
use muster_model::resources::{Counter, List, PlayersStatus, Size};
use muster_model::validation::{check_annotation_key, check_label_key, check_label_value};
use muster_proto::sdk::CounterChange;

use super::cache::ServerCache;
use super::counts::{self, Contention, holds};
use super::mode::Mode;
use super::refusals::{Result, invalid, missing, not_found};
use super::sdk_counts;

const KEY_PREFIX: &str = "agones.dev/sdk-";
/// Kubernetes' limit on annotations, less room for a write's id and stamp. Labels get the same.
const METADATA_BYTES: usize = 256 * 1024 - 128;

impl ServerCache {
    pub(super) fn set_label(&mut self, key: &str, value: &str) -> Result<()> {
        let key = format!("{KEY_PREFIX}{key}");
        if self.mode == Mode::Cluster {
            check_label_key(&key).and_then(|()| check_label_value(value)).map_err(invalid)?;
        }
        let all = self.stored.metadata.labels.iter().chain(self.unwritten().map(|it| &it.labels));
        check_room("labels", all, METADATA_BYTES, &key, value)?;
        self.queue.pending.labels.insert(key, value.into());
        Ok(())
    }

    pub(super) fn set_annotation(&mut self, key: &str, value: &str) -> Result<()> {
        let key = format!("{KEY_PREFIX}{key}");
        if self.mode == Mode::Cluster {
            check_annotation_key(&key).map_err(invalid)?;
        }
        let all = self.stored.metadata.annotations.iter().chain(self.unwritten().map(|it| &it.annotations));
        let room = METADATA_BYTES.saturating_sub(sdk_counts::most_bytes(&self.stored));
        check_room("annotations", all, room, &key, value)?;
        self.queue.pending.annotations.insert(key, value.into());
        Ok(())
    }

    pub(super) fn counter(&self, name: &str) -> Result<Counter> {
        let stored = self.stored.status.as_ref().and_then(|status| status.counters.get(name));
        let mut counter = *stored.ok_or_else(|| missing("counter", name, self.mode))?;
        self.unwritten()
            .filter_map(|it| it.counters.get(name))
            .for_each(|difference| counter.add(*difference));
        Ok(counter)
    }

    pub(super) fn lower_counter(&mut self, name: &str, difference: i64) -> Result<Counter> {
        let change = CounterChange { difference, ..CounterChange::default() };
        counts::update_counter(self.counter(name)?, change, Contention::Uncontested)?;
        let sum = self.queue.pending.counters.entry(name.into()).or_default();
        *sum = sum.saturating_add(difference);
        self.counter(name)
    }

    pub(super) fn list(&self, name: &str) -> Result<List> {
        let stored = self.stored.status.as_ref().and_then(|status| status.lists.get(name));
        let mut list = stored.ok_or_else(|| missing("list", name, self.mode))?.clone();
        for removed in self.unwritten().filter_map(|changes| changes.lists.get(name)) {
            list.values.retain(|value| !removed.contains(value));
        }
        Ok(list)
    }

    /// The game confirms a value that an allocation added. That is written even if the call times out.
    pub(super) fn note_arrival(&mut self, name: &str, value: &str) {
        if self.mode == Mode::Cluster && self.list(name).is_ok_and(|list| holds(&list.values, value)) {
            self.queue
                .pending
                .arrivals
                .insert(sdk_counts::JoinedPlayer { list: name.into(), value: value.into() });
        }
    }

    pub(super) fn remove_list_value(&mut self, name: &str, value: &str) -> Result<List> {
        if !holds(&self.list(name)?.values, value) {
            return Err(not_found("value", value));
        }
        self.queue.pending.lists.entry(name.into()).or_default().insert(value.into());
        self.list(name)
    }

    pub(super) fn players(&self) -> PlayersStatus {
        let stored = self.stored.status.as_ref().and_then(|status| status.players.clone());
        let mut players = stored.unwrap_or_default();
        self.unwritten().filter_map(|it| it.players.as_ref()).for_each(|edit| edit.apply(&mut players));
        players
    }

    pub(super) fn disconnect_player(&mut self, id: &str) -> bool {
        let was_connected = holds(&self.players().ids, id);
        if was_connected {
            self.queue.pending.players.get_or_insert_default().disconnected.insert(id.into());
        }
        was_connected
    }

    pub(super) fn set_player_capacity(&mut self, capacity: i64) {
        if self.players().capacity != capacity {
            self.queue.pending.players.get_or_insert_default().capacity = Some(capacity);
        }
    }

    pub(super) fn resize(&mut self, container: &str, desired: Size) -> Result<()> {
        let server = self.draft().server;
        let pod = server.spec.pod_template().map_err(invalid)?.spec;
        let game = pod.game(server.spec.container.as_deref()).filter(|_| container.is_empty());
        let container = game.map_or(container, |game| &game.name);
        let granted = check(&server.spec, &sizes_of(&server), container, &desired).map_err(invalid)?;
        let size = self.queue.pending.sizes.entry(container.into()).or_default();
        *size = if self.mode == Mode::Local { granted } else { size.with(&desired) };
        Ok(())
    }
}

fn check_room<'a>(
    kind: &str,
    layers: impl Iterator<Item = &'a BTreeMap<String, String>>,
    room: usize,
    key: &'a str,
    value: &str,
) -> Result<()> {
    let mut lengths = BTreeMap::new();
    lengths.extend(layers.flatten().map(|(key, value)| (key.as_str(), value.len())));
    let grows = lengths.insert(key, value.len()).is_none_or(|before| before < value.len());
    if grows && lengths.iter().map(|(key, length)| key.len() + length).sum::<usize>() > room {
        return Err(invalid(format_args!("the {kind} would pass 256 KiB in all")));
    }
    Ok(())
}
