//! The annotations that each hold one gateway's demand.

use muster_model::demand::{FleetDemand, GatewayId};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(super) const PREFIX: &str = "demand.muster.dev/";
pub(super) const MAX_GATEWAYS: usize = 128;
/// Of all entries, with their keys.
pub(super) const MAX_BYTES: usize = 88 * 1024;
/// So that one gateway leaves room for others.
const MAX_ENTRY_BYTES: usize = 16 * 1024;
/// An entry's key, and its text without any Fleet.
const OVERHEAD_BYTES: usize = 72;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    /// New with each write, which is how readers see a renewal.
    nonce: u32,
    /// Namespace, name, waiters, and failover per minute.
    fleets: Vec<(String, String, u32, u32)>,
}

pub(super) fn annotation(gateway: GatewayId) -> String {
    format!("{PREFIX}{:016x}", gateway.0)
}

/// As many as an entry of `room` bytes holds, those with the most waiters first.
pub(super) fn fit(mut fleets: Vec<FleetDemand>, room: usize) -> Vec<FleetDemand> {
    fleets.sort_by(|a, b| {
        (b.waiters, b.failover_per_minute, &a.namespace, &a.fleet).cmp(&(
            a.waiters,
            a.failover_per_minute,
            &b.namespace,
            &b.fleet,
        ))
    });
    let mut bytes = OVERHEAD_BYTES;
    fleets.retain(|it| {
        bytes += json!(row(it)).to_string().len() + ",".len();
        bytes <= room.min(MAX_ENTRY_BYTES)
    });
    fleets
}

fn row(it: &FleetDemand) -> (String, String, u32, u32) {
    (it.namespace.clone(), it.fleet.clone(), it.waiters, it.failover_per_minute)
}

pub(super) fn encode(fleets: &[FleetDemand], nonce: u32) -> String {
    json!(Stored { nonce, fleets: fleets.iter().map(row).collect() }).to_string()
}

/// Malformed text asks for nothing.
pub(super) fn decode(text: &str) -> Vec<FleetDemand> {
    let rows = serde_json::from_str::<Stored>(text).unwrap_or_default().fleets.into_iter();
    rows.map(|(namespace, fleet, waiters, failover_per_minute)| FleetDemand {
        namespace,
        fleet,
        waiters,
        failover_per_minute,
    })
    .collect()
}
