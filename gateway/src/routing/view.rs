//! What routing may know of the endpoints.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_model::attempt::Keyed;
use muster_model::report::AgentProblem;
use muster_model::request::Selector;
use muster_model::shortage::Shortage;
use tokio::time::Instant;

/// An endpoint's position among those of one routing table.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EndpointId(pub(crate) usize);

/// A failover asks only about the endpoints that it gets to, so a call costs the same with 3 clusters as with 500.
pub(crate) trait View {
    fn endpoint(&self, id: EndpointId) -> EndpointSnapshot;

    /// False if its latest report or answer says that it has no such server.
    fn may_match(&self, id: EndpointId, namespace: &str, selectors: &[Selector]) -> bool;

    /// Whether it is up, and has not reported that it has no such server. Earlier answers do not count.
    fn is_worth_asking(&self, id: EndpointId, namespace: &str, selectors: &[Selector]) -> bool;

    /// A Fleet whose servers would match, and why it has none.
    fn shortage(&self, _: EndpointId, _namespace: &str, _: &[Selector]) -> Option<Arc<Shortage>> {
        None
    }

    /// False while it has as many attempts in flight as it can answer within that patience.
    fn has_room(&self, id: EndpointId, patience: Patience) -> bool;

    /// When the key expires there, if it is known to have it.
    fn key_expiry(&self, id: EndpointId, key: &Keyed, namespace: &str) -> Option<Instant>;

    /// A number in `0.0..1.0`, evenly spread.
    fn random(&self) -> f64;

    /// Takes one retry from the gateway's budget, if there is one.
    fn take_retry(&self) -> bool;
}

/// How long an attempt can wait.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Patience {
    pub(crate) total: Duration,
    /// Behind other writes. Set while the call has another cluster to spill to.
    pub(crate) max_queue: Option<Duration>,
}

#[derive(Debug, Clone)]
pub(crate) struct EndpointSnapshot {
    /// The part of its usual traffic that it should get: 0 while it is down or ejected, and under 1 in slow start.
    pub(crate) traffic_share: f64,
    pub(crate) protocol: Protocol,
    /// Since it was last heard from.
    pub(crate) silence: Duration,
    pub(crate) round_trip: Option<Duration>,
    pub(crate) problem: Option<EndpointProblem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Unknown,
    /// It speaks the gateway-agent protocol.
    Agent,
    /// It has only the allocation API.
    Plain,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum EndpointProblem {
    Down {
        reason: DownReason,
        since: Timestamp,
        length: Duration,
    },
    /// It shows signs of life, but attempts on it fail or hang.
    Ejected,
    /// Not yet for long enough to be down.
    Silent(Duration),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum DownReason {
    Silent,
    Unreachable(Arc<str>),
    Agent(AgentProblem),
    NotServing,
    /// A proxy says that it cannot reach it, in these words.
    BehindProxy(Arc<str>),
}

impl EndpointSnapshot {
    pub(crate) fn is_up(&self) -> bool {
        self.traffic_share > 0.0
    }

    /// An agent that cannot allocate still takes calls.
    pub(crate) fn is_reachable(&self) -> bool {
        !matches!(&self.problem, Some(EndpointProblem::Down { reason, .. }) if !matches!(reason, DownReason::Agent(_)))
    }
}
