//! The real gateway and allocator on virtual time, over a network and API servers that fail by seed.
//!
//! A run is two gateways and three clusters of two agent replicas. The `record` keeps what callers were
//! told and what the stores committed, and `promises`, `waiters` and `limits` judge it once everything has settled.
//!
//! `launch` has runs of its own, with thousands of calls, for overload and slow links.
//!
//! `MUSTER_SIMULATION_SEED=N cargo test --test simulation -- --nocapture` runs one seed and prints its trace.
//! `MUSTER_SIMULATION_SEEDS=N` runs more seeds than usual.

mod callers;
mod faults;
mod launch;
mod limits;
mod network;
mod others;
mod processes;
mod promises;
mod record;
mod store;
mod turns;
mod waiters;
mod world;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{env, panic, thread};

use faults::Fault;
use record::{Record, Violation};
use tokio::time::sleep;
use world::{BUSY, World};

const SEEDS: u64 = 300;
const REPLAYED_SEEDS: u64 = 6;
/// Longer than a gateway takes to dial again and repeat a release, and an agent to act on it.
const SETTLING: Duration = Duration::from_secs(8);
const SETTLING_WITHOUT_FAULTS: Duration = Duration::from_secs(1);
const FAILURES_SHOWN: usize = 3;
const TRACE_LINES: usize = 40;

thread_local! {
    /// Tokio swallows a task's panic, and each run has a thread to itself.
    static HAS_PANICKED: Cell<bool> = const { Cell::new(false) };
}

struct Run {
    seed: u64,
    record: Record,
    violations: Vec<Violation>,
}

impl Run {
    fn of(seed: u64) -> Self {
        static NOTICE_PANICS: Once = Once::new();
        NOTICE_PANICS.call_once(|| {
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                HAS_PANICKED.set(true);
                report(info);
            }));
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let mut record = runtime.expect("a runtime starts").block_on(simulate(seed));
        let mut violations = promises::judge(&mut record);
        violations.extend(HAS_PANICKED.take().then(|| Violation::new("a task panicked", [])));
        Self { seed, record, violations }
    }

    fn report(&self) -> String {
        let violation = &self.violations[0];
        let is_relevant = |line: &&String| {
            line.contains(record::FAULT_MARK) || violation.subjects.iter().any(|name| line.contains(name))
        };
        let lines: Vec<_> = self.record.trace.iter().filter(is_relevant).map(String::as_str).collect();
        let trace = lines[lines.len().saturating_sub(TRACE_LINES)..].join("\n");
        format!("MUSTER_SIMULATION_SEED={}: {}\n{trace}\n", self.seed, violation.what)
    }
}

async fn simulate(seed: u64) -> Record {
    let world = World::new(seed);
    others::stock_the_clusters(&world).await;
    processes::start_all(&world).await;
    tokio::join!(
        biased;
        faults::inflict(&world),
        callers::call(&world),
        callers::queue_up(&world, BUSY, 9000),
        others::write(&world),
        others::supply_scarce(&world, BUSY),
    );
    world.stragglers.close();
    world.stragglers.wait().await;
    sleep(SETTLING).await;
    // Faults leave few calm seconds, and only in those is the order of waiters promised.
    tokio::join!(biased; callers::queue_up(&world, 0..2000, 4000), others::supply_scarce(&world, 500..4000));
    sleep(SETTLING_WITHOUT_FAULTS).await;
    callers::outrun_the_reports(&world).await;
    world.end()
}

fn run_on_every_core(seeds: u64) -> Vec<Run> {
    let next = AtomicU64::new(0);
    let work = || {
        let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        mine.take_while(|seed| *seed < seeds).map(Run::of).collect::<Vec<_>>()
    };
    let mut runs: Vec<_> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a run ends")).collect()
    });
    runs.sort_by_key(|run| run.seed);
    runs
}

fn number_in(variable: &str) -> Option<u64> {
    env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} takes a number")))
}

fn assert_sound(runs: &[Run]) {
    let failed: Vec<_> = runs.iter().filter(|run| !run.violations.is_empty()).collect();
    let reports: Vec<_> = failed.iter().take(FAILURES_SHOWN).map(|run| run.report()).collect();
    let seeds: Vec<_> = failed.iter().map(|run| run.seed).collect();
    assert!(
        failed.is_empty(),
        "{}\n{} of {} seeds failed: {seeds:?}",
        reports.join("\n"),
        seeds.len(),
        runs.len()
    );
}

fn assert_eventful(tally: &BTreeMap<String, usize>) {
    let count = |event: &str| tally.get(event).copied().unwrap_or_default();
    let faults = Fault::ALL.map(|fault| format!("fault {fault:?}"));
    let releases =
        ["NotFound", "Pending", "Reclaimed", "HandedOn", "Kept"].map(|name| format!("release {name}"));
    let writers = others::Deed::ALL.map(|deed| format!("writer {deed:?}"));
    let rest = [
        "caller hung up",
        "request after its release",
        "request forwarded",
        "write conflict",
        "write landed after its timeout",
        "server reclaimed",
        "server joined",
        "key replayed by a gateway",
        "key replayed by an agent",
        "limit GatewayGone",
        "limit ReplyLost",
        "limit PlayersShown",
        "seat given back",
        "release delivered by another gateway",
        "limit AgentGone",
        "waiter served",
        "waiter served despite faults",
        "waiter left",
        "waiter ran out",
        "waiter turned away",
        "waiter lost its gateway",
    ];
    for event in faults.iter().chain(&releases).chain(&writers).map(String::as_str).chain(rest) {
        assert!(count(event) > 0, "no seed had: {event}");
    }
    assert!(count("call served") > 4 * count("call failed"), "too few calls were served");
    assert!(count("key replayed by a gateway") > 10 * count("key split by a fault"), "too many keys split");
}

#[test]
fn the_promises_hold_under_faults() {
    if let Some(seed) = number_in("MUSTER_SIMULATION_SEED") {
        let run = Run::of(seed);
        println!("{}", run.record.trace.join("\n"));
        return assert_sound(&[run]);
    }
    let runs = run_on_every_core(number_in("MUSTER_SIMULATION_SEEDS").unwrap_or_default().max(SEEDS));
    let mut tally = BTreeMap::new();
    for (event, count) in runs.iter().flat_map(|run| &run.record.tally) {
        *tally.entry(event.clone()).or_default() += count;
    }
    println!("{tally:#?}");
    assert_sound(&runs);
    assert_eventful(&tally);
}

#[test]
fn a_seed_replays_identically() {
    for seed in 0..REPLAYED_SEEDS {
        let [first, second] = [(); 2].map(|()| Run::of(seed).record.trace);
        assert_eq!(first.iter().zip(&second).find(|(a, b)| a != b), None, "seed {seed}");
        assert_eq!(first.len(), second.len(), "seed {seed}");
    }
}
