//! What a job works with: the cache to read, and writes that show in the cache at once.
//!
//! An update or a deletion loses to any write since its object was read.

use std::sync::Arc;

use muster_model::merge_patch::difference;
use muster_model::resources::Port;
use muster_model::validation::Invalid;
use parking_lot::{RwLock, RwLockReadGuard};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::cache::{Cache, ObjectEvent, PortRanges, Update, number_for_autopilot};
use super::limiter::{CallError, Limiter, MAX_CALLS};
use super::metrics::Metrics;
use super::queue::Job;
use super::scalers::Plugins;
use crate::events::Events;
use crate::runtime::{Runtime, RuntimeError};
use crate::store::{Key, Kind, Object, Result, Store, StoreError};
use crate::{CloudProduct, Environment};

/// Jobs that wait for a webhook hold a socket each.
const MAX_WEBHOOK_CALLS: usize = 256;

/// The parts of the context that are kept when the Lease is lost.
pub(super) struct Dependencies {
    pub(super) store: Arc<dyn Store>,
    /// The controller's own.
    pub(super) lease: Key,
    pub(super) runtime: Arc<dyn Runtime>,
    pub(super) events: Events,
    pub(super) metrics: Metrics,
    pub(super) environment: Environment,
    pub(super) port_ranges: PortRanges,
    pub(super) cloud_product: CloudProduct,
}

pub(super) struct Context {
    pub(super) deps: Arc<Dependencies>,
    pub(super) webhook_calls: Semaphore,
    pub(super) plugins: Plugins,
    /// For sets' writes to their servers. Any number of sets may run, and must not fill the limiter's queue.
    pub(super) set_writes: Semaphore,
    /// Every call to the store or the runtime goes through it.
    pub(super) limiter: Limiter,
    pub(super) cache: Arc<RwLock<Cache>>,
}

/// Why a job must be tried again.
#[derive(Debug, thiserror::Error)]
pub(super) enum ReconcileError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Runtime(#[from] RuntimeError),
}

impl CallError for ReconcileError {
    fn is_throttled(&self) -> bool {
        match self {
            Self::Store(error) => error.is_throttled(),
            Self::Runtime(error) => error.is_throttled(),
        }
    }
}

impl Context {
    pub(super) fn new(deps: Arc<Dependencies>, cache: Arc<RwLock<Cache>>) -> Self {
        let limiter = Limiter::new(deps.environment.clone());
        Self {
            deps,
            webhook_calls: Semaphore::new(MAX_WEBHOOK_CALLS),
            plugins: Plugins::default(),
            set_writes: Semaphore::new(MAX_CALLS),
            limiter,
            cache,
        }
    }

    pub(super) fn cache(&self) -> RwLockReadGuard<'_, Cache> {
        self.cache.read()
    }

    pub(super) fn draw_ports(&self, server: &Key, ports: &mut [Port]) -> Result<(), Invalid> {
        if self.deps.cloud_product == CloudProduct::GkeAutopilot {
            number_for_autopilot(ports);
            return Ok(());
        }
        self.cache
            .write()
            .ports
            .draw(server, ports, &self.deps.port_ranges, || self.deps.environment.random())
    }

    pub(super) async fn update(&self, kind: Kind, object: &Object, patch: Value) -> Result<Object> {
        let answer =
            self.limiter.run(self.deps.store.update(kind, &object.key(), object.revision(), patch)).await;
        self.evict_if_missing(kind, object, answer).inspect(|written| self.insert(kind, written))
    }

    /// Returns whether it was written: not if it is the same, nor if only a busy set's or Fleet's counts differ.
    pub(super) async fn set_status(&self, kind: Kind, object: &Object, new: impl Serialize) -> Result<bool> {
        // Against the stored JSON, so that a count of 0 is written and not left absent.
        let Some(change) = difference(&object.status().unwrap_or_default(), &json!(new)) else {
            return Ok(false);
        };
        let paced = match kind {
            _ if change.get("message").is_some() => None,
            Kind::GameServerSet => Some(Job::Set(object.key())),
            Kind::Fleet => Some(Job::Fleet(object.key())),
            _ => None,
        };
        if paced.is_some_and(|job| !self.cache.write().admit_status_write(job)) {
            return Ok(false);
        }
        let patch = json!({ "status": change });
        let key = object.key();
        let answer =
            self.limiter.run(self.deps.store.update_status(kind, &key, object.revision(), patch)).await;
        self.insert(kind, &self.evict_if_missing(kind, object, answer)?);
        Ok(true)
    }

    pub(super) async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        match self.limiter.run(self.deps.store.create(kind, namespace, object)).await {
            // A refusal goes into a status, and a random name would make each one a change.
            Err(StoreError::Refused(reason)) => Err(StoreError::Refused(reason.replace(&name, "..."))),
            answer => answer.inspect(|written| self.insert(kind, written)),
        }
    }

    pub(super) async fn delete(&self, kind: Kind, object: &Object) -> Result<()> {
        let answer = self.limiter.run(self.deps.store.delete(kind, &object.key(), object.revision())).await;
        self.evict_if_missing(kind, object, answer)
    }

    fn insert(&self, kind: Kind, written: &Object) {
        self.cache.write().apply(Update::Stored(kind, ObjectEvent::Written(written.clone())));
    }

    fn evict_if_missing<T>(&self, kind: Kind, object: &Object, answer: Result<T>) -> Result<T> {
        if let Err(StoreError::NotFound) = answer {
            let missing = ObjectEvent::Missing(object.key(), object.revision());
            self.cache.write().apply(Update::Stored(kind, missing));
        }
        answer
    }
}
