//! Measures one region at the best of its addresses.

use futures::future::join_all;
use muster_model::ping::{MAX_PING_ADDRESSES, PingAddress, Region};

use super::samples::{Samples, Sampling};
use super::{http, udp};

pub(super) struct Measurement {
    pub(super) region: Region,
    pub(super) best: Option<(PingAddress, Samples)>,
    /// Each address that gave no time, and why.
    pub(super) failures: Vec<String>,
}

/// By UDP, as games talk. HTTP is for a region that lists no UDP, and for a network that blocks it.
pub(super) async fn region(region: Region, sampling: Sampling) -> Measurement {
    let udp = Vec::from_iter(region.udp.iter().take(MAX_PING_ADDRESSES).cloned().map(PingAddress::Udp));
    let http = Vec::from_iter(region.http.iter().take(MAX_PING_ADDRESSES).cloned().map(PingAddress::Http));
    let mut failures = Vec::new();
    for addresses in [udp, http] {
        let outcomes = join_all(addresses.iter().map(|it| address(it, sampling))).await;
        let mut answered = Vec::new();
        for (address, outcome) in addresses.into_iter().zip(outcomes) {
            match outcome {
                Ok(samples) => answered.push((address, samples)),
                Err(error) => failures.push(format!("{address}: {}", error.root_cause())),
            }
        }
        if let Some(best) = answered.into_iter().min_by_key(|(_, samples)| samples.median) {
            return Measurement { region, best: Some(best), failures };
        }
    }
    if failures.is_empty() {
        failures.push(
            "no ping address: set ping.enabled in its agent's chart, or muster.dev/ping on its policy".into(),
        );
    }
    Measurement { region, best: None, failures }
}

async fn address(address: &PingAddress, sampling: Sampling) -> anyhow::Result<Samples> {
    match address {
        PingAddress::Udp(authority) => udp::measure(authority, sampling).await,
        PingAddress::Http(url) => http::measure(url, sampling).await,
    }
}
