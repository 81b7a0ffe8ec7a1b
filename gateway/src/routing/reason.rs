//! Why a cluster did or did not serve a request.

use std::sync::Arc;
use std::time::Duration;

use muster_model::admin_api::Verdict;
use muster_model::allocation::Failure;
use muster_model::shortage::Shortage;
use muster_proto::allocation::Millis;

use super::outcome::AttemptOutcome;
use super::view::EndpointProblem;

/// How likely an endpoint is to serve a request. Best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readiness {
    Ready,
    SlowStart,
    NoCapacity,
    Down,
}

/// Why a request turned from the cluster that the policies put first.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FailoverReason {
    Skipped(Readiness),
    Failed(AttemptOutcome),
}

/// Why the policies keep a request from a cluster.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Exclusion {
    NotSelected,
    NotRequired,
    Drained(Arc<str>),
    ZeroWeight,
    BrokenPolicy(Arc<str>),
    TooFar { latency: Option<Millis>, cap: Millis },
}

/// How far a cluster's region is from a request's players.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Latency {
    NotGiven,
    NotMeasured,
    Worst(Millis),
}

impl From<Option<Millis>> for Latency {
    fn from(measured: Option<Millis>) -> Self {
        measured.map_or(Self::NotMeasured, Self::Worst)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Reason {
    Excluded(Exclusion),
    /// It is drained, and has no running match that suits.
    NothingToJoin(Arc<str>),
    NoCapacity {
        report_age: Duration,
        shortage: Option<Arc<Shortage>>,
    },
    Down(Option<EndpointProblem>),
    SlowStart {
        traffic_share: f64,
    },
    Allocated,
    Replayed,
    WouldTry {
        is_last_resort: bool,
    },
    Failed {
        failure: Failure,
        problem: Option<EndpointProblem>,
        drain: Option<Arc<str>>,
        shortage: Option<Arc<Shortage>>,
    },
    CallerLeft,
    NotReached,
    LessPreferred {
        winner: Arc<str>,
    },
    Farther {
        winner: Arc<str>,
        theirs: Millis,
    },
    LowerPriority {
        winner: Arc<str>,
        own: u32,
        theirs: u32,
    },
    LostDraw {
        winner: Arc<str>,
        own: u128,
        theirs: u128,
    },
}

impl Reason {
    pub(crate) fn verdict(&self) -> Verdict {
        use Reason::*;
        match self {
            Excluded(_) => Verdict::RuledOut,
            NothingToJoin(_) | NoCapacity { .. } | Down(_) | SlowStart { .. } => Verdict::Skipped,
            Allocated | Replayed | WouldTry { .. } => Verdict::Chosen,
            Failed { .. } | CallerLeft => Verdict::Failed,
            NotReached | LessPreferred { .. } | Farther { .. } | LowerPriority { .. } | LostDraw { .. } => {
                Verdict::NotNeeded
            }
        }
    }
}
