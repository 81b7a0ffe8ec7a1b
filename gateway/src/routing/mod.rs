//! One request's way through the clusters: plan the order, make the attempts, sum up.

mod decision_log;
mod failover;
mod options;
pub(crate) mod outcome;
mod plan;
mod same_agent;
mod selection;
pub(crate) mod table;
mod timeouts;

use std::time::Duration;

use crate::upstream::full_answers::FullAnswers;
pub(crate) use decision_log::DecisionLog;
pub(crate) use failover::{Failover, Served};
pub use options::HeaderLabel;
pub(crate) use options::RoutingOptions;
pub(crate) use outcome::AttemptOutcome;
use parking_lot::Mutex;
use prometheus::IntCounterVec;
use rand::distr::{Distribution, StandardUniform};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
pub(crate) use selection::Selections;
use tower::retry::budget::TpsBudget;

use crate::metrics::Metrics;
use crate::upstream::releases::Releases;
use crate::{Settings, Timing};

const FAILOVER_REASONS: [&str; 7] =
    ["down", "recovering", "no_capacity", "full", "refused", "not_sent", "unknown"];

/// What all journeys share.
pub(crate) struct Router {
    pub(crate) releases: Releases,
    failovers: IntCounterVec,
    timing: Timing,
    full_answers: FullAnswers,
    /// Keeps a fault that every cluster shares from multiplying the load on them all.
    retry_budget: TpsBudget,
    rng: Mutex<StdRng>,
}

impl Router {
    pub(crate) fn new(settings: &Settings, metrics: &Metrics, releases: Releases) -> Self {
        for reason in FAILOVER_REASONS {
            metrics.failovers.with_label_values(&[reason]);
        }
        Self {
            releases,
            failovers: metrics.failovers.clone(),
            timing: settings.timing,
            full_answers: FullAnswers::new(settings.timing.full_memory),
            retry_budget: TpsBudget::new(Duration::from_secs(10), 10, 0.2),
            rng: Mutex::new(settings.seed.map_or_else(rand::make_rng, StdRng::seed_from_u64)),
        }
    }

    pub(crate) fn random<T>(&self) -> T
    where
        StandardUniform: Distribution<T>,
    {
        self.rng.lock().random()
    }
}
