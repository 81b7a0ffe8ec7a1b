//! What an operator can tune.

use std::net::SocketAddr;
use std::time::Duration;

use muster_net::{Address, ClientSecurity, Links, ServerTls};
use muster_proto::allocation::{Callers, HeaderMapping};
use muster_proto::peer::Dial;

use crate::region_cas::CaStore;

#[derive(Clone)]
pub struct Settings {
    pub local_agent: Option<LocalAgent>,
    pub headers: HeaderMapping,
    pub callers: Callers,
    pub timing: Timing,
    /// For calls without `muster-wait`.
    pub default_wait: Duration,
    /// Regions within this of the nearest count as equally near.
    pub latency_tolerance: Duration,
    pub dial: Dial,
    pub links: Option<LinkSettings>,
    /// Without one, only the CAs in policies are trusted.
    pub ca_store: Option<CaStore>,
    /// Those of its own port, for the status to show their expiry and the clients that were refused.
    pub tls: Option<ServerTls>,
    /// Makes draws and attempt ids repeatable, for simulations. Ids must not be guessable otherwise.
    pub seed: Option<u64>,
}

/// Serves requests without `multiClusterSetting`, and policies without endpoints.
#[derive(Clone)]
pub struct LocalAgent {
    pub address: Address,
    pub security: ClientSecurity,
}

/// For a gateway that accepts links.
#[derive(Clone)]
pub struct LinkSettings {
    pub links: Links,
    /// That of the link port.
    pub address: SocketAddr,
    /// The longest that readiness waits for the first links.
    pub wait: Duration,
}

#[derive(Debug, Clone, Copy)]
pub struct Timing {
    /// The longest wait for one cluster while others remain to be tried.
    pub attempt: Duration,
    /// How long a nearby cluster may say nothing before it is down.
    pub silence: Duration,
    /// The longest that a cluster takes to get its whole share back.
    pub recovery: Duration,
    /// How long a "full" answer keeps a cluster at the back for the same request.
    pub full_memory: Duration,
}

impl Timing {
    /// How long an endpoint this far away may say nothing before it is down. The first dial has no measurement to
    /// go by, and must be able to cross an ocean three times.
    pub(crate) fn silence_at(&self, round_trip: Option<Duration>) -> Duration {
        self.silence + round_trip.map_or(self.silence, distance_allowance)
    }
}

/// Enough for a dial, or for TCP to send a lost packet again twice.
pub(crate) fn distance_allowance(round_trip: Duration) -> Duration {
    (4 * round_trip).min(Duration::from_secs(3))
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            local_agent: None,
            headers: HeaderMapping::default(),
            callers: Callers::default(),
            timing: Timing::default(),
            default_wait: Duration::ZERO,
            latency_tolerance: Duration::from_millis(10),
            dial: muster_proto::peer::grpc(),
            links: None,
            ca_store: None,
            tls: None,
            seed: None,
        }
    }
}

impl Default for Timing {
    fn default() -> Self {
        let seconds = Duration::from_secs;
        Self { attempt: seconds(5), silence: seconds(1), recovery: seconds(5), full_memory: seconds(1) }
    }
}
