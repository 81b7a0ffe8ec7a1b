//! The metrics that every server of this API has.

use muster_model::allocation::{Allocation, Failure, FailureKind};
use prometheus::{Histogram, IntCounterVec, IntGauge, Registry};
use tokio::time::Instant;

use super::callers::Access;
use super::outcomes::{self, ALLOCATED, CANCELLED};

#[derive(Clone)]
pub struct RequestMetrics {
    outcomes: IntCounterVec,
    duration: Histogram,
    in_flight: IntGauge,
}

/// One request. Dropped unfinished, it counts as cancelled.
pub struct Meter<'a> {
    metrics: &'a RequestMetrics,
    start: Instant,
    outcome: &'static str,
    access: Access,
}

impl RequestMetrics {
    /// In seconds: from a write to a nearby API server, past one failover, to the deadline.
    pub const LATENCY_BUCKETS: [f64; 13] =
        [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 1.5, 3.0, 10.0];

    pub fn register(prefix: &str, registry: &Registry) -> prometheus::Result<Self> {
        let metrics = Self {
            outcomes: prometheus::register_int_counter_vec_with_registry!(
                format!("{prefix}_requests_total"),
                "Allocation requests: allocated, cancelled, or the reply's muster-reason.",
                &["outcome"],
                registry
            )?,
            duration: prometheus::register_histogram_with_registry!(
                format!("{prefix}_request_duration_seconds"),
                "Time to answer an allocation request.",
                Self::LATENCY_BUCKETS.to_vec(),
                registry
            )?,
            in_flight: prometheus::register_int_gauge_with_registry!(
                format!("{prefix}_requests_in_flight"),
                "Allocation requests being served.",
                registry
            )?,
        };
        // A series that starts at 1 hides its first event from `rate`.
        for outcome in outcomes::all() {
            metrics.outcomes.with_label_values(&[outcome]);
        }
        Ok(metrics)
    }

    pub fn start(&self, access: Access) -> Meter<'_> {
        self.in_flight.inc();
        Meter { metrics: self, start: Instant::now(), outcome: CANCELLED, access }
    }

    pub fn count_refusal(&self, kind: FailureKind) {
        self.start(Access::Unrestricted).outcome = kind.as_str();
    }
}

/// While it lasts, the request is not in flight and its clock stands still.
pub struct Pause<'a, 'm> {
    meter: &'a mut Meter<'m>,
    start: Instant,
}

impl Drop for Pause<'_, '_> {
    fn drop(&mut self) {
        self.meter.metrics.in_flight.inc();
        self.meter.start += self.start.elapsed();
    }
}

impl<'m> Meter<'m> {
    pub fn pause(&mut self) -> Pause<'_, 'm> {
        self.metrics.in_flight.dec();
        Pause { meter: self, start: Instant::now() }
    }

    pub fn finish(mut self, outcome: &Result<Allocation, Failure>) {
        self.outcome = outcome.as_ref().map_or_else(|failure| failure.kind.as_str(), |_| ALLOCATED);
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.metrics.in_flight.dec();
        self.metrics.outcomes.with_label_values(&[self.outcome]).inc();
        if let Access::Listed(listed) = &self.access {
            listed.count(self.outcome);
        }
        self.metrics.duration.observe(self.start.elapsed().as_secs_f64());
    }
}
