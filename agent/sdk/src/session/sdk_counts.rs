//! The annotation that shows the allocator every write of the game's to a counter, a list or the players.
//!
//! Comparing values is not enough: the game may have written the value that was already there.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::receipt::value_mark;
use muster_model::resources::{GameServer, ListLimit};
use serde_json::json;

pub(super) use muster_model::receipt::SDK_COUNTS;
/// An entry's prefix, token and punctuation.
const ENTRY_BYTES: usize = 48;
const MARK_BYTES: usize = 7;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CountKey {
    Counter(String),
    List(String),
    Players,
}

impl CountKey {
    fn key(&self) -> String {
        match self {
            Self::Counter(name) => format!("c:{name}"),
            Self::List(name) => format!("l:{name}"),
            Self::Players => "players".into(),
        }
    }
}

/// A value that the game has put in a list, or found there as it tried to: that player has come.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct JoinedPlayer {
    pub(super) list: String,
    pub(super) value: String,
}

/// The annotation for a write that stores `server`. It has entries only for what that has, which bounds it.
pub(super) fn annotation(
    server: &GameServer,
    touched: &BTreeSet<CountKey>,
    arrivals: &BTreeSet<JoinedPlayer>,
    write_id: &str,
) -> String {
    let text = server.metadata.annotations.as_ref().and_then(|all| all.get(SDK_COUNTS));
    let before: BTreeMap<String, String> =
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut tokens = before.clone();
    tokens.extend(touched.iter().map(|count| (count.key(), write_id.to_owned())));
    let present: BTreeSet<_> = keys(server).collect();
    tokens.retain(|key, _| present.contains(key));
    for (name, list) in server.status.iter().flat_map(|it| &it.lists) {
        let key = format!("v:{name}");
        let known: BTreeSet<_> = before.get(&key).into_iter().flat_map(|marks| marks.split(' ')).collect();
        let new: BTreeSet<_> = arrivals.iter().filter(|it| it.list == *name).map(|it| &it.value).collect();
        let marks = list.values.iter().map(|value| (value, value_mark(value)));
        let claimed = marks.filter(|(value, mark)| new.contains(value) || known.contains(mark.as_str()));
        let claimed = Vec::from_iter(claimed.map(|(_, mark)| mark)).join(" ");
        tokens.extend((!claimed.is_empty()).then_some((key, claimed)));
    }
    json!(tokens).to_string()
}

/// How large the annotation can grow.
pub(super) fn most_bytes(server: &GameServer) -> usize {
    let lists = server.status.iter().flat_map(|it| &it.lists);
    let marks = lists.map(|(name, list)| {
        name.len() + ENTRY_BYTES + MARK_BYTES * list.capacity.clamp(0, ListLimit::HIGHEST.get()) as usize
    });
    SDK_COUNTS.len() + keys(server).map(|key| key.len() + ENTRY_BYTES).chain(marks).sum::<usize>()
}

fn keys(server: &GameServer) -> impl Iterator<Item = String> {
    let counters = server.status.iter().flat_map(|it| it.counters.keys()).cloned().map(CountKey::Counter);
    let lists = server.status.iter().flat_map(|it| it.lists.keys()).cloned().map(CountKey::List);
    counters.chain(lists).chain([CountKey::Players]).map(|count| count.key())
}
