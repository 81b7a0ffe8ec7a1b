//! The annotation that shows the allocator every write of the game's to a counter, a list or the players.
//!
//! A value that is as it was proves nothing: the game may have set it so.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::resources::GameServer;
use serde_json::json;

pub(super) use muster_model::receipt::SDK_COUNTS;
/// An entry's prefix, token and punctuation.
const ENTRY_BYTES: usize = 48;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Count {
    Counter(String),
    List(String),
    Players,
}

impl Count {
    fn key(&self) -> String {
        match self {
            Self::Counter(name) => format!("c:{name}"),
            Self::List(name) => format!("l:{name}"),
            Self::Players => "players".into(),
        }
    }
}

/// The annotation after a write. It has entries only for what the server has, which bounds it.
pub(super) fn annotation(stored: &GameServer, touched: &BTreeSet<Count>, write_id: &str) -> String {
    let text = stored.metadata.annotations.as_ref().and_then(|all| all.get(SDK_COUNTS));
    let mut tokens: BTreeMap<String, String> =
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    tokens.extend(touched.iter().map(|count| (count.key(), write_id.to_owned())));
    let present: BTreeSet<_> = keys(stored).collect();
    tokens.retain(|key, _| present.contains(key));
    json!(tokens).to_string()
}

/// How large the annotation can grow.
pub(super) fn most_bytes(server: &GameServer) -> usize {
    SDK_COUNTS.len() + keys(server).map(|key| key.len() + ENTRY_BYTES).sum::<usize>()
}

fn keys(server: &GameServer) -> impl Iterator<Item = String> {
    let counters = server.status.iter().flat_map(|it| it.counters.keys()).cloned().map(Count::Counter);
    let lists = server.status.iter().flat_map(|it| it.lists.keys()).cloned().map(Count::List);
    counters.chain(lists).chain([Count::Players]).map(|count| count.key())
}
