//! What is measured, and the targets.

use std::fmt;

use anyhow::{Context, Result};
use clap::ValueEnum;
use muster_rig::{ControlPlane, Launch, ReservedPort, Server, eventually, http_post};

use crate::fleets::{lifecycle, muster_writes, scale_up, small_fleet};
use crate::games::{COUNTER, Games, Kind};
use crate::launch::{far, far_share, light_loss, overload, teams};
use crate::load::{Ask, Pace, Summary};
use crate::report::Figure;
use crate::route::{latency, latency_cost, route, route_share};
use crate::scale::Scale;
use crate::site::{Measured, Site, Way};

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Scenario {
    /// One caller with 20 ms pauses, through a gateway
    Idle,
    /// 64 callers take 2,000 servers, through a gateway
    Burst,
    /// 64 callers take the last 1,000 of 10,000 servers, straight from the agent
    ScaleBusy,
    /// 64 callers raise a counter on 4 Allocated servers, straight at the agent
    Hot,
    /// 64 callers, through a gateway and then through HAProxy, to a back end that answers at once
    Route,
    /// The same with 20 regions, without and with the latencies of 100 players
    Latency,
    /// The SDK sidecar's memory, 10 s after Ready
    Sidecar,
    /// 4,000 calls arrive at half the write limit, through a gateway
    Open,
    /// Calls with a 2 s deadline arrive at up to ten times the rate that 64 callers reach, through a gateway
    Overload,
    /// One caller offers ten times that rate, and another a fifth of it
    Teams,
    /// 10 calls a second to a region 300 ms away, whose link stalls three times for over a second
    Far,
    /// For 40 s, each server of a Fleet of 100 is allocated once it is Ready, shuts down and is replaced
    Lifecycle,
    /// A new Fleet of 2,000, and a Fleet of 5 that is made when a quarter of it is Ready
    ScaleUp,
}

