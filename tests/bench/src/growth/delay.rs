//! How long a call by fleet takes while the allocator makes its passes over all servers.
//!
//! On one thread, a call's delay is that thread's CPU time for all the tasks that are due when it arrives. No hold of the
//! lock among them is longer, and other processes add nothing to it. The whole call takes its own work too, and a second
//! such wait. With the searches on another thread it waits for the lock instead, which only the clock shows, with noise.

use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use axum::Router;
use axum::body::Body;
use futures::TryStreamExt;
use http::Request;
use muster_agent::allocator::Allocator;
use muster_agent::store::{Key, Kind, Store};
use muster_model::allocation::{Allocation, FailureKind};
use muster_model::labels::{Expression, FLEET_LABEL, Operator};
use muster_model::request::{AllocationRequest, Bounds, CounterSelector, WantedState};
use muster_model::resources::{Order, Priority, PriorityKind, Scheduling};
use muster_proto::allocation::Service;
use prometheus::{Registry, TextEncoder};
use serde_json::json;
use tokio::runtime::Builder;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_blocking, yield_now};
use tokio::time::sleep;
use tower::ServiceExt;

use crate::Scale;
use crate::cluster::{
    Cluster, FLEETS, NAMESPACE, SEATS, SERVERS_PER_NODE, UNIQUE_LABEL, call, fleet, fleet_request,
};
use crate::figures::Reading;
use crate::meters::thread_cpu;
use crate::relisting::Relisting;

const TARGET_MS: f64 = 2.0;
/// Each leaves a view of every Ready server, and the index holds about 32 of those. So some are dropped too.
const ROUNDS: usize = 40;
const ROUNDS_ON_TWO_THREADS: usize = 4;
/// More than a fleet's servers have.
const ODD_SEATS: i64 = 20;
/// Waits that are timed for each call that is made.
const WAITS_PER_CALL: usize = 6;
const IDLE_CALLS: usize = 1000;
const SCRAPE_PAUSE: Duration = Duration::from_millis(20);
/// One node in so many stops being Ready, and then returns.
const FAILING_NODES: usize = 10;

pub(crate) async fn readings(
    cluster: &mut Cluster,
    allocator: &Arc<Allocator>,
    registry: &Registry,
    scale: Scale,
) -> anyhow::Result<Vec<Reading>> {
    let (taken, matches) = channel();
    let store = cluster.store.clone();
    add_odd_servers(&store).await?;
    let nodes = Vec::from_iter(cluster.nodes().step_by(FAILING_NODES));
    let mut caller = Caller { cluster, allocator, matches };
    // Builds the view of each fleet.
    for number in 0..FLEETS {
        caller.call(number).await?;
        caller.settle().await?;
    }

    let searches = search(allocator.clone(), 0..scale.of(ROUNDS), taken.clone());
    let searching = caller.during(tokio::spawn(searches), thread_cpu).await?;

    let busy = move |calls: usize| async move {
        for _ in 0..scale.of(calls) * WAITS_PER_CALL {
            yield_now().await;
        }
        Ok(())
    };
    let (scrapes, listings) = (scrape(registry.clone()), list(allocator.routes(watch::channel(true).1)));
    let (scrapes, listings) = (tokio::spawn(scrapes), tokio::spawn(listings));
    let reading = caller.during(tokio::spawn(busy(IDLE_CALLS)), thread_cpu).await?;
    for task in [scrapes, listings] {
        task.abort();
        task.await.unwrap_or(Ok(()))?;
    }

    let idle = caller.during(tokio::spawn(busy(IDLE_CALLS)), thread_cpu).await?;

    let relisted = store.list_again().await;
    let changes = async move {
        relisted.await;
        fail_and_mend(store, nodes).await
    };
    let relisting = caller.during(tokio::spawn(changes), thread_cpu).await?;

    let searches = search(allocator.clone(), ROUNDS..ROUNDS + scale.of(ROUNDS_ON_TWO_THREADS), taken);
    let thread = spawn_blocking(|| Builder::new_current_thread().enable_all().build()?.block_on(searches));
    let start = Instant::now();
    let contending = caller.during(thread, || Ok(start.elapsed())).await?;

    let mut readings = Vec::new();
    for (name, times, has_target) in [
        ("longest delay of a call by selectors", searching.waits, true),
        ("longest whole call meanwhile", searching.calls, false),
        ("longest delay by scrapes and listings", reading.waits, false),
        ("longest delay with only their views left", idle.waits, false),
        ("longest delay in a relist and as nodes fail", relisting.waits, false),
        ("longest whole call on two threads, by the clock", contending.calls, false),
    ] {
        let [longest, usual] =
            [100, 99].map(|percent| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1e3);
        let longest = Reading::new(format!("agent: {name}"), longest, "ms");
        readings.push(if has_target { longest.at_most(TARGET_MS) } else { longest });
        readings.push(Reading::new(
            format!("agent: {}, 99th percentile", name.trim_start_matches("longest ")),
            usual,
            "ms",
        ));
    }
    Ok(readings)
}

/// Each in order, and never empty.
#[derive(Default)]
struct Times {
    waits: Vec<Duration>,
    calls: Vec<Duration>,
}

struct Caller<'a> {
    cluster: &'a mut Cluster,
    allocator: &'a Allocator,
    /// Those that the searches have begun.
    matches: Receiver<Allocation>,
}

