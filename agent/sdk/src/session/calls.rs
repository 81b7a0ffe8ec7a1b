//! Checks each call against the GameServer as it will be, and queues it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use muster_model::resize::{check, sizes_of};
use muster_model::resources::{Counter, GameServer, List, PlayersStatus, Size};
use muster_model::validation::{check_annotation_key, check_label_key, check_label_value, quoted};
use muster_wire::sdk::{CounterChange, ListChange, Refusal};

use super::Mode;
use super::changes::Changes;
use super::edits::{CounterEdit, ListEdit};
use super::view::View;

const KEY_PREFIX: &str = "agones.dev/sdk-";
/// Kubernetes' limit on annotations, less room for the two that a write may add. Labels get the same.
const METADATA_BYTES: usize = 256 * 1024 - 128;
/// For one list, or the players' ids. A larger one would hardly fit in an object.
const VALUES_BYTES: usize = 1024 * 1024;

impl View {
    pub(super) fn set_label(&mut self, key: &str, value: &str) -> Result<(), Refusal> {
        let key = format!("{KEY_PREFIX}{key}");
        if self.mode == Mode::Cluster {
            check_label_key(&key).and_then(|()| check_label_value(value)).map_err(invalid)?;
        }
        let all = self.stored.metadata.labels.iter().chain(self.unwritten().map(|it| &it.labels));
        check_room("labels", all, &key, value)?;
        self.outbox.pending.labels.insert(key, value.into());
        Ok(())
    }

    pub(super) fn set_annotation(&mut self, key: &str, value: &str) -> Result<(), Refusal> {
        let key = format!("{KEY_PREFIX}{key}");
        if self.mode == Mode::Cluster {
            check_annotation_key(&key).map_err(invalid)?;
        }
        let all = self.stored.metadata.annotations.iter().chain(self.unwritten().map(|it| &it.annotations));
        check_room("annotations", all, &key, value)?;
        self.outbox.pending.annotations.insert(key, value.into());
        Ok(())
    }

    pub(super) fn counter(&self, name: &str) -> Result<Counter, Refusal> {
        let stored = self.stored.status.as_ref().and_then(|status| status.counters.get(name));
        let mut counter = *stored.ok_or_else(|| self.missing("counter", name))?;
        self.unwritten().filter_map(|it| it.counters.get(name)).for_each(|edit| edit.apply(&mut counter));
        Ok(counter)
    }

    pub(super) fn update_counter(&mut self, name: &str, change: CounterChange) -> Result<Counter, Refusal> {
        if change == CounterChange::default() {
            return Err(invalid("set capacity, count or a countDiff other than 0"));
        }
        let before = self.counter(name)?;
        let capacity = change.capacity.unwrap_or(before.capacity);
        if capacity < 0 {
            return Err(out_of_range(format_args!("the capacity {capacity} is below 0")));
        }
        // A count that a lower capacity cuts must stay cut if the capacity rises again before the write.
        let count = change.count.or((before.count > capacity).then_some(capacity));
        let start = i128::from(count.unwrap_or(before.count));
        for count in [start, start + i128::from(change.difference)] {
            if !(0..=i128::from(capacity)).contains(&count) {
                return Err(out_of_range(format_args!("the count {count} is not from 0 to {capacity}")));
            }
        }
        let edit = self.outbox.pending.counters.entry(name.into()).or_default();
        *edit = edit.then(CounterEdit { capacity: change.capacity, count, difference: change.difference });
        self.counter(name)
    }

    pub(super) fn list(&self, name: &str) -> Result<List, Refusal> {
        self.list_after(name, self.unwritten())
    }

    pub(super) fn update_list(&mut self, name: &str, change: ListChange) -> Result<List, Refusal> {
        if let Some(capacity) = change.capacity.filter(|it| !(0..=List::MAX_CAPACITY).contains(it)) {
            let most = List::MAX_CAPACITY;
            return Err(out_of_range(format_args!("the capacity {capacity} is not from 0 to {most}")));
        }
        let mut list = self.list(name).map_err(|_| not_found("list", name))?;
        list.capacity = change.capacity.unwrap_or(list.capacity);
        if let Some(values) = &change.values {
            list.values.retain(|value| self.mode == Mode::Cluster && values.contains(value));
        }
        list.append(&change.values.unwrap_or_default());
        self.set_list(name, list)
    }

    pub(super) fn add_list_value(&mut self, name: &str, value: &str) -> Result<List, Refusal> {
        let mut list = self.list(name)?;
        if list.available() <= 0 {
            return Err(out_of_range(format_args!("the list is at its capacity of {}", list.capacity)));
        }
        if list.values.iter().any(|present| present == value) {
            return Err(Refusal::AlreadyExists(format!("already exists: {} is in the list", quoted(value))));
        }
        list.values.push(value.into());
        self.set_list(name, list)
    }

