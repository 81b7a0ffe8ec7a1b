//! An hour of 100 keyed allocations a second through a gateway process and an agent, as fast as they go.
//!
//! The agent's clock follows the count of requests, so its keys expire as they would in a real hour. The
//! gateway's clock is real, so it forgets keys only at its limit of 200,000 per cluster, in the 34th minute.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use muster_agent::Environment;
use muster_model::request::AllocationRequest;
use muster_model::resources::Scheduling;

use crate::Scale;
use crate::cluster::{NAMESPACE, fleet_request, workable};
use crate::figures::{Figure, Reading, compare};
use crate::meters::heap_bytes;
use crate::network::{Backend, Gateway, policy};

const SERVERS: usize = 10_000;
/// Memory is sampled after each, and the next has new GameServerSets and nodes.
pub(crate) const ERA: Duration = Duration::from_mins(10);
pub(crate) const ERAS: usize = 6;
const ALLOCATIONS_PER_ERA: usize = 60_000;
const IN_FLIGHT: usize = 16;
const FLAT: f64 = 1.05;

pub(crate) async fn measure(scale: Scale) -> anyhow::Result<Vec<Figure>> {
    let (per_era, sent, start) =
        (scale.of(ALLOCATIONS_PER_ERA), Arc::new(AtomicUsize::new(0)), Timestamp::now());
    let clock = {
        let sent = sent.clone();
        move || start + ERA.mul_f64(sent.load(Ordering::Relaxed) as f64 / per_era as f64)
    };
    let empty = heap_bytes();
    let backends = [Backend::start(workable(scale.of(SERVERS)), Environment::seeded(1, clock)).await?];
    let gateway = Gateway::start(vec![policy(NAMESPACE, "churn", 0, backends[0].address)]).await;

    let (mut of_agent, mut of_gateway) = (Vec::new(), Vec::new());
    for era in 1..=ERAS {
        backends[0].cluster.lock().await.era = era;
        let play = async || {
            let n = sent.fetch_add(1, Ordering::Relaxed);
            gateway.play(&request(n), Some(n), &backends).await
        };
        stream::iter(0..per_era).map(Ok).try_for_each_concurrent(IN_FLIGHT, |_| play()).await?;
        let sample = |name, mib| {
            let minute = era as u64 * ERA.as_secs() / 60;
            (format!("minute {minute}"), vec![Reading::new(name, mib, "MiB").within(FLAT)])
        };
        of_agent
            .push(sample("churn: agent's heap, with its store", (heap_bytes() - empty) / f64::from(1 << 20)));
        of_gateway.push(sample("churn: gateway's resident memory", gateway.usage()?.resident_mib));
    }
    // Each is held to its first sample since keys began to go.
    Ok([compare(&of_agent, 1), compare(&of_gateway, 3)].into_iter().flatten().collect())
}

/// Each fleet in turn, Packed and Distributed alike.
pub(crate) fn request(n: usize) -> AllocationRequest {
    let scheduling = [Scheduling::Packed, Scheduling::Distributed][n / 10 % 2];
    AllocationRequest { scheduling, ..fleet_request(n) }
}
