//! One allocator over the in-memory store, with more and more servers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use axum::body::Body;
use futures::StreamExt;
use http::Request;
use muster_agent::Environment;
use muster_agent::allocator::Allocator;
use muster_model::allocation::{Allocation, FailureKind};
use muster_model::labels::{Expression, Operator};
use muster_model::request::{
    AllocationRequest, Bounds, CounterAction, CounterChange, CounterSelector, WantedState,
};
use muster_model::resources::{Order, Priority, PriorityKind, Scheduling};
use muster_proto::allocation::Service;
use prometheus::Registry;
use tokio::runtime::Builder;
use tokio::task::{spawn_blocking, yield_now};
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use crate::cluster::{Cluster, SEATS, UNIQUE_LABEL, call, fleet_request, workable};
use crate::figures::{Figure, Reading, compare};
use crate::meters::{heap_bytes, micros_each, thread_cpu};
use crate::{Scale, delay};

/// The usual size is the second, and the third is held to it. The first fits in the CPU's caches.
const SIZES: [usize; 3] = [1_000, 10_000, 100_000];
/// After this many requests the clock stops, and as many matches end as have begun.
const ROUND: usize = 100;
const ROUNDS: usize = 100;
const SCRAPES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ask {
    Packed,
    Distributed,
    UniqueLabel,
    AllButOne,
    Seat,
    Nothing,
    /// A selector that has many matches and has not been seen before, which the index must look through.
    Novel,
}

pub(crate) async fn measure(scale: Scale) -> anyhow::Result<Vec<Figure>> {
    let mut cases = Vec::new();
    for servers in SIZES.map(|full| workable(scale.of(full))) {
        cases.push((format!("{servers} servers"), readings(servers, scale).await?));
        // The allocator's tasks free its memory once they have seen that it is gone.
        yield_now().await;
    }
    Ok(compare(&cases, 1))
}

async fn readings(servers: usize, scale: Scale) -> anyhow::Result<Vec<Reading>> {
    let empty = heap_bytes();
    // mimalloc now and then walks all the pages of a thread, and the store's would be the API server's.
    let cluster =
        spawn_blocking(move || Builder::new_current_thread().build()?.block_on(Cluster::new(servers)));
    let (mut cluster, registry) = (cluster.await??, Registry::new());
    let stored = heap_bytes();
    let allocator = cluster.allocator(&registry, Environment::real()).await?;
    let listed = heap_bytes();
    let (summary_bytes, _subscriber) = subscribe(allocator.clone()).await?;

    let mut readings = Vec::new();
    for (ask, name) in [
        (Ask::Packed, "by fleet, Packed"),
        (Ask::Distributed, "by fleet, Distributed"),
        (Ask::UniqueLabel, "by unique label"),
        (Ask::AllButOne, "by fleet, less one unique label"),
        (Ask::Seat, "of a seat, with priorities"),
        (Ask::Nothing, "that matches nothing"),
    ] {
        // The first round builds the index's views.
        ask.time(&mut cluster, &allocator, 1).await?;
        let micros = ask.time(&mut cluster, &allocator, scale.of(ROUNDS)).await?;
        readings.push(Reading::new(format!("agent: CPU per allocation {name}"), micros, "µs").within(2.0));
    }
    let micros = Ask::Novel.time(&mut cluster, &allocator, 1).await?;
    readings.push(Reading::new("agent: CPU for a broad selector's first use", micros, "µs"));

    let start = thread_cpu()?;
    (0..SCRAPES).for_each(|_| drop(registry.gather()));
    let micros = micros_each(thread_cpu()? - start, SCRAPES);
    let per_server = |name, bytes| Reading::new(name, bytes / servers as f64, "B").within(1.25);
    readings.extend([
        Reading::new("agent: CPU per metrics scrape", micros, "µs").within(2.0),
        per_server("agent: allocator's heap per server", listed - stored),
        per_server("agent: in-memory store's heap per server", stored - empty),
        per_server("agent: whole heap per server, after the run", heap_bytes() - empty),
        Reading::new("agent: encoded report with a summary", summary_bytes as f64, "B").within(1.1),
    ]);
    readings.extend(delay::readings(&mut cluster, &allocator, &registry, scale).await?);
    Ok(readings)
}

