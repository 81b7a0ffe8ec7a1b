//! How a watch trades the API server's load against noticing trouble soon.

use std::time::Duration;

use crate::Backoff;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Notices silence within seconds. For the one watch that allocations depend on.
    Close,
    /// Notices silence in about a minute, and is back within seconds of a short outage.
    Prompt,
    /// For a process of which a cluster has thousands.
    Patient,
}

impl Pace {
    /// How long the API server is asked to keep a watch open, in seconds. An idle watch can only be told from
    /// a silent one when it is due to end.
    pub(super) fn term(self, is_current: bool, chance: f64) -> u32 {
        let (least, most) = match self {
            Self::Patient => (300, 600),
            // So that an idle watch soon proves itself.
            _ if !is_current => (1, 1),
            Self::Close => (4, 4),
            Self::Prompt => (45, 60),
        };
        least + (f64::from(most - least) * chance) as u32
    }

    /// How long a watch may be silent past its term.
    pub(super) fn grace(self) -> Duration {
        match self {
            Self::Close => Duration::from_secs(2),
            Self::Prompt => Duration::from_secs(5),
            Self::Patient => Duration::from_secs(30),
        }
    }

    pub(super) fn retries(self) -> Backoff {
        let (first_millis, factor, longest) = match self {
            Self::Close => (100, 2.0, 3),
            // A pause is about a fifth of the outage so far.
            Self::Prompt => (400, 1.15, 30),
            Self::Patient => (1000, 2.0, 30),
        };
        Backoff { first: Duration::from_millis(first_millis), factor, longest: Duration::from_secs(longest) }
    }

    /// Between listings that follow each other with no working watch in between.
    pub(super) fn listings(self) -> Backoff {
        let (first, longest) = match self {
            Self::Close => (2, 20),
            Self::Prompt => (5, 60),
            Self::Patient => (30, 120),
        };
        Backoff { first: Duration::from_secs(first), factor: 2.0, longest: Duration::from_secs(longest) }
    }
}
