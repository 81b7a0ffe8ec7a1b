//! A new control plane, and an agent that is its controller and its allocator.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::HeaderMap;
use muster_model::allocation::FailureKind;
use muster_model::request::AllocationRequest;
use muster_net::{Channel, ClientIdentity, ClientSecurity, ClientTls};
use muster_proto::allocation::allocate;
use muster_rig::{Api, Authority, ControlPlane, Launch, Muster, PATIENCE};
use tokio::time::{Instant, sleep, timeout};

use crate::load::PAUSE;
use crate::writes::Writes;

/// Longer than the agent's pauses between Events.
const QUIET: Duration = Duration::from_millis(300);
const DROPPED_EVENTS: [&str; 2] =
    ["muster_agent_events_dropped_total", "muster_controller_events_dropped_total"];

pub(crate) struct Cluster {
    agent: Muster,
    pub(crate) plane: ControlPlane,
    api: Api,
    channel: Channel,
}

/// What has been spent so far.
pub(crate) struct Totals {
    pub(crate) writes: Writes,
    pub(crate) dropped_events: usize,
    pub(crate) agent_cpu: Option<Duration>,
    /// Of the API server and etcd.
    pub(crate) plane_cpu: Option<Duration>,
}

impl Cluster {
    pub(crate) async fn start() -> Result<Self> {
        let plane = ControlPlane::start_durable().await;
        let agent = Launch::agent(&plane).flag("--roles", "allocator,controller").start().await;
        let (client, ca) = (Authority::usual().client(), Authority::usual().certificate());
        let identity = ClientIdentity { cert: client.certificate.as_bytes(), key: client.key.as_bytes() };
        let tls = ClientTls::new(Some(identity), &[ca.as_bytes()])?;
        let channel = Channel::new(agent.address.into(), ClientSecurity::Tls(tls));
        Ok(Self { agent, api: plane.api().await, plane, channel })
    }

    /// Takes a server that is known to be Ready, and gives its name. The agent may not have seen it yet.
    pub(crate) async fn allocate(&self, namespace: &str) -> Result<(String, Option<i32>)> {
        let request = AllocationRequest::any_ready(namespace);
        let calls = async {
            loop {
                match allocate(self.channel.connect().await?, &request, PATIENCE, HeaderMap::new()).await {
                    // The random name of a server that is gone can come again, so the port helps to tell them apart.
                    Ok(answer) => {
                        return Ok((
                            answer.allocation.name,
                            answer.allocation.ports.first().map(|it| it.port),
                        ));
                    }
                    Err(error)
                        if matches!(error.reason, Some(FailureKind::Full | FailureKind::Contention)) =>
                    {
                        sleep(PAUSE).await;
                    }
                    Err(error) => bail!("an allocation failed: {error}"),
                }
            }
        };
        timeout(PATIENCE, calls).await.context("the agent does not give out a Ready server")?
    }

    /// Once nothing is written any more, since Events trail what they tell of.
    pub(crate) async fn totals_at_rest(&self) -> Result<Totals> {
        let (start, mut writes) = (Instant::now(), self.writes().await?);
        // Reading the metrics costs the API server CPU, so a long backlog is looked at less often.
        loop {
            sleep(QUIET.max(start.elapsed() / 2)).await;
            if std::mem::replace(&mut writes, self.writes().await?) == writes {
                break;
            }
            ensure!(start.elapsed() < PATIENCE, "the writes do not end");
        }
        let mut dropped_events = 0;
        for name in DROPPED_EVENTS {
            dropped_events +=
                self.agent.metric(name).await.with_context(|| format!("the agent has no {name}"))?;
        }
        let plane_cpu = self.plane.usage().map(|[api_server, etcd]| api_server.cpu + etcd.cpu);
        Ok(Totals { writes, dropped_events, agent_cpu: self.agent.usage().map(|it| it.cpu), plane_cpu })
    }

    async fn writes(&self) -> Result<Writes> {
        Ok(Writes::parse(&self.api.text("/metrics").await.context("cannot read the API server's metrics")?))
    }
}
