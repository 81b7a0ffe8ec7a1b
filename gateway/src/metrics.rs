//! The gateway's metrics. Label values come from closed sets or from policies, never from a request.

use std::time::Duration;

use muster_model::allocation::{FailureKind, LATENCY_BUCKETS};
use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, Registry};

use crate::route::Ending;

pub(crate) struct Metrics {
    requests: IntCounterVec,
    duration: Histogram,
    attempts: IntCounterVec,
    pub(crate) policies: IntGauge,
    pub(crate) policy_errors: IntGauge,
    pub(crate) policy_source_ok: IntGauge,
}

/// Holds its series, so that a call which outlives its cluster cannot bring them back.
pub(crate) struct ClusterMetrics {
    attempts: [IntCounter; Ending::ALL.len()],
}

impl Metrics {
    pub(crate) fn register(registry: &Registry) -> prometheus::Result<Self> {
        use prometheus::{
            register_histogram_with_registry as histogram,
            register_int_counter_vec_with_registry as counters, register_int_gauge_with_registry as gauge,
        };
        Ok(Self {
            requests: counters!(
                "muster_gateway_requests_total",
                "Allocation requests, by outcome.",
                &["outcome"],
                registry
            )?,
            duration: histogram!(
                "muster_gateway_request_duration_seconds",
                "Time to answer an allocation request, failover included.",
                LATENCY_BUCKETS.to_vec(),
                registry
            )?,
            attempts: counters!(
                "muster_gateway_attempts_total",
                "Attempts at a cluster, by how they ended.",
                &["cluster", "outcome"],
                registry
            )?,
            policies: gauge!("muster_policies", "Policies in use.", registry)?,
            policy_errors: gauge!(
                "muster_policy_errors",
                "Policies that are skipped because they are broken.",
                registry
            )?,
            policy_source_ok: gauge!(
                "muster_policy_source_ok",
                "0 while the policy files are broken or the API server cannot be watched.",
                registry
            )?,
        })
    }

    pub(crate) fn count_request(&self, failure: Option<FailureKind>, took: Duration) {
        self.requests.with_label_values(&[failure.map_or("allocated", FailureKind::as_str)]).inc();
        self.duration.observe(took.as_secs_f64());
    }

    pub(crate) fn cluster(&self, name: &str) -> ClusterMetrics {
        ClusterMetrics {
            attempts: Ending::ALL.map(|ending| self.attempts.with_label_values(&[name, ending.as_str()])),
        }
    }

    pub(crate) fn forget_cluster(&self, name: &str) {
        for ending in Ending::ALL {
            self.attempts.remove_label_values(&[name, ending.as_str()]).ok();
        }
    }
}

impl ClusterMetrics {
    pub(crate) fn count_attempt(&self, ending: Ending) {
        self.attempts[ending as usize].inc();
    }
}
