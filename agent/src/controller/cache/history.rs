//! Metrics of servers' state changes. Each series belongs to a Fleet or a namespace, and goes with it.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use muster_model::labels::FLEET_LABEL;
use muster_model::resources::State;
use prometheus::{HistogramVec, IntCounterVec, Registry, exponential_buckets};

use super::object_store::{Cached, Changed, WriteThroughStore};
use super::server_view::ServerView;
use super::views::FleetView;
use crate::store::{Key, Object};

pub(in crate::controller) const NO_FLEET: &str = "none";

#[derive(Clone)]
pub(in crate::controller) struct Transitions {
    entered: IntCounterVec,
    allocated: IntCounterVec,
    stays: HistogramVec,
}

impl Transitions {
    pub(in crate::controller) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let counters = |name, help, labels| {
            prometheus::register_int_counter_vec_with_registry!(name, help, labels, registry)
        };
        let by_state = &["type", "fleet_name", "namespace"][..];
        Ok(Self {
            entered: counters("agones_gameservers_total", "Changes into each state.", by_state)?,
            allocated: counters(
                "agones_gameservers_allocations_total",
                "Changes into Allocated.",
                &["fleet_name", "namespace"],
            )?,
            stays: prometheus::register_histogram_vec_with_registry!(
                "agones_gameserver_state_duration",
                "Seconds that a server spent in the state that it left, if this controller saw it begin or it was the first.",
                by_state,
                exponential_buckets(1.0, 2.0, 15)?,
                registry
            )?,
        })
    }
}

pub(in crate::controller) struct StateHistory {
    series: Transitions,
    /// Every server, by namespace and name, with when its state began if that is known.
    since: HashMap<Arc<str>, HashMap<Arc<str>, Option<Timestamp>>>,
}

impl StateHistory {
    pub(in crate::controller) fn new(series: Transitions) -> Self {
        Self { series, since: HashMap::new() }
    }

    pub(in crate::controller) fn server_changed(
        &mut self,
        Changed { key, old, new }: &Changed<Key, Cached<ServerView>>,
        fleets: &WriteThroughStore<FleetView>,
        now: Timestamp,
    ) {
        let Some(new) = new else { return self.forget_server(key) };
        let since = self.since.entry(key.namespace.clone()).or_default().entry(key.name.clone()).or_default();
        let entered = new.view.state();
        let Some(old) = old.as_ref().filter(|old| old.object.metadata.uid == new.object.metadata.uid) else {
            *since = (entered <= State::Creating).then_some(new.view.created_at);
            return;
        };
        let left = old.view.state();
        if left == entered {
            return;
        }
        let fleet = fleet_of(&new.object, |fleet| fleets.get(fleet).is_some());
        let (fleet, namespace) = (&*fleet.name, &*fleet.namespace);
        self.series.entered.with_label_values(&[&format!("{entered:?}"), fleet, namespace]).inc();
        if entered == State::Allocated {
            self.series.allocated.with_label_values(&[fleet, namespace]).inc();
        }
        if let Some(began) = since.replace(now) {
            let seconds = now.duration_since(began).as_secs_f64().max(0.0);
            self.series.stays.with_label_values(&[&format!("{left:?}"), fleet, namespace]).observe(seconds);
        }
    }

    pub(in crate::controller) fn forget_fleet(&self, fleet: &Key) {
        let (fleet, namespace) = (&*fleet.name, &*fleet.namespace);
        self.series.allocated.remove_label_values(&[fleet, namespace]).ok();
        for state in State::ALL.map(|state| format!("{state:?}")) {
            self.series.entered.remove_label_values(&[&state, fleet, namespace]).ok();
            self.series.stays.remove_label_values(&[&state, fleet, namespace]).ok();
        }
    }

    fn forget_server(&mut self, key: &Key) {
        if let Some(neighbours) = self.since.get_mut(&key.namespace)
            && neighbours.remove(&key.name).is_some()
            && neighbours.is_empty()
        {
            self.since.remove(&key.namespace);
            self.forget_fleet(&Key::new(&key.namespace, NO_FLEET));
        }
    }
}

/// Once the Lease is lost, nothing would remove a deleted Fleet's series.
impl Drop for StateHistory {
    fn drop(&mut self) {
        self.series.entered.reset();
        self.series.allocated.reset();
        self.series.stays.reset();
    }
}

/// Anyone can write the label, so it counts only if it names a Fleet.
pub(in crate::controller) fn fleet_of(server: &Object, exists: impl Fn(&Key) -> bool) -> Key {
    let namespace = server.metadata.namespace.as_deref().unwrap_or_default();
    let fleet = server.label(FLEET_LABEL).map(|name| Key::new(namespace, name));
    fleet.filter(exists).unwrap_or_else(|| Key::new(namespace, NO_FLEET))
}
