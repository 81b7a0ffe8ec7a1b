//! What an agent tells each gateway, several times a second.

use std::sync::Arc;
use std::time::Duration;

use crate::attempt::{ClusterRef, PendingRelease, Scope, StoredKey};
use crate::capacity::Summary;
use crate::demand::ScalableFleet;
use crate::digest::Digest;
use crate::labels::Labels;
use crate::ping::PingAddress;
use crate::shortage::Shortages;

/// The longest pause between two reports.
pub const BEAT: Duration = Duration::from_millis(250);
pub const UNHEALTHY_WINDOW: Duration = Duration::from_hours(1);
/// Of [`UnhealthyServers`] in one report.
pub const MAX_UNHEALTHY_SETS: usize = 128;
/// Of [`AdvertisedCa`]s in one report.
pub const MAX_ADVERTISED_CAS: usize = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    /// Why it cannot allocate, if it cannot.
    pub problem: Option<AgentProblem>,
    /// The listener's own scope, with which it can tell its keys among `keys`.
    pub scope: Scope,
    /// Whole, and only when the servers have changed.
    pub capacity: Option<Arc<Summary>>,
    /// Keys not yet sent on this stream, and how long each lasts.
    pub keys: Vec<(StoredKey, Duration)>,
    /// It goes by an earlier `--callers` file.
    pub callers_file_broken: bool,
    /// More keys follow at once.
    pub more_keys: bool,
    /// Absent until the agent has read its Lease.
    pub agent: Option<AgentInfo>,
    /// Releases for other clusters that gateways left with this agent, and that none has settled.
    pub releases: Vec<PendingRelease>,
    /// Whole, in a stream's first report and then only when it has changed.
    pub scalable: Option<Arc<[ScalableFleet]>>,
    /// Where players measure their latency to it. Sent as `scalable` is.
    pub ping: Option<Arc<[PingAddress]>>,
    /// Sent as `scalable` is.
    pub unhealthy: Option<Arc<[UnhealthyServers]>>,
    /// Sent as `scalable` is.
    pub shortages: Option<Shortages>,
    /// Sent as `scalable` is.
    pub cas: Option<Arc<[AdvertisedCa]>>,
}

/// The certificate, as DER, of a CA that signs an agent's certificates or soon will.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AdvertisedCa(Vec<u8>);

impl AdvertisedCa {
    pub const MAX_BYTES: usize = 4096;

    pub fn new(der: Vec<u8>) -> Option<Self> {
        (der.len() <= Self::MAX_BYTES).then_some(Self(der))
    }

    pub fn der(&self) -> &[u8] {
        &self.0
    }
}

impl Report {
    /// Leaves out all that it says of other namespaces.
    pub fn keep_namespaces(&mut self, is_kept: impl Fn(&str) -> bool) {
        if let Some(summary) = self.capacity.as_mut().map(Arc::make_mut) {
            summary.groups.retain(|it| is_kept(&it.namespace));
            summary.in_use.retain(|it| is_kept(&it.namespace));
        }
        retain(&mut self.scalable, |it| is_kept(&it.fresh.namespace));
        retain(&mut self.shortages, |it| is_kept(&it.namespace));
        retain(&mut self.unhealthy, |it| is_kept(&it.namespace));
    }
}

fn retain<T: Clone>(list: &mut Option<Arc<[T]>>, is_kept: impl Fn(&T) -> bool) {
    *list = list.as_ref().map(|all| all.iter().filter(|it| is_kept(it)).cloned().collect());
}

/// The servers of one GameServerSet that turned Unhealthy within [`UNHEALTHY_WINDOW`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UnhealthyServers {
    pub namespace: String,
    /// Those that they all had, with one value.
    pub labels: Labels,
    pub count: u64,
    /// Those of them that were Allocated.
    pub in_match: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AgentProblem {
    #[error("it is starting, or its API server does not answer")]
    Stalled,
    /// With the API server's words.
    #[error("its API server refuses to allocate GameServers: {0}")]
    WritesRefused(Arc<str>),
    #[error("its watch on GameServers is stale, so it cannot tell which servers it has")]
    StaleWatch,
    /// With the name that it knows the listener by.
    #[error("its --callers file does not list this gateway, whose certificate is {0}")]
    CallerDenied(Arc<str>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AgentInfo {
    pub id: AgentId,
    /// Its `--cluster-name`.
    pub name: Arc<str>,
}

/// The same for all replicas of one agent, and for no other agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AgentId(pub Digest);

impl ClusterRef {
    pub fn by_agent(agent: AgentId) -> Self {
        Self(Digest::of(&[b"cluster agent", agent.0.as_bytes()]))
    }
}
