//! The allocator's metrics. Every label value comes from a closed set.

use muster_proto::allocation::RequestMetrics;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Registry};

use crate::store::StoreError;

pub(super) struct Metrics {
    pub(super) requests: RequestMetrics,
    writes: IntCounterVec,
    pub(super) abandoned: IntCounterVec,
    pub(super) replays: IntCounter,
    pub(super) active: IntGauge,
    pub(super) malformed: IntCounter,
    pub(super) events_dropped: IntCounter,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let counters = |name, help, label| {
            prometheus::register_int_counter_vec_with_registry!(name, help, &[label], registry)
        };
        let counter = |name, help| prometheus::register_int_counter_with_registry!(name, help, registry);
        let gauge = |name, help| prometheus::register_int_gauge_with_registry!(name, help, registry);
        let metrics = Self {
            requests: RequestMetrics::register("muster_agent", registry)?,
            writes: counters(
                "muster_agent_writes_total",
                "The allocator's writes to GameServers: ok, conflict, refused, throttled, unreachable or unknown.",
                "result",
            )?,
            abandoned: counters(
                "muster_agent_abandoned_total",
                "Allocations whose caller had left: reclaimed, handed_on (a retry has it) or kept.",
                "outcome",
            )?,
            replays: counter("muster_agent_key_replays_total", "Retries that got their key's server again.")?,
            active: gauge(
                "muster_agent_allocator_active",
                "1 while this replica holds the allocator's Lease.",
            )?,
            malformed: counter(
                "muster_agent_malformed_servers_total",
                "GameServer updates that could not be read.",
            )?,
            events_dropped: counter(
                "muster_agent_events_dropped_total",
                "Kubernetes Events shed or refused.",
            )?,
        };
        // A series that starts at 1 hides its first event from `rate`.
        for outcome in ["reclaimed", "handed_on", "kept"] {
            metrics.abandoned.with_label_values(&[outcome]);
        }
        Ok(metrics)
    }

    pub(super) fn count_write(&self, error: Option<&StoreError>) {
        let result = match error {
            None => "ok",
            Some(StoreError::Conflict | StoreError::NotFound) => "conflict",
            Some(StoreError::Refused(_)) => "refused",
            Some(StoreError::Throttled) => "throttled",
            Some(StoreError::Unreachable(_)) => "unreachable",
            Some(StoreError::Unknown(_)) => "unknown",
        };
        self.writes.with_label_values(&[result]).inc();
    }
}
