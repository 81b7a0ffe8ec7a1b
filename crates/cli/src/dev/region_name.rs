//! The three regions of `muster dev`, and their priorities, weights and distances.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum RegionName {
    EuWest,
    UsEast,
    ApSouth,
}

impl RegionName {
    /// Where the things go that can exist only once.
    pub(super) const FIRST: Self = Self::EuWest;

    /// The one whose agent dials the gateway.
    pub(super) const LINKED: Self = Self::ApSouth;

    pub(super) fn priority_and_weight(self) -> (u32, u32) {
        match self {
            Self::EuWest => (1, 70),
            Self::UsEast => (1, 30),
            Self::ApSouth => (2, 100),
        }
    }

    /// Made up. The nearest has the last priority, so that latency is seen to decide.
    pub(super) fn ping_delay(self) -> Duration {
        Duration::from_millis(match self {
            Self::EuWest => 140,
            Self::UsEast => 80,
            Self::ApSouth => 20,
        })
    }
}

impl fmt::Display for RegionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}
