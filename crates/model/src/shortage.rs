//! Why a Fleet is short of Ready servers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::labels::Labels;
use crate::request::{Selector, WantedState};

/// In one report.
pub const MAX_SHORTAGES: usize = 256;
pub const MAX_DETAIL_BYTES: usize = 400;

/// Those that are faults come first.
pub type Shortages = Arc<[Arc<Shortage>]>;

/// A Fleet that has no Ready server, or whose new servers keep failing to start.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Shortage {
    pub namespace: String,
    pub fleet: String,
    /// Those that its new servers would have.
    pub labels: Labels,
    pub cause: ShortageCause,
    /// The controller's own words, or what the agent saw. It may be empty.
    pub detail: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShortageCause {
    ScaledToZero,
    AllInUse,
    Starting,
    Crashing,
    ImagePull,
    Unschedulable,
    NoFreePort,
    Quota,
    Refused,
    NeverReady,
    NotCreated,
    Unusable,
    #[default]
    #[serde(other)]
    Other,
}

impl ShortageCause {
    /// Whether it takes an operator to end it, and none asked for it.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::ScaledToZero | Self::AllInUse | Self::Starting)
    }

    /// The name in metrics and logs.
    pub fn as_str(self) -> &'static str {
        self.texts().0
    }

    /// In plain words, said of the Fleet.
    pub fn describe(self, detail: &str) -> String {
        let words = self.texts().1;
        if detail.is_empty() { words.into() } else { format!("{words} ({detail})") }
    }

    fn texts(self) -> (&'static str, &'static str) {
        match self {
            Self::ScaledToZero => ("scaled_to_zero", "it is scaled to zero"),
            Self::AllInUse => ("all_in_use", "all its servers are in use"),
            Self::Starting => ("starting", "its servers are starting"),
            Self::Crashing => ("crashing", "its servers crash before they are Ready"),
            Self::ImagePull => ("image_pull", "its image cannot be pulled"),
            Self::Unschedulable => ("unschedulable", "its Pods fit on no node"),
            Self::NoFreePort => ("no_free_port", "there is no free port for its servers"),
            Self::Quota => ("quota", "a quota refuses its servers"),
            Self::Refused => ("refused", "its servers or their Pods are refused"),
            Self::NeverReady => ("never_ready", "its servers do not become Ready"),
            Self::NotCreated => ("not_created", "its servers are not being created"),
            Self::Unusable => ("unusable", "its Ready servers cannot be allocated"),
            Self::Other => ("other", "its servers do not start"),
        }
    }
}

impl Shortage {
    /// Whether these selectors ask for the Ready servers that it lacks.
    pub fn concerns(&self, namespace: &str, selectors: &[Selector]) -> bool {
        self.namespace == namespace
            && selectors.iter().any(|it| it.state == WantedState::Ready && it.labels.matches(&self.labels))
    }

    /// The faults in `new` that are not in `old`. A detail may name a server, so a change in it is no news.
    pub fn new_faults<'a>(old: &[Arc<Self>], new: &'a [Arc<Self>]) -> impl Iterator<Item = &'a Self> {
        let is_known = |it: &Self| {
            old.iter()
                .any(|old| old.cause == it.cause && old.fleet == it.fleet && old.namespace == it.namespace)
        };
        new.iter().map(Arc::as_ref).filter(move |it| it.cause.is_fault() && !is_known(it))
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fleet {}/{}: {}", self.namespace, self.fleet, self.cause.describe(&self.detail))
    }
}
