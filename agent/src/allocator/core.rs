//! What one replica's requests, writers and watches share.

use std::sync::Arc;
use std::time::Duration;

use muster_model::report::AgentProblem;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, SetOnce, watch};
use tokio::task::yield_now;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::budget::{Budget, Unfinished, Waiters};
use super::cache::AllocationCache;
use super::holders::Holders;
use super::metrics::Metrics;
use super::turns::Turns;
use super::write_slots::WriteSlots;
use crate::Environment;
use crate::events::Events;
use crate::store::{Key, Monitored, WatchStatus};

/// A watch that a load balancer has cut is back within this time, and no reason to send calls abroad.
const STALE_WATCH_GRACE: Duration = Duration::from_secs(2);

pub(super) struct Core {
    pub(super) store: Arc<Monitored>,
    /// Of the watch on GameServers.
    pub(super) watch: WatchStatus,
    /// Woken when it tells of something that a write found first.
    pub(super) caught_up: Notify,
    cache: Mutex<AllocationCache>,
    waiters: Waiters,
    pub(super) listed: SetOnce<()>,
    /// Marked whenever gateways have something new to hear.
    pub(super) changed: watch::Sender<()>,
    /// Wakes the probes when a server is set aside.
    pub(super) refused: Notify,
    pub(super) turns: Turns,
    pub(super) write_slots: WriteSlots,
    pub(super) writers: TaskTracker,
    pub(super) events: Events,
    pub(super) metrics: Metrics,
    pub(super) environment: Environment,
    start_writer: StartWriter,
}

/// Starts the task that drives one server's write queue.
type StartWriter = fn(&Arc<Core>, Key, Arc<Notify>);

impl Core {
    pub(super) fn new(
        store: Arc<Monitored>,
        watch: WatchStatus,
        events: Events,
        metrics: Metrics,
        environment: Environment,
        start_writer: StartWriter,
    ) -> Self {
        Self {
            store,
            watch,
            caught_up: Notify::new(),
            cache: Mutex::new(AllocationCache::new(Holders::new(metrics.abandoned.clone()))),
            waiters: Waiters::default(),
            listed: SetOnce::new(),
            changed: watch::Sender::new(()),
            refused: Notify::new(),
            turns: Turns::default(),
            write_slots: WriteSlots::default(),
            writers: TaskTracker::new(),
            events,
            metrics,
            environment,
            start_writer,
        }
    }

    pub(super) fn with_cache<T>(self: &Arc<Self>, change: impl FnOnce(&mut AllocationCache) -> T) -> T {
        self.hold(change, |cache| drop(cache))
    }

    /// One slice of a pass. The lock then goes to a thread that waits, and not back to the next slice.
    pub(super) fn slice<T>(self: &Arc<Self>, step: impl FnOnce(&mut AllocationCache, &mut Budget) -> T) -> T {
        let budget = &mut Budget::slice_ahead_of(&self.waiters);
        self.hold(|cache| step(cache, budget), |cache| MutexGuard::unlock_fair(cache))
    }

    /// A whole pass, with other tasks between its slices.
    pub(super) async fn in_slices(
        self: &Arc<Self>,
        mut step: impl FnMut(&mut AllocationCache, &mut Budget) -> Result<(), Unfinished>,
    ) {
        while self.slice(&mut step).is_err() {
            yield_now().await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, AllocationCache> {
        self.cache.try_lock().unwrap_or_else(|| self.waiters.during(|| self.cache.lock()))
    }

    /// The only way to change the cache, so that no write queue is left without a writer.
    fn hold<T>(
        self: &Arc<Self>,
        change: impl FnOnce(&mut AllocationCache) -> T,
        unlock: fn(MutexGuard<'_, AllocationCache>),
    ) -> T {
        let mut cache = self.lock();
        let result = change(&mut cache);
        let effects = cache.take_effects();
        self.write_slots.set_limit(cache.admission.write_limit(Instant::now()));
        unlock(cache);
        for (key, urgent) in effects.new_write_queues {
            (self.start_writer)(self, key, urgent);
        }
        if effects.has_changed {
            self.changed.send_replace(());
        }
        result
    }

    /// Why this replica cannot allocate, if it cannot.
    pub(super) fn problem(&self) -> Option<AgentProblem> {
        if !self.listed.initialized() || self.store.is_stalled() {
            return Some(AgentProblem::Stalled);
        }
        if self.watch.behind_for() > STALE_WATCH_GRACE {
            return Some(AgentProblem::StaleWatch);
        }
        self.lock().refusal_of_all().map(AgentProblem::WritesRefused)
    }
}