impl Caller<'_> {
    /// Calls until `work` ends.
    async fn during(
        &mut self,
        work: JoinHandle<anyhow::Result<()>>,
        clock: impl Fn() -> anyhow::Result<Duration>,
    ) -> anyhow::Result<Times> {
        let mut times = Times::default();
        while times.calls.is_empty() || !work.is_finished() {
            let (number, mut arrival) = (self.cluster.some_ready(), Duration::ZERO);
            // Other tasks run only within these spans, or the call's.
            for _ in 0..WAITS_PER_CALL {
                arrival = clock()?;
                yield_now().await;
                times.waits.push(clock()? - arrival);
            }
            self.call(number).await?;
            times.calls.push(clock()? - arrival);
            self.settle().await?;
        }
        work.await??;
        times.waits.sort();
        times.calls.sort();
        Ok(times)
    }

    async fn call(&mut self, number: usize) -> anyhow::Result<()> {
        let allocation = self.allocator.allocate(call(fleet_request(number))).await.outcome?;
        self.cluster.start_match(&allocation)
    }

    /// Ends as many matches as have begun.
    async fn settle(&mut self) -> anyhow::Result<()> {
        while let Ok(allocation) = self.matches.try_recv() {
            self.cluster.start_match(&allocation)?;
            self.cluster.end_oldest_match().await?;
        }
        self.cluster.end_oldest_match().await
    }
}

/// Sends selectors that the index has not seen, and that no label narrows.
async fn search(
    allocator: Arc<Allocator>,
    rounds: Range<usize>,
    taken: Sender<Allocation>,
) -> anyhow::Result<()> {
    for round in rounds {
        for request in [first_use(round), all_but_some(round)] {
            taken.send(allocator.allocate(call(request)).await.outcome?)?;
        }
        match allocator.allocate(call(matching_nothing(round))).await.outcome {
            Err(failure) if failure.kind == FailureKind::Full => {}
            outcome => bail!("expected no match, and got {outcome:?}"),
        }
    }
    Ok(())
}

/// Matches every Ready server, in each kind of order by turns.
fn first_use(round: usize) -> AllocationRequest {
    let mut request = AllocationRequest::any_ready(NAMESPACE);
    request.selectors[0].players.max_available = 1 + round as u64;
    request.scheduling = [Scheduling::Packed, Scheduling::Distributed][round % 2];
    let by_seats = Priority { kind: PriorityKind::Counter, key: SEATS.into(), order: Order::Ascending };
    request.priorities.extend((round % 4 >= 2).then_some(by_seats));
    request
}

/// Excludes nine fleets in ten, and so mostly the server that would win.
fn all_but_some(round: usize) -> AllocationRequest {
    let not_in = |key: &str, values| Expression { key: key.into(), operator: Operator::NotIn, values };
    let mut request = AllocationRequest::any_ready(NAMESPACE);
    request.selectors[0].labels.match_expressions = vec![
        not_in(FLEET_LABEL, (1..FLEETS).map(|n| fleet(round + n)).collect()),
        not_in(UNIQUE_LABEL, vec![round.to_string()]),
    ];
    request
}

/// Each of its bounds is met by one of the two odd servers, so only a look at every server shows that none meets both.
fn matching_nothing(round: usize) -> AllocationRequest {
    let mut request = AllocationRequest::any_ready(NAMESPACE);
    let bounds = Bounds { min: ODD_SEATS, max: ODD_SEATS + round as i64 };
    request.selectors[0].state = WantedState::Allocated;
    request.selectors[0].counters.insert(SEATS.into(), CounterSelector { count: bounds, available: bounds });
    request
}

/// One is empty and one is full.
async fn add_odd_servers(store: &Relisting) -> anyhow::Result<()> {
    for count in [0, ODD_SEATS] {
        let counters = json!({ SEATS: { "count": count, "capacity": ODD_SEATS } });
        let status = json!({ "state": "Allocated", "counters": counters });
        let server = json!({ "metadata": { "name": format!("odd-{count}") }, "status": status });
        store.create(Kind::GameServer, NAMESPACE, server).await?;
    }
    Ok(())
}

async fn scrape(registry: Registry) -> anyhow::Result<()> {
    loop {
        TextEncoder::new().encode_to_string(&registry.gather())?;
        sleep(SCRAPE_PAUSE).await;
    }
}

/// Asks for pages of the greatest size, from all over the servers' names.
async fn list(routes: Router) -> anyhow::Result<()> {
    for start in (0..16).cycle() {
        let text = |tag: u8, text: &str| [&[tag, text.len() as u8], text.as_bytes()].concat();
        let limit_of_5000 = vec![0x30, 0x88, 0x27];
        let message = [text(0x0a, NAMESPACE), text(0x2a, &format!("game-{start:x}")), limit_of_5000].concat();
        let frame = [&[0, 0, 0, 0, message.len() as u8], &message[..]].concat();
        let request = Request::post("/muster.agent.v1.Servers/List").body(Body::from(frame))?;
        let page = routes.clone().oneshot(request).await?.into_body().into_data_stream();
        let bytes = page.try_fold(0, async |bytes, chunk| Ok(bytes + chunk.len())).await?;
        ensure!(bytes > 100, "the agent lists no servers");
    }
    Ok(())
}

/// Slowly enough that the allocator's watch has dealt with each change before it is undone.
async fn fail_and_mend(store: Relisting, nodes: Vec<String>) -> anyhow::Result<()> {
    let ready = |status| json!({ "status": { "conditions": [{ "type": "Ready", "status": status }] } });
    for name in &nodes {
        store.create(Kind::Node, "", json!({ "metadata": { "name": name } })).await?;
        yield_now().await;
    }
    for status in ["False", "True"] {
        for key in nodes.iter().map(|name| Key::new("", name)) {
            let seen = store.get(Kind::Node, &key).await?.revision();
            store.update(Kind::Node, &key, seen, ready(status)).await?;
            // A node's servers take at most a slice each.
            for _ in 0..SERVERS_PER_NODE {
                yield_now().await;
            }
        }
    }
    Ok(())
}
