//! Hands out one cluster's GameServers, at the cost of at most one conditional write each.
//!
//! A request picks its server from the [`index`] and leaves a [`claim`] in the [`ledger`]. That server's
//! [`writer`] folds the waiting claims into a [`batch`], writes it, and answers them.

mod batch;
mod claim;
mod index;
mod ledger;
mod metrics;
mod service;
mod stored;
#[cfg(test)]
mod tests;
mod writer;

use std::sync::Arc;

use claim::{Claim, Verdict};
use futures::StreamExt;
use ledger::{Ledger, Queued};
use metrics::Metrics;
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::{AttemptId, Holder};
use muster_model::request::AllocationRequest;
use muster_model::resources::Scheduling;
use parking_lot::Mutex;
use prometheus::Registry;
use stored::Stored;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use crate::Environment;
use crate::events::Events;
use crate::store::{Change, Key, Kind, Store, StoreError};

/// More writes at once only lengthen the API server's own queue.
const MAX_WRITES: usize = 64;
const MAX_WAITING: usize = 10_000;
/// How often other writers may take the chosen server first. Each loss is someone else's progress.
const MAX_LOSSES: usize = 32;
/// Another allocator that packs wants the very same servers, so a request that keeps losing stops packing.
const LOSSES_BEFORE_SCATTERING: usize = 3;
/// How many servers are tried when the API server refuses the write.
const MAX_REFUSALS: usize = 5;

/// Dropping it stops its watch. Writes in flight still finish.
pub struct Allocator {
    shared: Arc<Shared>,
    _tasks: Vec<AbortOnDropHandle<()>>,
}

struct Shared {
    store: Arc<dyn Store>,
    ledger: Mutex<Ledger>,
    listed: watch::Sender<bool>,
    waiting_slots: Semaphore,
    write_slots: Semaphore,
    events: Events,
    metrics: Metrics,
    environment: Environment,
}

impl Allocator {
    pub fn start(
        store: Arc<dyn Store>,
        registry: &Registry,
        environment: Environment,
    ) -> prometheus::Result<Self> {
        let metrics = Metrics::register(registry)?;
        let (events, write_events) =
            Events::new(store.clone(), metrics.events_dropped.clone(), environment.clone());
        let shared = Arc::new(Shared {
            store,
            ledger: Mutex::default(),
            listed: watch::Sender::new(false),
            waiting_slots: Semaphore::new(MAX_WAITING),
            write_slots: Semaphore::new(MAX_WRITES),
            events,
            metrics,
            environment,
        });
        let tasks = [tokio::spawn(shared.clone().follow_watch()), tokio::spawn(write_events)];
        Ok(Self { shared, _tasks: tasks.map(AbortOnDropHandle::new).into() })
    }

    /// Returns once the cluster's servers have been listed.
    pub async fn ready(&self) {
        self.shared.listed.subscribe().wait_for(|listed| *listed).await.ok();
    }

    async fn allocate(&self, request: AllocationRequest, deadline: Instant) -> Result<Allocation, Failure> {
        let shared = &self.shared;
        if !*shared.listed.borrow() {
            return Err(Failure::new(
                FailureKind::Unavailable,
                "the agent has not yet listed its GameServers",
            ));
        }
        let _slot = shared.waiting_slots.try_acquire().map_err(|_| {
            Failure::new(
                FailureKind::Overloaded,
                format!("{MAX_WAITING} requests already wait for the API server"),
            )
        })?;
        let _counted = shared.metrics.wait();
        let holder = AttemptId(shared.environment.random()).holder();
        let search = shared.search(Arc::new(request), holder, deadline);
        timeout_at(deadline, search).await.unwrap_or_else(|_| Err(timed_out()))
    }
}

fn timed_out() -> Failure {
    Failure::new(FailureKind::TimedOut, "the deadline passed before the API server confirmed the write")
}

impl Shared {
    async fn follow_watch(self: Arc<Self>) {
        let mut changes = self.store.watch(Kind::GameServer);
        while let Some(change) = changes.next().await {
            match change {
                Change::ListStarted => self.ledger.lock().start_listing(),
                Change::ListEnded => {
                    self.ledger.lock().end_listing();
                    self.listed.send_replace(true);
                }
                Change::Applied(object) => {
                    let (stored, error) = Stored::read(&object);
                    if let Some(error) = error {
                        self.metrics.malformed.inc();
                        tracing::warn!(server = %object.key(), %error, "a GameServer's status is malformed, so it cannot be allocated");
                    }
                    self.ledger.lock().observe(&object, stored);
                }
                Change::Deleted(object) => self.ledger.lock().forget(&object.key()),
            }
        }
    }

    async fn search(
        self: &Arc<Self>,
        mut request: Arc<AllocationRequest>,
        holder: Holder,
        deadline: Instant,
    ) -> Result<Allocation, Failure> {
        let (mut refused, mut failure) = (Vec::<Key>::new(), Failure::full());
        let mut losses = 0;
        while losses < MAX_LOSSES {
            let (verdict, decided) = oneshot::channel();
            let (key, was_free) = {
                let mut ledger = self.ledger.lock();
                let free = ledger.pick(&request, &refused, self.environment.random());
                let was_free = free.is_some();
                // "Full" is only true once the writes that fill the cluster have landed.
                let Some((key, selector)) = free.or_else(|| ledger.contested(&request, &refused)) else {
                    return Err(failure);
                };
                let claim =
                    Claim { request: request.clone(), selector, holder, deadline, alone: false, verdict };
                if ledger.enqueue(&key, claim) == Queued::InNewLane {
                    tokio::spawn(writer::drive(self.clone(), key.clone()));
                }
                (key, was_free)
            };
            match decided.await.map_err(|_| timed_out())? {
                Verdict::Granted(allocation) => return Ok(*allocation),
                Verdict::Lost => {
                    losses += usize::from(was_free);
                    if losses == LOSSES_BEFORE_SCATTERING {
                        Arc::make_mut(&mut request).scheduling = Scheduling::Distributed;
                    }
                }
                // The fault may lie with this one server, which would otherwise be chosen for ever.
                Verdict::Failed(error @ StoreError::Refused(_)) => {
                    failure =
                        Failure::new(FailureKind::WriteRefused, format!("cannot update {key}: {error}"));
                    refused.push(key);
                    if refused.len() == MAX_REFUSALS {
                        return Err(failure);
                    }
                }
                Verdict::Failed(error) => {
                    return Err(Failure::new(FailureKind::Unavailable, error.to_string()));
                }
            }
        }
        Err(Failure::new(FailureKind::Contention, "other writers kept taking the chosen GameServer first"))
    }
}
