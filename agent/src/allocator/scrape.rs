//! The allocator's series under Agones' names. They are brought up to date at each scrape.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::labels::FLEET_LABEL;
use muster_model::request::AllocationRequest;
use muster_model::resources::Scheduling;
use parking_lot::Mutex;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{HistogramOpts, HistogramVec, IntGauge, Opts, Registry};

use super::core::Core;

const NONE: &str = "none";
const ALLOCATED: &str = "Allocated";
const BUCKETS: [f64; 11] = [0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 3.0];
/// Further fleets count as `none`.
const MAX_FLEETS: usize = 1000;

#[derive(Clone)]
pub(super) struct Scraped {
    core: Weak<Core>,
    durations: HistogramVec,
    /// Those that have a series.
    fleets: Arc<Mutex<HashSet<String>>>,
    failing: IntGauge,
}

/// What the labels need of a request.
pub(super) struct Asked {
    scheduling: Scheduling,
    is_multi_cluster: bool,
    sets_fleet_label: bool,
}

impl From<&AllocationRequest> for Asked {
    fn from(request: &AllocationRequest) -> Self {
        Self {
            scheduling: request.scheduling,
            is_multi_cluster: request.multi_cluster.is_some(),
            sets_fleet_label: request.actions.metadata.labels.contains_key(FLEET_LABEL),
        }
    }
}

impl Scraped {
    pub(super) fn register(core: &Arc<Core>, registry: &Registry) -> prometheus::Result<Self> {
        let durations = HistogramOpts::new(
            "agones_gameserver_allocations_duration_seconds",
            "Time to answer an allocation: Allocated, UnAllocated, Contention or error. fleet_name is none for a failure, \
                 a multi-cluster request, a request that sets that label, and any Fleet beyond 1,000. cluster_name is always none.",
        );
        let labels = ["fleet_name", "cluster_name", "is_multicluster", "status", "scheduling_strategy"];
        let failing = Opts::new(
            "agones_healthcheck_status",
            "The check kubernetes-api is 1 while the agent cannot allocate.",
        );
        let scraped = Self {
            core: Arc::downgrade(core),
            durations: HistogramVec::new(durations.buckets(BUCKETS.into()), &labels)?,
            fleets: Arc::default(),
            failing: IntGauge::with_opts(failing.const_label("check", "kubernetes-api"))?,
        };
        registry.register(Box::new(scraped.clone()))?;
        Ok(scraped)
    }

    pub(super) fn count(&self, asked: &Asked, outcome: &Result<Allocation, Failure>, took: Duration) {
        let status = match outcome.as_ref().map_err(|failure| failure.kind) {
            Ok(_) => ALLOCATED,
            Err(FailureKind::Full) => "UnAllocated",
            Err(FailureKind::Contention) => "Contention",
            Err(_) => "error",
        };
        let server = outcome.as_ref().ok().filter(|_| !asked.is_multi_cluster && !asked.sets_fleet_label);
        let mut fleets = self.fleets.lock();
        let fleet = server.and_then(|server| server.labels.get(FLEET_LABEL)).filter(|fleet| {
            !["", NONE].contains(&fleet.as_str())
                && (fleets.contains(*fleet) || fleets.len() < MAX_FLEETS && fleets.insert((*fleet).clone()))
        });
        let labels =
            labels(fleet.map_or(NONE, String::as_str), asked.is_multi_cluster, status, asked.scheduling);
        self.durations.with_label_values(&labels).observe(took.as_secs_f64());
    }

    fn forget_empty_fleets(&self, core: &Arc<Core>) {
        let mut empty = self.fleets.lock().clone();
        core.with_cache(|cache| empty.retain(|fleet| !cache.fleets.has_servers(fleet)));
        let mut fleets = self.fleets.lock();
        for fleet in empty {
            fleets.remove(&fleet);
            for scheduling in [Scheduling::Packed, Scheduling::Distributed] {
                self.durations.remove_label_values(&labels(&fleet, false, ALLOCATED, scheduling)).ok();
            }
        }
    }
}

fn labels<'a>(
    fleet: &'a str,
    is_multi_cluster: bool,
    status: &'a str,
    scheduling: Scheduling,
) -> [&'a str; 5] {
    let scheduling = match scheduling {
        Scheduling::Packed => "Packed",
        Scheduling::Distributed => "Distributed",
    };
    [fleet, NONE, if is_multi_cluster { "true" } else { "false" }, status, scheduling]
}

impl Collector for Scraped {
    fn desc(&self) -> Vec<&Desc> {
        [self.durations.desc(), self.failing.desc()].concat()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Some(core) = self.core.upgrade() else { return Vec::new() };
        self.forget_empty_fleets(&core);
        self.failing.set(core.problem().is_some().into());
        [self.durations.collect(), self.failing.collect()].concat()
    }
}
