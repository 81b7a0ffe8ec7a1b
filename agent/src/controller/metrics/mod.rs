//! The controller's metrics. Those named `agones_` are the ones that dashboards made for Agones ask for.

mod gauges;
mod queues;

use std::time::Duration;

use gauges::Gauges;
use prometheus::{Histogram, IntCounter, IntGauge, Registry};
use queues::QueueMetrics;

use super::cache::{Cache, Transitions};
use super::queue::Job;

pub(super) const NODE_SAMPLING: Duration = Duration::from_secs(15);
pub(super) struct Metrics {
    pub(super) active: IntGauge,
    pub(super) standing_down: IntGauge,
    queue_depth: IntGauge,
    pub(super) errors: IntCounter,
    pub(super) events_dropped: IntCounter,
    pub(super) gauges: Gauges,
    pub(super) transitions: Transitions,
    pub(super) queues: QueueMetrics,
    node_loads: Histogram,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        // Just above each number, so that a quantile comes out as that number.
        let loads = (0..=16).chain([32]).chain((40..=120).step_by(10)).map(|load| f64::from(load) + 0.00001);
        let counter = |name, help| prometheus::register_int_counter_with_registry!(name, help, registry);
        let gauge = |name, help| prometheus::register_int_gauge_with_registry!(name, help, registry);
        Ok(Self {
            active: gauge("muster_controller_active", "1 while this replica is the controller.")?,
            standing_down: gauge(
                "muster_controller_standing_down",
                "1 while Agones' controller is in charge.",
            )?,
            queue_depth: gauge("muster_controller_queue_depth", "Objects waiting to be looked at.")?,
            errors: counter("muster_controller_errors_total", "Steps that failed and will be retried.")?,
            events_dropped: counter(
                "muster_controller_events_dropped_total",
                "Kubernetes Events not written.",
            )?,
            gauges: Gauges::register(registry)?,
            transitions: Transitions::register(registry)?,
            queues: QueueMetrics::register(registry)?,
            node_loads: prometheus::register_histogram_with_registry!(
                "agones_gameservers_node_count",
                "Servers on a node, sampled for every node every 15 seconds.",
                loads.collect(),
                registry
            )?,
        })
    }

    pub(super) fn set_depth(&self, due: &[&Job]) {
        self.queue_depth.set(due.len().try_into().unwrap_or(i64::MAX));
        self.queues.set_depths(due);
    }

    pub(super) fn sample_nodes(&self, cache: &Cache) {
        if cache.has_ever_synced {
            cache.servers_per_node().into_iter().for_each(|servers| self.node_loads.observe(servers.into()));
        }
    }

    pub(super) fn set_inactive(&self) {
        self.active.set(0);
        self.set_depth(&[]);
    }
}
