//! The allocator's metrics. Every label value comes from a closed set.

use std::time::Duration;

use muster_model::allocation::{FailureKind, LATENCY_BUCKETS};
use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, Registry};

use crate::store::StoreError;

pub(super) struct Metrics {
    requests: IntCounterVec,
    duration: Histogram,
    writes: IntCounterVec,
    waiting: IntGauge,
    pub(super) malformed: IntCounter,
    pub(super) events_dropped: IntCounter,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        use prometheus::{
            register_histogram_with_registry as histogram,
            register_int_counter_vec_with_registry as counters,
            register_int_counter_with_registry as counter, register_int_gauge_with_registry as gauge,
        };
        Ok(Self {
            requests: counters!(
                "muster_agent_requests_total",
                "Allocation requests, by outcome.",
                &["outcome"],
                registry
            )?,
            duration: histogram!(
                "muster_agent_request_duration_seconds",
                "Time to answer an allocation request.",
                LATENCY_BUCKETS.to_vec(),
                registry
            )?,
            writes: counters!(
                "muster_agent_writes_total",
                "The allocator's writes to GameServers, by result.",
                &["result"],
                registry
            )?,
            waiting: gauge!(
                "muster_agent_requests_waiting",
                "Allocation requests that wait for a write.",
                registry
            )?,
            malformed: counter!(
                "muster_agent_malformed_servers_total",
                "GameServer updates whose status could not be read.",
                registry
            )?,
            events_dropped: counter!(
                "muster_agent_events_dropped_total",
                "Kubernetes Events that were shed or refused.",
                registry
            )?,
        })
    }

    /// Counts a request as waiting until the guard is dropped.
    pub(super) fn wait(&self) -> impl Drop + '_ {
        struct Waiting<'a>(&'a IntGauge);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.0.dec();
            }
        }
        self.waiting.inc();
        Waiting(&self.waiting)
    }

    pub(super) fn count_request(&self, failure: Option<FailureKind>, took: Duration) {
        self.requests.with_label_values(&[failure.map_or("allocated", FailureKind::as_str)]).inc();
        self.duration.observe(took.as_secs_f64());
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