    pub(super) fn remove_list_value(&mut self, name: &str, value: &str) -> Result<List, Refusal> {
        let mut list = self.list(name)?;
        let index = list.values.iter().position(|present| present == value);
        list.values.remove(index.ok_or_else(|| not_found("value", value))?);
        self.set_list(name, list)
    }

    fn list_after<'a>(&self, name: &str, all: impl Iterator<Item = &'a Changes>) -> Result<List, Refusal> {
        let stored = self.stored.status.as_ref().and_then(|status| status.lists.get(name));
        let mut list = stored.ok_or_else(|| self.missing("list", name))?.clone();
        all.filter_map(|changes| changes.lists.get(name)).for_each(|edit| edit.apply(&mut list));
        Ok(list)
    }

    fn set_list(&mut self, name: &str, list: List) -> Result<List, Refusal> {
        let before = self.list_after(name, self.outbox.under_way(&self.stored))?;
        if bytes_of(&list.values) > VALUES_BYTES.max(bytes_of(&before.values)) {
            return Err(out_of_range("the list's values would pass 1 MiB"));
        }
        self.outbox.pending.lists.insert(name.into(), ListEdit::between(&before, &list));
        Ok(list)
    }

    pub(super) fn is_player_connected(&self, id: &str) -> bool {
        self.players.ids.iter().any(|present| present == id)
    }

    pub(super) fn player_count(&self) -> i64 {
        self.players.ids.len().try_into().unwrap_or(i64::MAX)
    }

    pub(super) fn connect_player(&mut self, id: &str) -> Result<bool, Refusal> {
        if self.is_player_connected(id) {
            return Ok(false);
        }
        if self.player_count() >= self.players.capacity {
            return Err(Refusal::OutOfRange("players are already at capacity".into()));
        }
        if bytes_of(&self.players.ids) + id.len() > VALUES_BYTES {
            return Err(out_of_range("the players' ids would pass 1 MiB"));
        }
        self.change_players(|players| players.ids.push(id.into()));
        Ok(true)
    }

    pub(super) fn disconnect_player(&mut self, id: &str) -> bool {
        let was_connected = self.is_player_connected(id);
        if was_connected {
            self.change_players(|players| players.ids.retain(|present| present != id));
        }
        was_connected
    }

    pub(super) fn change_players(&mut self, change: impl FnOnce(&mut PlayersStatus)) {
        change(&mut self.players);
        self.players.count = self.player_count();
        self.outbox.pending.players = Some(self.players.clone());
    }

    pub(super) fn resize(&mut self, container: &str, wish: Size) -> Result<(), Refusal> {
        let mut server = GameServer::clone(&self.stored);
        self.unwritten().for_each(|changes| changes.apply(&mut server, self.mode, Timestamp::now()));
        let pod = server.spec.pod_template().map_err(invalid)?.spec;
        let game = pod.game(server.spec.container.as_deref()).filter(|_| container.is_empty());
        let container = game.map_or(container, |game| &game.name);
        let granted = check(&server.spec, &sizes_of(&server), container, &wish).map_err(invalid)?;
        let size = self.outbox.pending.sizes.entry(container.into()).or_default();
        *size = if self.mode == Mode::Local { granted } else { size.with(&wish) };
        Ok(())
    }

    /// Agones words this differently in local mode, and clients match on the opening.
    fn missing(&self, kind: &str, name: &str) -> Refusal {
        match self.mode {
            Mode::Cluster => Refusal::NotFound(format!("{kind} not found: {}", quoted(name))),
            Mode::Local => not_found(kind, name),
        }
    }
}

fn check_room<'a>(
    kind: &str,
    layers: impl Iterator<Item = &'a BTreeMap<String, String>>,
    key: &'a str,
    value: &str,
) -> Result<(), Refusal> {
    let mut lengths = BTreeMap::new();
    lengths.extend(layers.flatten().map(|(key, value)| (key.as_str(), value.len())));
    let grows = lengths.insert(key, value.len()).is_none_or(|before| before < value.len());
    if grows && lengths.iter().map(|(key, length)| key.len() + length).sum::<usize>() > METADATA_BYTES {
        return Err(invalid(format_args!("the {kind} would pass 256 KiB in all")));
    }
    Ok(())
}

fn bytes_of(values: &[String]) -> usize {
    values.iter().map(String::len).sum()
}

fn invalid(reason: impl std::fmt::Display) -> Refusal {
    Refusal::Invalid(format!("invalid argument: {reason}"))
}

fn out_of_range(reason: impl std::fmt::Display) -> Refusal {
    Refusal::OutOfRange(format!("out of range: {reason}"))
}

fn not_found(kind: &str, name: &str) -> Refusal {
    Refusal::NotFound(format!("not found: there is no {kind} {}", quoted(name)))
}
