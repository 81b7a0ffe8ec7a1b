//! The three regions of `muster dev`, and their priorities and weights.

use std::fmt;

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

    pub(super) fn priority_and_weight(self) -> (u32, u32) {
        match self {
            Self::EuWest => (1, 70),
            Self::UsEast => (1, 30),
            Self::ApSouth => (2, 100),
        }
    }
}

impl fmt::Display for RegionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}
