use prometheus::{IntCounter, IntGauge, Registry};

pub(super) struct Metrics {
    pub(super) active: IntGauge,
    pub(super) queue_depth: IntGauge,
    pub(super) errors: IntCounter,
    pub(super) events_dropped: IntCounter,
}

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let metrics = Self {
            active: IntGauge::new("muster_controller_active", "1 while this replica is the controller.")?,
            queue_depth: IntGauge::new("muster_controller_queue_depth", "Objects waiting to be looked at.")?,
            errors: IntCounter::new(
                "muster_controller_errors_total",
                "Steps that failed and will be retried.",
            )?,
            events_dropped: IntCounter::new(
                "muster_controller_events_dropped_total",
                "Kubernetes Events not written.",
            )?,
        };
        registry.register(Box::new(metrics.active.clone()))?;
        registry.register(Box::new(metrics.queue_depth.clone()))?;
        registry.register(Box::new(metrics.errors.clone()))?;
        registry.register(Box::new(metrics.events_dropped.clone()))?;
        Ok(metrics)
    }
}
