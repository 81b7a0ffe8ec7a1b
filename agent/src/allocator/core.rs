//! One replica's allocator: the cache, fed by the watch and searched by requests.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::Holder;
use muster_model::resources::Scheduling;
use muster_model::validation::Invalid;
use muster_proto::allocation::MAX_WRITES;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SetOnce, oneshot, watch};
use tokio::time::{timeout, timeout_at};
use tokio_util::task::TaskTracker;

use super::cache::AllocationCache;
use super::claim::{Basis, ClaimOutcome, Request};
use super::holders::Holders;
use super::metrics::Metrics;
use super::stored::Stored;
use crate::Environment;
use crate::events::Events;
use crate::store::{Key, Kind, Monitored, Store, StoreError, WatchEvent};

/// How often other writers may take the chosen server first. Each loss is someone else's progress.
const MAX_LOSSES: usize = 32;
/// Another allocator that packs wants the very same servers, so a request that keeps losing stops packing.
const LOSSES_BEFORE_SCATTERING: usize = 3;
/// How many servers are tried when the API server refuses the write.
const MAX_REFUSALS: usize = 5;
/// An agent that may not list Nodes still serves, after this long.
const NODE_LISTING_LIMIT: Duration = Duration::from_secs(5);

pub(super) struct Core {
    pub(super) store: Arc<Monitored>,
    cache: Mutex<AllocationCache>,
    pub(super) listed: watch::Sender<bool>,
    /// Marked whenever gateways have something new to hear.
    pub(super) changed: watch::Sender<()>,
    pub(super) write_slots: Semaphore,
    pub(super) writers: TaskTracker,
    pub(super) events: Events,
    pub(super) metrics: Metrics,
    pub(super) environment: Environment,
    start_writer: StartWriter,
}

/// Starts the task that drives one server's write queue.
type StartWriter = fn(&Arc<Core>, Key);

impl Core {
    pub(super) fn new(
        store: Arc<Monitored>,
        events: Events,
        metrics: Metrics,
        environment: Environment,
        start_writer: StartWriter,
    ) -> Self {
        Self {
            store,
            cache: Mutex::new(AllocationCache::new(Holders::new(metrics.abandoned.clone()))),
            listed: watch::Sender::new(false),
            changed: watch::Sender::new(()),
            write_slots: Semaphore::new(MAX_WRITES),
            writers: TaskTracker::new(),
            events,
            metrics,
            environment,
            start_writer,
        }
    }

    /// The only way to the cache, so that no write queue is left without a writer.
    pub(super) fn with_cache<T>(self: &Arc<Self>, change: impl FnOnce(&mut AllocationCache) -> T) -> T {
        let mut cache = self.cache.lock();
        let result = change(&mut cache);
        let effects = cache.take_effects();
        drop(cache);
        for key in effects.new_write_queues {
            (self.start_writer)(self, key);
        }
        if effects.has_changed {
            self.changed.send_replace(());
        }
        result
    }

    pub(super) fn can_write(&self) -> bool {
        *self.listed.borrow() && !self.store.is_stalled()
    }

    pub(super) async fn follow_watches(self: Arc<Self>) {
        let nodes_listed = SetOnce::new();
        tokio::join!(biased; self.follow_nodes(&nodes_listed), self.follow_servers(&nodes_listed));
    }

    async fn follow_nodes(self: &Arc<Self>, listed: &SetOnce<()>) {
        let mut changes = self.store.watch(Kind::Node);
        while let Some(change) = changes.next().await {
            self.with_cache(|cache| cache.observe_node(&change));
            if matches!(change, WatchEvent::ListEnded) {
                listed.set(()).ok();
            }
        }
    }

