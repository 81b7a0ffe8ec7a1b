//! What each call does to a counter, a list or the players, or why it is refused.

use muster_model::resources::{Counter, List, ListLimit, PlayersStatus};
use muster_model::validation::quoted;
use muster_proto::sdk::{CounterChange, ListChange, Refusal};

use super::mode::Mode;
use super::refusals::{Result, aborted, invalid, out_of_range};

/// For one list, or the players' ids. A larger one would hardly fit in an object.
const VALUES_BYTES: usize = 1024 * 1024;

/// Whether somebody else has taken what a call is about, since the call was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Contention {
    Uncontested,
    Overtaken,
}

pub(super) fn update_counter(
    before: Counter,
    change: CounterChange,
    contention: Contention,
) -> Result<Counter> {
    if change == CounterChange::default() {
        return Err(invalid("set capacity, count or a countDiff other than 0"));
    }
    let capacity = change.capacity.unwrap_or(before.capacity);
    if capacity < 0 {
        return Err(out_of_range(format_args!("the capacity {capacity} is below 0")));
    }
    let within = |count: i128| {
        let fitting = i64::try_from(count).ok().filter(|count| (0..=capacity).contains(count));
        fitting.ok_or_else(|| out_of_range(format_args!("the count {count} is not from 0 to {capacity}")))
    };
    let start = within(change.count.unwrap_or(before.count.min(capacity)).into())?;
    let count = within(i128::from(start) + i128::from(change.difference))?;
    if contention == Contention::Overtaken && (change.count.is_some() || before.count > capacity) {
        return Err(aborted("an allocation changed the count first"));
    }
    Ok(Counter { count, capacity })
}

pub(super) fn update_list(
    before: &List,
    change: &ListChange,
    contention: Contention,
    (mode, limit): (Mode, ListLimit),
) -> Result<List> {
    // A list that is larger already was stored under a higher limit.
    let most = limit.get().max(before.capacity);
    if let Some(capacity) = change.capacity.filter(|it| !(0..=most).contains(it)) {
        return Err(out_of_range(format_args!("the capacity {capacity} is not from 0 to {most}")));
    }
    let mut list = List { capacity: change.capacity.unwrap_or(before.capacity), ..before.clone() };
    if let Some(values) = &change.values {
        list.values.retain(|value| mode == Mode::Cluster && values.contains(value));
    }
    list.append(change.values.as_deref().unwrap_or_default());
    if contention == Contention::Overtaken && !list.values.starts_with(&before.values) {
        return Err(aborted("an allocation added to the list first"));
    }
    check_size(before, list)
}

pub(super) fn add_list_value(before: &List, value: &str) -> Result<List> {
    if before.available() <= 0 {
        return Err(out_of_range(format_args!("the list is at its capacity of {}", before.capacity)));
    }
    if holds(&before.values, value) {
        return Err(Refusal::AlreadyExists(format!("already exists: {} is in the list", quoted(value))));
    }
    let mut list = before.clone();
    list.values.push(value.into());
    check_size(before, list)
}

/// False if the player was connected already.
pub(super) fn connect_player(players: &mut PlayersStatus, id: &str) -> Result<bool> {
    if holds(&players.ids, id) {
        return Ok(false);
    }
    if count_of(&players.ids) >= players.capacity {
        return Err(Refusal::OutOfRange("players are already at capacity".into()));
    }
    if bytes_of(&players.ids) + id.len() > VALUES_BYTES {
        return Err(out_of_range("the players' ids would pass 1 MiB"));
    }
    players.ids.push(id.into());
    players.count = count_of(&players.ids);
    Ok(true)
}

pub(super) fn holds(values: &[String], value: &str) -> bool {
    values.iter().any(|present| present == value)
}

pub(super) fn count_of(values: &[String]) -> i64 {
    values.len().try_into().unwrap_or(i64::MAX)
}

fn check_size(before: &List, after: List) -> Result<List> {
    if bytes_of(&after.values) > VALUES_BYTES.max(bytes_of(&before.values)) {
        return Err(out_of_range("the list's values would pass 1 MiB"));
    }
    Ok(after)
}

fn bytes_of(values: &[String]) -> usize {
    values.iter().map(String::len).sum()
}
