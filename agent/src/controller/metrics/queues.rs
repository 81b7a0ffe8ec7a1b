//! The queue's metrics, with each kind of job shown as a queue of its own.

use std::time::Duration;

use prometheus::{HistogramVec, IntCounterVec, IntGaugeVec, Registry, exponential_buckets};

use crate::controller::queue::{Job, Outcome};

const QUEUES: [&str; 4] = ["gameservers", "gameserversets", "fleets", "fleetautoscalers"];

pub(in crate::controller) struct QueueMetrics {
    depth: IntGaugeVec,
    items: IntCounterVec,
    retries: IntCounterVec,
    waits: HistogramVec,
    runs: HistogramVec,
}

impl QueueMetrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let labels = &["queue_name"];
        let name = |end| format!("agones_k8s_client_workqueue_{end}");
        let counters = |end, help| {
            prometheus::register_int_counter_vec_with_registry!(name(end), help, labels, registry)
        };
        let gauges =
            |end, help| prometheus::register_int_gauge_vec_with_registry!(name(end), help, labels, registry);
        let histograms = |end, help| {
            let buckets = exponential_buckets(0.001, 4.0, 8)?;
            prometheus::register_histogram_vec_with_registry!(name(end), help, labels, buckets, registry)
        };
        let queues = Self {
            depth: gauges("depth", "Jobs that are due.")?,
            items: counters("items_total", "Jobs started.")?,
            retries: counters("retries_total", "Jobs that must be tried again.")?,
            waits: histograms("latency_seconds", "Time from when a job was due until it started.")?,
            runs: histograms("work_duration_seconds", "Time that a job took.")?,
        };
        for queue in QUEUES {
            queues.depth.with_label_values(&[queue]);
            queues.items.with_label_values(&[queue]);
            queues.retries.with_label_values(&[queue]);
            queues.waits.with_label_values(&[queue]);
            queues.runs.with_label_values(&[queue]);
        }
        Ok(queues)
    }

    pub(in crate::controller) fn started(&self, job: &Job, waited: Duration) {
        self.items.with_label_values(&[queue_of(job)]).inc();
        self.waits.with_label_values(&[queue_of(job)]).observe(waited.as_secs_f64());
    }

    pub(in crate::controller) fn finished(&self, job: &Job, outcome: Outcome, took: Duration) {
        self.runs.with_label_values(&[queue_of(job)]).observe(took.as_secs_f64());
        let is_retried = matches!(outcome, Outcome::Failed | Outcome::Throttled);
        self.retries.with_label_values(&[queue_of(job)]).inc_by(is_retried.into());
    }

    pub(super) fn set_depths(&self, due: &[&Job]) {
        for queue in QUEUES {
            let depth = due.iter().filter(|job| queue_of(job) == queue).count();
            self.depth.with_label_values(&[queue]).set(depth.try_into().unwrap_or(i64::MAX));
        }
    }
}

fn queue_of(job: &Job) -> &'static str {
    let [servers, sets, fleets, autoscalers] = QUEUES;
    match job {
        Job::Server(_) => servers,
        Job::Set(_) => sets,
        Job::Fleet(_) => fleets,
        Job::Autoscaler(_) => autoscalers,
    }
}
