//! What the callers saw, what the API servers hold, and how gateways ended.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Instant;

use tonic::Code;

pub(crate) const REGIONS: [&str; 2] = ["east", "west"];

/// Calls are numbered from 1, in the order in which they start.
pub(crate) type CallId = usize;
pub(crate) type Calls = BTreeMap<CallId, Call>;
pub(crate) type Servers = BTreeMap<ServerId, Stored>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Takes a Ready server.
    Plain,
    /// The same with an idempotency key. After a failure it tries the other gateway.
    Keyed,
    /// Takes a seat in a lobby.
    Join,
}

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) kind: Kind,
    /// The region that its policies put first.
    pub(crate) home: &'static str,
    pub(crate) tries: Vec<Try>,
}

#[derive(Debug, Clone)]
pub(crate) struct Try {
    pub(crate) gateway: usize,
    pub(crate) during: Range<Instant>,
    pub(crate) outcome: Outcome,
}

#[derive(Debug, Clone)]
pub(crate) enum Outcome {
    Given(ServerId),
    Refused(Code),
    NoAnswer,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ServerId {
    pub(crate) region: String,
    pub(crate) name: String,
}

#[derive(Debug)]
pub(crate) struct Stored {
    pub(crate) state: String,
    /// Every call that was ever written to it, or that has a seat in it if it is a lobby.
    pub(crate) marks: BTreeSet<CallId>,
}

#[derive(Debug)]
pub(crate) struct GatewayEnd {
    pub(crate) gateway: usize,
    /// From when all its earlier work was known to be settled, until it was gone.
    pub(crate) unsettled: Range<Instant>,
    pub(crate) exit: Exit,
}

#[derive(Debug)]
pub(crate) enum Exit {
    Killed,
    /// With the regions for which it logged a dropped release.
    Stopped {
        unreached: Vec<String>,
    },
}

impl Call {
    pub(crate) fn given(&self) -> Option<&ServerId> {
        match &self.tries.last()?.outcome {
            Outcome::Given(server) => Some(server),
            Outcome::Refused(_) | Outcome::NoAnswer => None,
        }
    }
}