impl Scenario {
    pub(crate) async fn run(self, site: &Site, scale: Scale) -> Result<Vec<Figure>> {
        site.games().clear().await?;
        match (self, site) {
            (Self::Idle, _) => idle(site, scale).await,
            (Self::Burst, _) => burst(site, scale).await,
            (Self::ScaleBusy, _) => scale_busy(site, scale).await,
            (Self::Hot, _) => hot(site, scale).await,
            (Self::Open, _) => open(site, scale).await,
            (Self::Overload, _) => overload(site, scale).await,
            (Self::Teams, Site::Own { .. }) => teams(site, scale).await,
            (Self::Teams, Site::External(_)) => Ok(vec![light_loss(None)]),
            (Self::Far, Site::Own { games, plane }) => far(games, plane, scale).await,
            (Self::Far, Site::External(_)) => Ok(vec![far_share(None)]),
            (Self::Route, Site::Own { .. }) => route(scale).await,
            (Self::Route, Site::External(_)) => Ok(vec![route_share(None)]),
            (Self::Latency, Site::Own { .. }) => latency(scale).await,
            (Self::Latency, Site::External(_)) => Ok(vec![latency_cost(None)]),
            (Self::Sidecar, Site::Own { plane, .. }) => Ok(sidecar(plane, scale).await),
            (Self::Sidecar, Site::External(_)) => Ok(vec![sidecar_memory(None)]),
            (Self::Lifecycle, Site::Own { .. }) => lifecycle(scale).await,
            (Self::Lifecycle, Site::External(_)) => Ok(vec![muster_writes(None)]),
            (Self::ScaleUp, Site::Own { .. }) => scale_up(scale).await,
            (Self::ScaleUp, Site::External(_)) => Ok(vec![small_fleet(None)]),
        }
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

async fn idle(site: &Site, scale: Scale) -> Result<Vec<Figure>> {
    let (games, calls) = (site.games(), scale.count(200));
    games.add(Kind::Ready, scale.count(500)).await?;
    let write_ms = games.write_ms(calls).await?;
    let allocator = site.allocator(Way::ThroughGateway).await?;
    let Measured { calls, .. } = allocator.measure(Ask::ReadyServer, Pace::Leisurely { calls }).await?;
    let figures = [
        Figure::new("p50 / bare write", calls.p50_ms.map(|p50| p50 / write_ms)).at_most(1.3),
        Figure::new("p50, ms", calls.p50_ms),
        Figure::new("bare write, ms", write_ms),
    ];
    Ok(figures.into_iter().chain(audit(games, &calls, 0).await?).collect())
}

async fn burst(site: &Site, scale: Scale) -> Result<Vec<Figure>> {
    let (games, calls) = (site.games(), scale.count(2000));
    games.add(Kind::Ready, calls).await?;
    let limit = games.write_limit().await?;
    let allocator = site.allocator(Way::ThroughGateway).await?;
    let load = allocator.measure(Ask::ReadyServer, Pace::Rush { calls }).await?;
    let mut figures = rates(&load.calls, limit, 0.8);
    figures.push(Figure::new("agent CPU per call, ms", load.agent_ms));
    figures.push(Figure::new("gateway CPU per call, ms", load.gateway_ms));
    figures.extend(audit(games, &load.calls, 0).await?);
    Ok(figures)
}

async fn scale_busy(site: &Site, scale: Scale) -> Result<Vec<Figure>> {
    let (games, calls, busy) = (site.games(), scale.count(1000), scale.count(9000));
    games.add(Kind::Busy, busy).await?;
    games.add(Kind::Ready, calls).await?;
    let limit = games.write_limit().await?;
    let allocator = site.allocator(Way::Direct).await?;
    let load = allocator.measure(Ask::ReadyServer, Pace::Rush { calls }).await?;
    let memory = allocator.agent.as_ref().and_then(|agent| Some(agent.usage()?.resident_mib));
    let mut figures = rates(&load.calls, limit, 0.8);
    figures.push(Figure::new("agent RSS, MiB", memory).at_most(50.0));
    figures.push(Figure::new("agent CPU per call, ms", load.agent_ms));
    figures.extend(audit(games, &load.calls, busy).await?);
    Ok(figures)
}

async fn hot(site: &Site, scale: Scale) -> Result<Vec<Figure>> {
    let games = site.games();
    games.add(Kind::Shared, 4).await?;
    games.add(Kind::Ready, scale.count(1000)).await?;
    let limit = games.write_limit().await?;
    let allocator = site.allocator(Way::Direct).await?;
    let Measured { calls, .. } = allocator.measure(Ask::Seat, Pace::RushFor(scale.seconds(8.0))).await?;
    let servers = games.in_state("Allocated").await?;
    let counts = servers.iter().map(|server| server["status"]["counters"][COUNTER]["count"].as_u64());
    let stored = counts.sum::<Option<u64>>().context("a server has lost its counter")?;
    let mut figures = rates(&calls, limit, 9.0);
    figures.extend(calls.outcomes());
    figures.push(Figure::faults("miscounted", calls.allocated.abs_diff(stored as usize)));
    Ok(figures)
}

async fn open(site: &Site, scale: Scale) -> Result<Vec<Figure>> {
    let (games, calls) = (site.games(), scale.count(4000));
    games.add(Kind::Ready, calls).await?;
    let rate = games.write_limit().await? / 2.0;
    let allocator = site.allocator(Way::ThroughGateway).await?;
    let Measured { calls, .. } = allocator.measure(Ask::ReadyServer, Pace::Open { calls, rate }).await?;
    let figures = [
        Figure::new("p50, ms", calls.p50_ms),
        Figure::new("p99, ms", calls.p99_ms),
        Figure::new("p99.9, ms", calls.p999_ms),
        Figure::new("arrivals a second", rate),
    ];
    Ok(figures.into_iter().chain(audit(games, &calls, 0).await?).collect())
}

async fn sidecar(plane: &ControlPlane, scale: Scale) -> Vec<Figure> {
    let (games, port) = (plane.namespace("sidecar").await, ReservedPort::new());
    let server = Server::ready("game").with("status.state", "Scheduled").with("spec.health.disabled", true);
    games.add_servers([server]).await;
    let launch = Launch::new(["sidecar", "--address=127.0.0.1", "--grpc-port=0", "--health-port=0"])
        .flag("--http-port", port.address.port().to_string())
        .flag("--kubeconfig", plane.kubeconfig())
        .flag("--pod-namespace", &games.name)
        .flag("--gameserver-name", "game");
    let mut sidecar = launch.spawn();
    let ready = async || {
        sidecar.assert_running();
        http_post(port.address, "/ready", "{}").await
    };
    let _ = eventually("the sidecar", ready, |reply| reply.as_ref().is_ok_and(|it| it.status() == 200)).await;
    games.reaches("game", "RequestReady").await;
    games.set_state("game", "Ready").await;
    tokio::time::sleep(scale.seconds(10.0)).await;
    let usage = sidecar.usage();
    vec![
        sidecar_memory(usage.map(|it| it.private_mib)),
        Figure::new("RSS, MiB", usage.map(|it| it.resident_mib)),
    ]
}

fn sidecar_memory(mib: Option<f64>) -> Figure {
    Figure::new("private memory, MiB", mib).at_most(2.0)
}

fn rates(calls: &Summary, limit: f64, target: f64) -> Vec<Figure> {
    vec![
        Figure::new("rate / write limit", calls.rate / limit).at_least(target),
        Figure::new("calls a second", calls.rate),
        Figure::new("write limit a second", limit),
    ]
}

/// Each success must have named a server of its own, and no other may have been taken.
async fn audit(games: &Games, calls: &Summary, busy: usize) -> Result<[Figure; 3]> {
    let stored = games.in_state("Allocated").await?.len();
    let repeats = calls.allocated.abs_diff(calls.distinct.unwrap_or_default());
    let [succeeded, failed] = calls.outcomes();
    Ok([succeeded, failed, Figure::faults("miscounted", repeats + stored.abs_diff(busy + calls.allocated))])
}
