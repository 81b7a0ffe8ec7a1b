//! What the watches have shown: a few fields of each Fleet, and of only those servers that are not yet Ready, or only just.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::take;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use muster_model::capacity::Summary;
use muster_model::labels::{FLEET_LABEL, Labels};
use muster_model::request::WantedState;
use muster_model::resources::State;
use muster_model::shortage::{MAX_DETAIL_BYTES, MAX_SHORTAGES, Shortage, ShortageCause, Shortages};
use serde::Deserialize;

use super::diagnosis::{Facts, Start, StoredFleet, diagnose};
use super::early_crashes::EarlyCrashes;
use crate::runtime::EXITED_BEFORE_READY;
use crate::store::{Key, Object, WatchEvent};

/// Twice the longest pause between the starts of a crash loop.
const FAILURE_MEMORY: SignedDuration = SignedDuration::from_mins(10);
/// Servers can name any number of Fleets.
const MAX_FAILURES: usize = 4096;
/// Of one Fleet.
const MAX_LABEL_BYTES: usize = 1024;

type Fleets = HashMap<Key, (StoredFleet, Labels)>;

#[derive(Default)]
pub(super) struct Observed {
    /// Absent until they have been listed.
    fleets: Option<Fleets>,
    fleet_listing: Option<Fleets>,
    is_listing_servers: bool,
    /// By server, each with its Fleet.
    starting: BTreeMap<Key, (Key, Start)>,
    /// By Fleet.
    failures: HashMap<Key, (Start, Timestamp)>,
    early_crashes: EarlyCrashes,
    /// By Fleet: the latest finding, and since when it has held.
    findings: HashMap<Key, (ShortageCause, Timestamp)>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    state: Option<State>,
    node_name: Option<String>,
    ready_replicas: Option<u64>,
    message: Option<String>,
}

#[derive(Default, Deserialize)]
struct FleetSpec {
    replicas: Option<u64>,
    template: Option<Template>,
}

#[derive(Deserialize)]
struct Template {
    metadata: Option<Metadata>,
}

#[derive(Deserialize)]
struct Metadata {
    labels: Option<BTreeMap<String, serde_json::Value>>,
}

impl Observed {
    pub(super) fn fleet(&mut self, event: &WatchEvent) {
        match event {
            WatchEvent::ListStarted => self.fleet_listing = Some(Fleets::new()),
            WatchEvent::ListEnded => self.fleets = self.fleet_listing.take(),
            WatchEvent::Applied(object) | WatchEvent::Deleted(object) => {
                let Some(fleets) = self.fleet_listing.as_mut().or(self.fleets.as_mut()) else { return };
                if matches!(event, WatchEvent::Deleted(_)) || object.is_terminating() {
                    fleets.remove(&object.key());
                    self.failures.remove(&object.key());
                } else {
                    fleets.insert(object.key(), read_fleet(object));
                }
            }
        }
    }

    pub(super) fn server(&mut self, event: &WatchEvent, now: Timestamp) {
        match event {
            WatchEvent::ListStarted => (self.is_listing_servers, self.starting) = (true, BTreeMap::new()),
            WatchEvent::ListEnded => self.is_listing_servers = false,
            WatchEvent::Deleted(object) => {
                self.starting.remove(&object.key());
                self.early_crashes.forget(&object.key());
            }
            WatchEvent::Applied(object) => self.apply_server(object, now),
        }
    }

    fn apply_server(&mut self, object: &Object, now: Timestamp) {
        let key = object.key();
        let was_starting = self.starting.remove(&key).is_some();
        let Some(fleet) = object.label(FLEET_LABEL).filter(|it| !it.is_empty()) else { return };
        let Ok(status) = object.status::<Status>() else { return };
        let fleet = Key { namespace: key.namespace.clone(), name: fleet.into() };
        let start = Start {
            state: status.state.unwrap_or(State::PortAllocation),
            message: shortened(status.message),
            has_node: status.node_name.is_some_and(|it| !it.is_empty()),
            created_at: object.created_at(),
        };
        let has_failed = match start.state {
            State::Error => true,
            State::Unhealthy => was_starting || self.is_listing_servers,
            state => state == State::Shutdown && start.message == EXITED_BEFORE_READY,
        };
        self.early_crashes.observe(&key, &fleet, start.state, was_starting, now);
        if object.is_terminating() {
            return;
        }
        if start.state.is_before_ready() {
            self.starting.insert(key, (fleet, start));
        } else if has_failed && (self.failures.len() < MAX_FAILURES || self.failures.contains_key(&fleet)) {
            self.failures.insert(fleet, (start, now));
        } else if was_starting && start.state <= State::Allocated {
            self.failures.remove(&fleet);
        }
    }

