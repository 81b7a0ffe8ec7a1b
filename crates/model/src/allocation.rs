//! How a request ends.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::labels::{Annotations, Labels};
use crate::resources::{Counter, List, NodeAddress, StatusPort};
use crate::validation::Invalid;

/// A server as its allocation left it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Allocation {
    pub name: String,
    pub address: String,
    pub addresses: Vec<NodeAddress>,
    pub ports: Vec<StatusPort>,
    pub node_name: String,
    /// [`Allocation::LOCAL`], or the endpoint that answered.
    pub source: String,
    pub labels: Labels,
    pub annotations: Annotations,
    pub counters: BTreeMap<String, Counter>,
    pub lists: BTreeMap<String, List>,
    /// Parts of the request that were skipped.
    pub warnings: Vec<String>,
}

impl Allocation {
    pub const LOCAL: &str = "local";
}

/// Why a request got no server. The message is for people; programs go by the kind.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FailureKind {
    /// The request is at fault, and would be anywhere.
    Invalid,
    /// No server matches.
    Full,
    /// Other writers kept taking the chosen server.
    Contention,
    /// No policy is selected, or none of those selected can be used.
    NoPolicy,
    /// The API server refused the write.
    WriteRefused,
    /// A bounded queue is full.
    Overloaded,
    /// Nothing that could serve the request can be reached.
    Unavailable,
    TimedOut,
    /// The caller may not allocate there.
    Denied,
    /// The caller is above its rate.
    RateLimited,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn full() -> Self {
        // Matchmakers written for Agones look for these words.
        Self::new(FailureKind::Full, "there is no available GameServer to allocate")
    }
}

impl From<Invalid> for Failure {
    fn from(invalid: Invalid) -> Self {
        Self::new(FailureKind::Invalid, invalid.to_string())
    }
}

impl FailureKind {
    /// The name in metrics, logs and the `muster-reason` header.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::Full => "full",
            Self::Contention => "contention",
            Self::NoPolicy => "no_policy",
            Self::WriteRefused => "write_refused",
            Self::Overloaded => "overloaded",
            Self::Unavailable => "unavailable",
            Self::TimedOut => "timed_out",
            Self::Denied => "denied",
            Self::RateLimited => "rate_limited",
        }
    }

    pub const ALL: [Self; 10] = [
        Self::Invalid,
        Self::Full,
        Self::Contention,
        Self::NoPolicy,
        Self::WriteRefused,
        Self::Overloaded,
        Self::Unavailable,
        Self::TimedOut,
        Self::Denied,
        Self::RateLimited,
    ];
}

/// How long a call may take when its caller sets no deadline.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// A longer deadline is cut to this, which bounds how long a call can hold a place in a queue.
pub const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// The time that a call gets, given the caller's own limit.
pub fn time_allowed(asked: Option<Duration>) -> Duration {
    asked.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT)
}
