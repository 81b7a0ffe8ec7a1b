//! The metrics of waiting.

use std::time::Duration;

use prometheus::{Gauge, HistogramVec, IntGauge, Registry};

/// How a wait ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Allocated,
    Expired,
    Left,
    Stopped,
}

/// In the order of [`Ending`].
const ENDINGS: [&str; 4] = ["allocated", "expired", "left", "stopped"];

pub(super) struct Metrics {
    pub(super) waiters: IntGauge,
    pub(super) longest: Gauge,
    durations: HistogramVec,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let durations = prometheus::register_histogram_vec_with_registry!(
            "muster_gateway_wait_duration_seconds",
            "Time that calls waited for a server, by how the wait ended: allocated, expired, left or stopped.",
            &["outcome"],
            vec![0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0],
            registry
        )?;
        ENDINGS.iter().for_each(|it| _ = durations.with_label_values(&[it]));
        Ok(Self {
            waiters: prometheus::register_int_gauge_with_registry!(
                "muster_gateway_waiters",
                "Calls that wait for a server. A wait counts neither as in flight nor as time to answer.",
                registry
            )?,
            longest: prometheus::register_gauge_with_registry!(
                "muster_gateway_longest_wait_seconds",
                "How long the oldest waiter has waited.",
                registry
            )?,
            durations,
        })
    }

    pub(super) fn count(&self, ending: Ending, waited: Duration) {
        self.durations.with_label_values(&[ENDINGS[ending as usize]]).observe(waited.as_secs_f64());
    }
}
