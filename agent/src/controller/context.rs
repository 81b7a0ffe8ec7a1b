//! One replica's time as the active controller. It starts from fresh listings, and keeps nothing afterwards.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep_until};

use super::cache::{Cache, ObjectEvent, StateHistory, Update};
use super::metrics::{Metrics, NODE_SAMPLING};
use super::queue::{Job, Outcome};
use super::{Settings, autoscaler, fleet, server, set};
use crate::events::Events;
use crate::runtime::{Runtime, RuntimeError};
use crate::store::{Kind, Object, Store, StoreError};

const MAX_RUNNING: usize = 32;

/// What outlasts a term.
pub(super) struct Dependencies {
    pub(super) store: Arc<dyn Store>,
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) events: Events,
    pub(super) metrics: Metrics,
    pub(super) settings: Settings,
}

pub(super) struct Context {
    pub(super) deps: Arc<Dependencies>,
    pub(super) cache: Mutex<Cache>,
    pub(super) webhook_calls: Semaphore,
}

#[derive(Default)]
struct Workers {
    limited: JoinSet<()>,
    /// These may wait long for a webhook, so they take none of the `MAX_RUNNING` places.
    autoscalers: JoinSet<()>,
}

/// Why a job must be tried again.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReconcileError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

impl Context {
    /// Never returns. Dropping it ends every job.
    pub(super) async fn serve(deps: Arc<Dependencies>) {
        let stored = Cache::KINDS.map(|kind| {
            deps.store
                .watch(kind)
                .map(move |change| Update::Stored(kind, ObjectEvent::Watched(change)))
                .boxed()
        });
        let workloads = deps.runtime.watch_workloads().map(|feed| Update::Workloads(feed.into())).boxed();
        let nodes = deps.runtime.watch_nodes().map(Update::Nodes).boxed();
        let mut updates = stream::select_all(stored.into_iter().chain([workloads, nodes]));

        let webhook_calls = Semaphore::new(autoscaler::MAX_WEBHOOK_CALLS);
        let history = StateHistory::new(deps.metrics.transitions.clone(), deps.settings.environment.clone());
        let cache = Mutex::new(Cache::new(history, deps.settings.environment.clone()));
        let (cx, mut workers) = (Arc::new(Self { deps, cache, webhook_calls }), Workers::default());
        let metrics = &cx.deps.metrics;
        metrics.gauges.show(&cx);
        let mut sampling = interval(NODE_SAMPLING);
        let mut gauging = interval(Duration::from_secs(1));
        loop {
            let timer = cx.start_jobs(&mut workers);
            tokio::select! {
                Some(update) = updates.next() => cx.cache.lock().apply(update),
                Some(_) = workers.limited.join_next() => {}
                Some(_) = workers.autoscalers.join_next() => {}
                () = sleep_until(timer.unwrap_or_else(Instant::now)), if timer.is_some() => {}
                _ = gauging.tick() => metrics.set_depth(&cx.cache.lock().queue.due(Instant::now())),
                _ = sampling.tick() => metrics.sample_nodes(&cx.cache.lock()),
            }
        }
    }

    /// Returns when to look again, if nothing else happens.
    fn start_jobs(self: &Arc<Self>, workers: &mut Workers) -> Option<Instant> {
        let mut cache = self.cache.lock();
        while cache.has_synced() && workers.limited.len() < MAX_RUNNING {
            let due = cache.queue.next_timer()?;
            let Some(job) = cache.queue.take(Instant::now()) else { return Some(due) };
            self.deps.metrics.work.started(&job, due.elapsed());
            let tasks = if matches!(job, Job::Autoscaler(_)) {
                &mut workers.autoscalers
            } else {
                &mut workers.limited
            };
            tasks.spawn(self.clone().run(job));
        }
        None
    }

    async fn run(self: Arc<Self>, job: Job) {
        let start = Instant::now();
        let work = async {
            match &job {
                Job::Server(key) => server::reconcile(&self, key).await,
                Job::Set(key) => set::reconcile(&self, key).await,
                Job::Autoscaler(key) => autoscaler::reconcile(&self, key).await,
                Job::Fleet(key) => fleet::reconcile(&self, key).await,
            }
        };
        let outcome = match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(ReconcileError::Store(StoreError::Conflict | StoreError::NotFound))) => Outcome::Failed,
            Ok(Err(error)) => {
                self.deps.metrics.errors.inc();
                tracing::warn!(?job, %error, "a step failed, and will be retried");
                Outcome::Failed
            }
            Err(_) => Outcome::Failed,
        };
        self.deps.metrics.work.finished(&job, outcome, start.elapsed());
        self.cache.lock().queue.finish(job, outcome, Instant::now());
    }

    /// Loses to any write since `object` was read.
    pub(super) async fn update(
        &self,
        kind: Kind,
        object: &Object,
        patch: Value,
    ) -> Result<Object, StoreError> {
        let answer = self.deps.store.update(kind, &object.key(), object.revision(), patch).await;
        self.note(kind, object, answer)
    }

    /// Loses to any write since `object` was read.
    pub(super) async fn update_status(
        &self,
        kind: Kind,
        object: &Object,
        patch: Value,
    ) -> Result<Object, StoreError> {
        let answer = self.deps.store.update_status(kind, &object.key(), object.revision(), patch).await;
        self.note(kind, object, answer)
    }

    pub(super) async fn create(
        &self,
        kind: Kind,
        namespace: &str,
        object: Value,
    ) -> Result<Object, StoreError> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let made = self.deps.store.create(kind, namespace, object).await.map_err(|error| match error {
            // A refusal goes into a status, and a random name would make each one a change.
            StoreError::Refused(reason) => StoreError::Refused(reason.replace(&name, "...")),
            error => error,
        })?;
        self.cache.lock().apply(Update::Stored(kind, ObjectEvent::Written(made.clone())));
        Ok(made)
    }

    /// Loses to any write since `object` was read.
    pub(super) async fn delete(&self, kind: Kind, object: &Object) -> Result<(), StoreError> {
        let answer = self.deps.store.delete(kind, &object.key(), object.revision()).await;
        self.note_absence(kind, object, answer)
    }

    fn note(
        &self,
        kind: Kind,
        before: &Object,
        answer: Result<Object, StoreError>,
    ) -> Result<Object, StoreError> {
        let after = self.note_absence(kind, before, answer)?;
        self.cache.lock().apply(Update::Stored(kind, ObjectEvent::Written(after.clone())));
        Ok(after)
    }

    fn note_absence<T>(
        &self,
        kind: Kind,
        object: &Object,
        answer: Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if let Err(StoreError::NotFound) = answer {
            self.cache
                .lock()
                .apply(Update::Stored(kind, ObjectEvent::Missing(object.key(), object.revision())));
        }
        answer
    }
}
