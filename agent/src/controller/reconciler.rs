//! The loop that runs while this replica leads: it applies watch events to the cache, and runs the jobs
//! that are due. It starts from fresh listings, and keeps nothing afterwards.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use parking_lot::RwLock;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep_until};

use super::cache::{Cache, ObjectEvent, StateHistory, Update};
use super::context::{Context, Dependencies, ReconcileError};
use super::jitter::Jitter;
use super::limiter::{CallError, MAX_CALLS};
use super::metrics::NODE_SAMPLING;
use super::queue::{Job, Outcome};
use super::{autoscaler, fleet, server, set};
use crate::demand::Exchange;
use crate::store::StoreError;

/// Most jobs make one call at a time, so fewer would leave the controller short of its share.
const MAX_RUNNING: usize = MAX_CALLS;

#[derive(Default)]
struct Workers {
    limited: JoinSet<()>,
    /// These may wait long for a webhook, so they take none of the `MAX_RUNNING` places.
    autoscalers: JoinSet<()>,
    /// Nor do these, which may wait for other sets' scale-ups.
    sets: JoinSet<()>,
}

/// Never returns. Dropping it ends every job.
pub(super) async fn run(deps: Arc<Dependencies>) {
    let stored = Cache::KINDS.map(|kind| {
        deps.store.watch(kind).map(move |event| Update::Stored(kind, ObjectEvent::Watched(event))).boxed()
    });
    let workloads = deps.runtime.watch_workloads().map(|event| Update::Workloads(event.into())).boxed();
    let nodes = deps.runtime.watch_nodes().map(Update::Nodes).boxed();
    let mut updates = stream::select_all(stored.into_iter().chain([workloads, nodes]));

    let history = StateHistory::new(deps.metrics.transitions.clone());
    let cache = Arc::new(RwLock::new(Cache::new(history, deps.environment.clone())));
    deps.metrics.gauges.read_from(&cache);
    let cx = Arc::new(Context::new(deps.clone(), cache.clone()));
    let exchange = Exchange::new(deps.store.clone(), &deps.lease, deps.environment.clone());
    let mut exchanging = pin!(exchange.run());
    let mut demand = exchange.demand();
    let mut workers = Workers::default();
    let mut sample_nodes = interval(NODE_SAMPLING);
    let mut sample_depth = interval(Duration::from_secs(1));
    let mut stuck_creations = interval(Duration::from_millis(250));
    // For when some webhook is always being waited for.
    let mut late_offers = interval(Duration::from_secs(1));
    loop {
        let timer = start_jobs(&cx, &mut workers);
        // Between runs, so that a new leader does not withdraw the Fleets that it has yet to look at.
        if workers.autoscalers.is_empty() {
            offer_fleets(&cx, &exchange);
        }
        tokio::select! {
            _ = &mut exchanging => {}
            Ok(()) = demand.changed() => cache.write().apply(Update::Demand(demand.borrow_and_update().clone())),
            Some(update) = updates.next() => cache.write().apply(update),
            Some(_) = workers.limited.join_next() => {}
            Some(_) = workers.sets.join_next() => {}
            Some(_) = workers.autoscalers.join_next() => {}
            () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
            _ = sample_depth.tick() => deps.metrics.set_depth(&cache.read().queue.due(Instant::now())),
            _ = stuck_creations.tick() => cache.write().scale_ups.release_stuck(),
            _ = late_offers.tick() => offer_fleets(&cx, &exchange),
            _ = sample_nodes.tick() => deps.metrics.sample_nodes(&cache.read()),
        }
    }
}

fn offer_fleets(cx: &Context, exchange: &Exchange) {
    let mut cache = cx.cache.write();
    if cache.has_synced()
        && cache.autoscalers.has_synced()
        && let Some(fleets) = cache.demand.take_offer()
    {
        exchange.offer(fleets);
    }
}

/// Returns when to look again, if nothing else happens.
fn start_jobs(cx: &Arc<Context>, workers: &mut Workers) -> Option<Instant> {
    let mut cache = cx.cache.write();
    while cache.has_synced() && workers.limited.len() < MAX_RUNNING {
        let Some((job, due)) = cache.queue.take(Instant::now()) else { return cache.queue.next_timer() };
        cx.deps.metrics.queues.started(&job, due.elapsed());
        let tasks = match job {
            Job::Autoscaler(_) => &mut workers.autoscalers,
            Job::Set(_) => &mut workers.sets,
            Job::Server(_) | Job::Fleet(_) => &mut workers.limited,
        };
        tasks.spawn(run_job(cx.clone(), job));
    }
    None
}

async fn run_job(cx: Arc<Context>, job: Job) {
    let start = Instant::now();
    let work = async {
        match &job {
            Job::Server(key) => server::reconcile(&cx, key).await,
            Job::Set(key) => set::reconcile(&cx, key).await,
            Job::Autoscaler(key) => autoscaler::reconcile(&cx, key).await,
            Job::Fleet(key) => fleet::reconcile(&cx, key).await,
        }
    };
    let outcome = match AssertUnwindSafe(work).catch_unwind().await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(ReconcileError::Store(StoreError::Conflict | StoreError::NotFound))) => Outcome::Failed,
        Ok(Err(error)) => {
            cx.deps.metrics.errors.inc();
            tracing::warn!(?job, %error, "a step failed, and will be retried");
            if error.is_throttled() { Outcome::Throttled } else { Outcome::Failed }
        }
        Err(_) => {
            cx.deps.metrics.errors.inc();
            tracing::error!(?job, "a step panicked, and will be retried");
            Outcome::Failed
        }
    };
    cx.deps.metrics.queues.finished(&job, outcome, start.elapsed());
    let jitter = Jitter(cx.deps.environment.random());
    cx.cache.write().queue.finish(job, outcome, Instant::now(), jitter);
}
