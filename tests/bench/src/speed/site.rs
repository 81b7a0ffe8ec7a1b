//! Where the benchmark runs: on processes of its own, or on an external endpoint.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::ensure;
use muster_rig::{ControlPlane, Launch, Muster, PATIENCE, Policy};
use tokio::time::sleep;

use crate::external::External;
use crate::games::{Games, Kind};
use crate::haproxy::Haproxy;
use crate::load::{Ask, Credentials, Door, Pace, Summary};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Way {
    Direct,
    ThroughGateway,
}

pub(crate) enum Site {
    /// Nothing watches it but the allocator that a scenario asks for.
    Own {
        games: Games,
        plane: Box<ControlPlane>,
    },
    External(Box<External>),
}

impl Site {
    pub(crate) async fn own() -> Self {
        let plane = Box::new(ControlPlane::start_durable().await);
        Self::Own { games: Games::private(plane.namespace("games").await), plane }
    }

    pub(crate) fn games(&self) -> &Games {
        match self {
            Self::Own { games, .. } => games,
            Self::External(external) => &external.games,
        }
    }

    /// Gives an allocator that knows of every server.
    pub(crate) async fn allocator(&self, way: Way) -> anyhow::Result<Allocator> {
        let allocator = match self {
            Self::External(external) => {
                let gateway = external.gateway.as_ref().filter(|_| way == Way::ThroughGateway);
                Allocator::behind(gateway.unwrap_or(&external.allocator).clone())
            }
            Self::Own { games, plane } => {
                let (agent, namespace) = (Launch::agent(plane).start().await, &games.namespace.name);
                let front = match way {
                    Way::Direct => Allocator::at(agent.address, namespace),
                    Way::ThroughGateway => Allocator::gateway_to(agent.address, namespace).await,
                };
                Allocator { agent: Some(agent), ..front }
            }
        };
        // A watch keeps its order, so whoever has seen the last write has seen them all.
        self.games().add(Kind::Marker, 1).await?;
        allocator.wait_for_marker().await?;
        Ok(allocator)
    }
}

/// A process is absent if there is none, or if it is out of reach.
pub(crate) struct Allocator {
    pub(crate) door: Door,
    pub(crate) gateway: Option<Muster>,
    pub(crate) agent: Option<Muster>,
    haproxy: Option<Haproxy>,
}

/// A load's outcome, and its CPU time for each call that succeeded.
pub(crate) struct Measured {
    pub(crate) calls: Summary,
    pub(crate) agent_ms: Option<f64>,
    pub(crate) gateway_ms: Option<f64>,
    pub(crate) haproxy_ms: Option<f64>,
}

impl Allocator {
    fn behind(door: Door) -> Self {
        Self { door, gateway: None, agent: None, haproxy: None }
    }

    pub(crate) fn at(address: SocketAddr, namespace: &str) -> Self {
        Self::behind(Door::direct(address, namespace, Credentials::usual()))
    }

    pub(crate) async fn haproxy_to(address: SocketAddr, namespace: &str) -> Self {
        let haproxy = Haproxy::start(address).await;
        let front = Self::at(haproxy.address(), namespace);
        Self { haproxy: Some(haproxy), ..front }
    }

    pub(crate) async fn gateway_to(address: SocketAddr, namespace: &str) -> Self {
        Self::gateway_for(&[Policy::to("only", &[address], namespace)]).await
    }

    pub(crate) async fn gateway_for(policies: &[Policy]) -> Self {
        let gateway = Launch::gateway_for(policies).start().await;
        let door = Door::routed(gateway.address, "default", Credentials::usual());
        Self { gateway: Some(gateway), ..Self::behind(door) }
    }

    pub(crate) async fn wait_for_marker(&self) -> anyhow::Result<()> {
        let start = Instant::now();
        loop {
            let calls = self.door.load(Ask::Marker, Pace::Leisurely { calls: 1 }).await?;
            if calls.allocated == 1 {
                return Ok(());
            }
            ensure!(start.elapsed() < PATIENCE, "no call reaches the servers: {:?}", calls.first_messages);
        }
    }

    pub(crate) async fn measure(&self, ask: Ask, pace: Pace) -> anyhow::Result<Measured> {
        let before = self.cpu_at_rest().await;
        let calls = self.door.load(ask, pace).await?;
        let after = self.cpu_at_rest().await;
        ensure!(calls.allocated > 0, "every call failed: {:?}", calls.first_messages);
        for (code, message) in &calls.first_messages {
            eprintln!("calls failed with {code}, the first saying {message:?}");
        }
        let [agent_ms, gateway_ms, haproxy_ms] =
            [0, 1, 2].map(|at| Some((after[at]? - before[at]?).as_secs_f64() * 1e3 / calls.allocated as f64));
        Ok(Measured { calls, agent_ms, gateway_ms, haproxy_ms })
    }

    /// Of the agent, the gateway and HAProxy, once the work that trails a reply is done, or after 5 s.
    async fn cpu_at_rest(&self) -> [Option<Duration>; 3] {
        let cpu = || {
            let [agent, gateway] = [&self.agent, &self.gateway].map(|process| process.as_ref()?.usage());
            [agent, gateway, self.haproxy.as_ref().and_then(Haproxy::usage)].map(|usage| Some(usage?.cpu))
        };
        for _ in 0..25 {
            let before = cpu();
            sleep(Duration::from_millis(200)).await;
            if cpu() == before {
                break;
            }
        }
        cpu()
    }
}