/// Takes encoded reports as a gateway does. Gives the size of the first, which has a whole summary.
async fn subscribe(allocator: Arc<Allocator>) -> anyhow::Result<(usize, AbortOnDropHandle<usize>)> {
    let empty_message = Body::from(vec![0; 5]);
    let request = Request::post("/muster.agent.v1.Agent/Watch").body(empty_message)?;
    let mut reports =
        muster_proto::agent::router(allocator).oneshot(request).await?.into_body().into_data_stream();
    let first = reports.next().await.context("the agent sends no reports")??;
    Ok((first.len(), AbortOnDropHandle::new(tokio::spawn(reports.count()))))
}

impl Ask {
    /// Microseconds per request, with the store's write, the watch's echo of it, and the reports.
    async fn time(self, cluster: &mut Cluster, allocator: &Allocator, rounds: usize) -> anyhow::Result<f64> {
        let mut spent = Duration::ZERO;
        for _ in 0..rounds {
            let (start, mut allocations) = (thread_cpu()?, Vec::new());
            for _ in 0..ROUND {
                allocations.extend(self.send(cluster, allocator).await?);
            }
            yield_now().await;
            spent += thread_cpu()? - start;
            for allocation in allocations {
                match self {
                    Self::Seat if allocation.counters[SEATS].available() > 0 => {}
                    Self::Seat => cluster.restart_match(&allocation).await?,
                    _ => cluster.end_oldest_match().await?,
                }
                yield_now().await;
            }
        }
        Ok(micros_each(spent, rounds * ROUND))
    }

    async fn send(self, cluster: &mut Cluster, allocator: &Allocator) -> anyhow::Result<Option<Allocation>> {
        match (self, allocator.allocate(call(self.request(cluster.some_ready()))).await.outcome) {
            (Self::Nothing, Err(failure)) if failure.kind == FailureKind::Full => Ok(None),
            (Self::Nothing, Ok(allocation)) => bail!("{} should not have matched", allocation.name),
            (Self::Seat, outcome) => Ok(Some(outcome?)),
            (_, outcome) => {
                let allocation = outcome?;
                cluster.start_match(&allocation)?;
                Ok(Some(allocation))
            }
        }
    }

    /// `ready` is the number of some Ready server.
    fn request(self, ready: usize) -> AllocationRequest {
        let mut request = fleet_request(ready);
        let selector = &mut request.selectors[0];
        let room = |min| CounterSelector { available: Bounds { min, max: 0 }, ..Default::default() };
        match self {
            Self::Packed => {}
            Self::Distributed => request.scheduling = Scheduling::Distributed,
            Self::UniqueLabel => {
                _ = selector.labels.match_labels.insert(UNIQUE_LABEL.into(), ready.to_string())
            }
            Self::Seat => {
                selector.state = WantedState::Allocated;
                selector.counters.insert(SEATS.into(), room(1));
                let take = CounterAction { capacity: None, change: Some(CounterChange::Increment(1)) };
                request.actions.counters.insert(SEATS.into(), take);
                let (kind, order) = (PriorityKind::Counter, Order::Ascending);
                request.priorities.push(Priority { kind, key: SEATS.into(), order });
            }
            // No label rules the fleet's servers out, so this is the hard way to match nothing.
            Self::Nothing => _ = selector.counters.insert(SEATS.into(), room(1000)),
            Self::AllButOne => selector.labels.match_expressions.push(Expression {
                key: UNIQUE_LABEL.into(),
                operator: Operator::NotIn,
                values: vec![ready.to_string()],
            }),
            Self::Novel => selector.players.max_available = 1 + ready as u64,
        }
        request
    }
}
