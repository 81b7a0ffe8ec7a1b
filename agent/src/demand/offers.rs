//! The annotation that lists the Fleets which follow demand.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::capacity::{CounterRange, Group, Range};
use muster_model::demand::{MAX_SCALABLE_FLEETS, ScalableFleet};
use muster_model::labels::Labels;
use muster_model::request::WantedState;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) const ANNOTATION: &str = "muster.dev/scalable-fleets";
/// Of the 256 KiB that annotations hold. The entries have most of the rest.
pub(super) const MAX_BYTES: usize = 160 * 1024;

/// The least and the most.
type Pair = [i64; 2];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Offer {
    namespace: String,
    name: String,
    max_replicas: u64,
    count: u64,
    labels: Labels,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    varying: BTreeSet<String>,
    /// The count, and what is available.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    counters: BTreeMap<String, [Pair; 2]>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    lists: BTreeMap<String, Pair>,
    #[serde(skip_serializing_if = "Option::is_none")]
    players: Option<Pair>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
}

/// The text, which is `None` without any offer, and how many Fleets did not fit.
pub(super) fn encode(fleets: &[ScalableFleet]) -> (Option<String>, usize) {
    let (mut kept, mut bytes) = (Vec::new(), "[]".len());
    for fleet in fleets {
        let text = json!(Offer::from(fleet.clone())).to_string();
        if kept.len() < MAX_SCALABLE_FLEETS && bytes + text.len() < MAX_BYTES {
            bytes += text.len() + ",".len();
            kept.push(text);
        }
    }
    ((!kept.is_empty()).then(|| format!("[{}]", kept.join(","))), fleets.len() - kept.len())
}

/// Malformed text offers nothing.
pub(super) fn decode(text: &str) -> Vec<ScalableFleet> {
    let offers: Vec<Offer> = serde_json::from_str(text).unwrap_or_default();
    offers.into_iter().take(MAX_SCALABLE_FLEETS).map(ScalableFleet::from).collect()
}

impl From<ScalableFleet> for Offer {
    fn from(ScalableFleet { name, max_replicas, fresh }: ScalableFleet) -> Self {
        let pair = |Range { min, max }| [min, max];
        let Group { namespace, state: _, count, labels, varying, counters, lists, players, partial } = fresh;
        Self {
            namespace,
            name,
            max_replicas,
            count,
            labels,
            varying,
            counters: counters
                .into_iter()
                .map(|(key, it)| (key, [it.count, it.available].map(pair)))
                .collect(),
            lists: lists.into_iter().map(|(key, room)| (key, pair(room))).collect(),
            players: players.map(pair),
            partial,
        }
    }
}

impl From<Offer> for ScalableFleet {
    fn from(offer: Offer) -> Self {
        let range = |[min, max]: Pair| Range { min, max };
        let counter =
            |[count, available]: [Pair; 2]| CounterRange { count: range(count), available: range(available) };
        let fresh = Group {
            namespace: offer.namespace,
            state: WantedState::Ready,
            count: offer.count,
            labels: offer.labels,
            varying: offer.varying,
            counters: offer.counters.into_iter().map(|(key, it)| (key, counter(it))).collect(),
            lists: offer.lists.into_iter().map(|(key, room)| (key, range(room))).collect(),
            players: offer.players.map(range),
            partial: offer.partial,
        };
        Self { name: offer.name, max_replicas: offer.max_replicas, fresh }
    }
}
