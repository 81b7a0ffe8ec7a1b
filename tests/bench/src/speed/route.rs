//! The scenarios of a gateway alone, before a back end that answers at once.

use anyhow::Result;
use muster_rig::Policy;

use crate::back_end::BackEnd;
use crate::load::{Ask, Pace, REGIONS, region};
use crate::report::Figure;
use crate::scale::Scale;
use crate::site::{Allocator, Measured};

pub(crate) async fn route(scale: Scale) -> Result<Vec<Figure>> {
    let (back_end, pace) = (BackEnd::start().await?, Pace::RushFor(scale.seconds(8.0)));
    let alone = Allocator::at(back_end.address, "games").measure(Ask::ReadyServer, pace).await?.calls;
    let gateway = Allocator::gateway_to(back_end.address, "games").await;
    gateway.wait_for_marker().await?;
    let Measured { calls, gateway_ms, .. } = gateway.measure(Ask::ReadyServer, pace).await?;
    let haproxy = Allocator::haproxy_to(back_end.address, "games").await;
    haproxy.wait_for_marker().await?;
    let Measured { calls: proxied, haproxy_ms, .. } = haproxy.measure(Ask::ReadyServer, pace).await?;
    let figures = [
        route_share(Some(calls.rate / alone.rate)),
        Figure::new("gateway CPU / HAProxy CPU", cpu_ratio(gateway_ms, haproxy_ms)).at_most(1.5),
        Figure::new("HAProxy rate / rate without gateway", proxied.rate / alone.rate),
        Figure::new("calls a second", calls.rate),
        Figure::new("calls a second without gateway", alone.rate),
        Figure::new("gateway CPU per call, ms", gateway_ms),
        Figure::new("HAProxy CPU per call, ms", haproxy_ms),
        Figure::faults("failed without gateway", alone.sent - alone.allocated),
        Figure::faults("failed through HAProxy", proxied.sent - proxied.allocated),
    ];
    Ok(figures.into_iter().chain(calls.outcomes()).collect())
}

pub(crate) fn route_share(share: Option<f64>) -> Figure {
    Figure::new("rate / rate without gateway", share).at_least(0.65)
}

pub(crate) async fn latency(scale: Scale) -> Result<Vec<Figure>> {
    let (back_end, pace) = (BackEnd::start().await?, Pace::RushFor(scale.seconds(8.0)));
    let policy = |number| Policy::to(&region(number), &[back_end.address], &region(number));
    let gateway = Allocator::gateway_for(&Vec::from_iter((0..REGIONS).map(policy))).await;
    gateway.wait_for_marker().await?;
    let plain = gateway.measure(Ask::ReadyServer, pace).await?.gateway_ms;
    let Measured { calls, gateway_ms, .. } = gateway.measure(Ask::NearServer, pace).await?;
    let figures = [
        latency_cost(cpu_ratio(gateway_ms, plain)),
        Figure::new("gateway CPU per call, ms", gateway_ms),
        Figure::new("gateway CPU per plain call, ms", plain),
    ];
    Ok(figures.into_iter().chain(calls.outcomes()).collect())
}

pub(crate) fn latency_cost(ratio: Option<f64>) -> Figure {
    Figure::new("CPU / CPU of a plain call", ratio).at_most(2.0)
}

/// A short run can take less than a tick of CPU.
fn cpu_ratio(ms: Option<f64>, baseline_ms: Option<f64>) -> Option<f64> {
    Some(ms? / baseline_ms?.max(1e-6))
}