    async fn follow_servers(self: &Arc<Self>, nodes_listed: &SetOnce<()>) {
        let mut changes = self.store.watch(Kind::GameServer);
        while let Some(change) = changes.next().await {
            match change {
                WatchEvent::ListStarted => self.with_cache(AllocationCache::start_listing),
                WatchEvent::ListEnded => {
                    self.with_cache(AllocationCache::end_listing);
                    if !*self.listed.borrow()
                        && timeout(NODE_LISTING_LIMIT, nodes_listed.wait()).await.is_err()
                    {
                        tracing::warn!(
                            "until the Nodes are listed, servers on one that is not Ready can be given"
                        );
                    }
                    self.listed.send_replace(true);
                }
                WatchEvent::Applied(object) => {
                    let (stored, error) = Stored::read(&object);
                    if let Some(error) = error {
                        self.metrics.malformed.inc();
                        tracing::warn!(server = %object.key(), %error, "a GameServer's status is malformed, so it cannot be allocated");
                    }
                    self.with_cache(|cache| cache.observe(&object, stored));
                }
                WatchEvent::Deleted(object) => self.with_cache(|cache| cache.forget(&object.key())),
            }
        }
    }

    /// Only `TimedOut` leaves open whether something was written.
    pub(super) async fn allocate(self: &Arc<Self>, request: Request) -> Result<Allocation, Failure> {
        struct Active<'a>(&'a Core, Holder);
        impl Drop for Active<'_> {
            fn drop(&mut self) {
                self.0.cache.lock().holders.end(self.1);
            }
        }
        if !*self.listed.borrow() {
            return Err(Failure::new(
                FailureKind::Unavailable,
                "the agent has not yet listed its GameServers",
            ));
        }
        if !self.with_cache(|cache| cache.holders.begin(request.holder)) {
            return Err(repeated());
        }
        let _active = Active(self, request.holder);
        timeout_at(request.deadline, self.search(request)).await.unwrap_or_else(|_| Err(timed_out()))
    }

    async fn search(self: &Arc<Self>, mut request: Request) -> Result<Allocation, Failure> {
        let mut refused = Vec::<Key>::new();
        let mut failure = Failure::full();
        let mut losses = 0;
        while losses < MAX_LOSSES {
            let (sender, outcome) = oneshot::channel();
            let inputs = (self.environment.now(), self.environment.random());
            let Some((key, basis)) = self.with_cache(|cache| cache.claim(&request, &refused, inputs, sender))
            else {
                return Err(failure);
            };
            match outcome.await.map_err(|_| timed_out())? {
                ClaimOutcome::Granted(allocation) => {
                    self.metrics.replays.inc_by((basis == Basis::Key).into());
                    return Ok(*allocation);
                }
                ClaimOutcome::Lost => {
                    losses += usize::from(!matches!(basis, Basis::Contested(_)));
                    if losses == LOSSES_BEFORE_SCATTERING {
                        Arc::make_mut(&mut request.body).scheduling = Scheduling::Distributed;
                    }
                }
                ClaimOutcome::Busy(wait) => {
                    let message = format!("the cluster is busy: a write would take about {wait:.1?}");
                    return Err(Failure::new(FailureKind::Overloaded, message));
                }
                ClaimOutcome::Repeated => return Err(repeated()),
                ClaimOutcome::KeyMisused => {
                    return Err(
                        Invalid::new("idempotency-key", "was already used for a different request").into()
                    );
                }
                // The fault may lie with this one server, which would otherwise be chosen for ever.
                ClaimOutcome::Failed(error @ StoreError::Refused(_)) => {
                    failure =
                        Failure::new(FailureKind::WriteRefused, format!("cannot update {key}: {error}"));
                    refused.push(key);
                    if refused.len() == MAX_REFUSALS {
                        return Err(failure);
                    }
                }
                ClaimOutcome::Failed(error) => {
                    return Err(Failure::new(FailureKind::Unavailable, error.to_string()));
                }
            }
        }
        Err(Failure::new(FailureKind::Contention, "other writers kept taking the chosen GameServer first"))
    }
}

/// Its first arrival may have allocated, and this is the kind that says so.
fn repeated() -> Failure {
    Failure::new(FailureKind::TimedOut, "this attempt was already made, or was given up")
}

fn timed_out() -> Failure {
    Failure::new(FailureKind::TimedOut, "the deadline passed before the API server confirmed the write")
}
