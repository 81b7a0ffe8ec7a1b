//! The scenarios of a launch: more calls than a region can write, from one caller or beside another, and a region across an ocean.

use std::time::Duration;

use anyhow::{Context, Result};
use muster_rig::{ControlPlane, Launch, Link, Policy, Proxy};
use tokio::time::sleep;

use crate::back_end::BackEnd;
use crate::games::{Games, Kind};
use crate::load::{Ask, Pace};
use crate::report::Figure;
use crate::scale::Scale;
use crate::site::{Allocator, Site, Way};

/// The loads on offer, as multiples of the peak, each with its figure's name and target.
pub(crate) const LOADS: [(f64, &str, Option<f64>); 6] = [
    (0.5, "goodput / peak, at 0.5 times", None),
    (1.0, "goodput / peak, at 1 times", None),
    (2.0, "goodput / peak, at 2 times", None),
    (3.0, "goodput / peak, at 3 times", Some(0.75)),
    (6.0, "goodput / peak, at 6 times", None),
    (10.0, "goodput / peak, at 10 times", Some(0.4)),
];
const ROUND_TRIP: Duration = Duration::from_millis(300);
const STALLS_MS: [u64; 3] = [1100, 1300, 1500];

async fn peak(site: &Site, scale: Scale) -> Result<f64> {
    let (warm_up, calls) = (scale.count(200), scale.count(1000));
    site.games().add(Kind::Ready, warm_up + calls).await?;
    let allocator = site.allocator(Way::ThroughGateway).await?;
    allocator.measure(Ask::ReadyServer, Pace::Rush { calls: warm_up }).await?;
    Ok(allocator.measure(Ask::ReadyServer, Pace::Rush { calls }).await?.calls.rate)
}

pub(crate) async fn overload(site: &Site, scale: Scale) -> Result<Vec<Figure>> {
    let (games, length) = (site.games(), scale.seconds(5.0));
    let peak = peak(site, scale).await?;
    let (mut figures, mut given, mut lost) = (Vec::new(), 0, 0);
    for (factor, name, target) in LOADS {
        let calls = (factor * peak * length.as_secs_f64()).ceil() as usize;
        games.clear().await?;
        // The queue drains for a second or so after the last call, and the peak drifts.
        games.add(Kind::Ready, calls.min((1.75 * peak * length.as_secs_f64()).ceil() as usize)).await?;
        let allocator = site.allocator(Way::ThroughGateway).await?;
        let pace = Pace::Hasty { calls, rate: factor * peak, deadline: Duration::from_secs(2) };
        let calls = allocator.measure(Ask::ReadyServer, pace).await?.calls;
        let figure = Figure::new(name, calls.rate / peak);
        figures.push(target.into_iter().fold(figure, Figure::at_least));
        given += calls.allocated;
        lost += taken(games).await?.saturating_sub(calls.allocated);
    }
    figures.push(Figure::new("peak, calls a second", peak));
    figures.push(Figure::new("servers lost / given", lost as f64 / given as f64).at_most(0.01));
    Ok(figures)
}

pub(crate) async fn teams(site: &Site, scale: Scale) -> Result<Vec<Figure>> {
    let (peak, seconds) = (peak(site, scale).await?, scale.seconds(8.0).as_secs_f64());
    site.games().clear().await?;
    site.games().add(Kind::Ready, (1.75 * peak * seconds).ceil() as usize + 2).await?;
    let allocator = site.allocator(Way::ThroughGateway).await?;
    let pace = |factor: f64| {
        let (rate, deadline) = (factor * peak, Duration::from_secs(2));
        Pace::Hasty { calls: (rate * seconds).ceil() as usize, rate, deadline }
    };
    let other = allocator.door.for_caller("other");
    let (heavy, light) = tokio::join!(
        allocator.door.load(Ask::ReadyServer, pace(10.0)),
        other.load(Ask::ReadyServer, pace(0.2))
    );
    let (heavy, light) = (heavy?, light?);
    Ok(vec![
        light_loss(Some(1.0 - light.allocated as f64 / light.sent as f64)),
        Figure::new("light caller's calls", light.sent as f64),
        Figure::new("heavy caller's calls", heavy.sent as f64),
        Figure::new("goodput / peak", (heavy.rate + light.rate) / peak),
    ])
}

pub(crate) fn light_loss(share: Option<f64>) -> Figure {
    Figure::new("light caller's calls lost", share).at_most(0.01)
}

pub(crate) async fn far(games: &Games, plane: &ControlPlane, scale: Scale) -> Result<Vec<Figure>> {
    let (calls, namespace) = (scale.count(200), &games.namespace.name);
    games.add(Kind::Ready, calls).await?;
    let (agent, near) = (Launch::agent(plane).start().await, BackEnd::start().await?);
    let mut link = Proxy::at_distance(agent.address, ROUND_TRIP).await;
    let policies = [
        Policy::to("far", &[link.address()], namespace),
        Policy::to("near", &[near.address], namespace).with("spec.priority", 2),
    ];
    let gateway = Allocator::gateway_for(&policies).await;
    let stalls = async {
        for millis in STALLS_MS {
            sleep(scale.seconds(4.0)).await;
            link.set(Link::HoldReplies).await;
            sleep(scale.seconds(millis as f64 / 1e3)).await;
            link.set(Link::Forward).await;
        }
    };
    let pace = Pace::Hasty { calls, rate: 10.0, deadline: Duration::from_secs(5) };
    let (measured, ()) = tokio::join!(gateway.measure(Ask::ReadyServer, pace), stalls);
    let (calls, served) = (measured?.calls, games.in_state("Allocated").await?.len());
    Ok(vec![
        far_share(Some(served as f64 / calls.sent as f64)),
        Figure::new("p50, ms", calls.p50_ms.context("no call succeeded")?).at_most(600.0),
        Figure::new("servers lost", games.in_state("Shutdown").await?.len() as f64).at_most(5.0),
        Figure::faults("failed", calls.sent - calls.allocated),
    ])
}

pub(crate) fn far_share(share: Option<f64>) -> Figure {
    Figure::new("share served by the far region", share).at_least(0.98)
}

async fn taken(games: &Games) -> Result<usize> {
    Ok(games.in_state("Allocated").await?.len() + games.in_state("Shutdown").await?.len())
}