    /// `None` while the servers are being listed.
    pub(super) fn shortages(&mut self, summary: &Summary, now: Timestamp) -> Option<Shortages> {
        if self.is_listing_servers {
            return None;
        }
        self.failures.retain(|_, (_, at)| now.duration_since(*at) < FAILURE_MEMORY);
        self.early_crashes.expire(now);
        let stock = stock(summary);
        let mut oldest = HashMap::<_, &Start>::new();
        for (fleet, start) in self.starting.values() {
            let known = oldest.entry(fleet).or_insert(start);
            *known = std::cmp::min_by_key(*known, start, |it| it.created_at);
        }
        let names: BTreeSet<_> = match &self.fleets {
            Some(fleets) => fleets.keys().collect(),
            None => oldest
                .keys()
                .copied()
                .chain(self.failures.keys())
                .chain(self.early_crashes.fleets())
                .collect(),
        };
        let (earlier, mut shortages) = (take(&mut self.findings), Vec::new());
        for key in names {
            let (stored, labels) =
                self.fleets.as_ref().and_then(|it| it.get(key)).map(|it| (&it.0, &it.1)).unzip();
            let [mut ready, in_use] = stock.get(&(&*key.namespace, &*key.name)).copied().unwrap_or_default();
            if summary.overflowed {
                // The summary may have left its servers out.
                ready = ready.max(stored.map_or(1, |it| it.ready));
            }
            let (oldest_starting, failed) =
                (oldest.get(key).copied(), self.failures.get(key).map(|it| &it.0));
            let crashes_early = self.early_crashes.has(key);
            let facts = Facts { stored, ready, in_use, oldest_starting, failed, crashes_early };
            let Some(finding) = diagnose(&facts, now) else { continue };
            let since = earlier.get(key).filter(|it| it.0 == finding.cause).map_or(now, |it| it.1);
            self.findings.insert(key.clone(), (finding.cause, since));
            let (cause, detail) = match now.duration_since(since).abs() >= finding.grace {
                true => (finding.cause, finding.detail.into()),
                false if ready == 0 => (ShortageCause::Starting, String::new()),
                false => continue,
            };
            let (namespace, fleet) = (key.namespace.to_string(), key.name.to_string());
            let mut labels = labels.cloned().unwrap_or_default();
            labels.insert(FLEET_LABEL.into(), fleet.clone());
            shortages.push(Shortage { namespace, fleet, labels, cause, detail });
        }
        shortages.sort_by_key(|it| !it.cause.is_fault());
        Some(shortages.into_iter().take(MAX_SHORTAGES).map(Arc::new).collect())
    }
}

/// The Ready servers and those in use, by namespace and Fleet.
fn stock(summary: &Summary) -> HashMap<(&str, &str), [u64; 2]> {
    let mut stock = HashMap::<_, [u64; 2]>::new();
    for group in &summary.groups {
        let Some(fleet) = group.labels.get(FLEET_LABEL) else { continue };
        let counts = stock.entry((&*group.namespace, &**fleet)).or_default();
        counts[usize::from(group.state == WantedState::Allocated)] += group.count;
    }
    for it in &summary.in_use {
        stock.entry((&*it.namespace, &*it.fleet)).or_default()[1] += it.allocated + it.reserved;
    }
    stock
}

fn read_fleet(object: &Object) -> (StoredFleet, Labels) {
    let (spec, status) = (object.spec::<FleetSpec>(), object.status::<Status>().unwrap_or_default());
    // One that cannot be read must not pass for one that is scaled to zero.
    let spec = spec.unwrap_or(FleetSpec { replicas: Some(u64::MAX), template: None });
    let mut bytes = 0;
    let labels = spec.template.and_then(|it| it.metadata?.labels).into_iter().flatten();
    let labels = labels.filter_map(|(key, value)| Some((key, value.as_str()?.to_owned()))).take_while(
        |(key, value)| {
            bytes += key.len() + value.len();
            bytes <= MAX_LABEL_BYTES
        },
    );
    let stored = StoredFleet {
        replicas: spec.replicas.unwrap_or_default(),
        ready: status.ready_replicas.unwrap_or_default(),
        message: shortened(status.message),
    };
    (stored, labels.collect())
}

fn shortened(message: Option<String>) -> String {
    let message = message.unwrap_or_default();
    message[..message.floor_char_boundary(MAX_DETAIL_BYTES)].into()
}
