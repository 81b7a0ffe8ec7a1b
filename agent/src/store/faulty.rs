//! A store that lags and fails on request, for tests.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::sleep;

use super::{Key, Kind, MemoryStore, Object, Revision, Store, StoreError, WatchEvent};

pub(crate) const WRITE_TIME: Duration = Duration::from_millis(10);

pub(crate) enum Fault {
    Fail(StoreError),
    CommitThenTimeOut,
    /// Times out at once, and reaches the store this much later.
    TimeOutThenCommit(Duration),
    Slow(Duration),
}

pub(crate) struct FaultyStore {
    pub(crate) inner: MemoryStore,
    /// What happens to the next updates of GameServers.
    pub(crate) faults: Mutex<VecDeque<Fault>>,
    pub(crate) updates: Mutex<Vec<Key>>,
    /// Which patches of GameServers are refused, dry runs too.
    pub(crate) denies: Mutex<fn(&Key, &Value) -> bool>,
    pub(crate) dry_runs: Mutex<usize>,
    pub(crate) watch_stalled: watch::Sender<bool>,
    /// How long a watch takes over each event.
    pub(crate) event_time: Arc<Mutex<Duration>>,
    pub(crate) leases_refused: watch::Sender<bool>,
}

impl FaultyStore {
    pub(crate) fn over(inner: MemoryStore) -> Arc<Self> {
        let [watch_stalled, leases_refused] = [false; 2].map(watch::Sender::new);
        Arc::new(Self {
            inner,
            faults: Mutex::default(),
            updates: Mutex::default(),
            denies: Mutex::new(|_, _| false),
            dry_runs: Mutex::default(),
            watch_stalled,
            event_time: Arc::default(),
            leases_refused,
        })
    }

    fn check(&self, kind: Kind) -> Result<(), StoreError> {
        let is_refused = kind == Kind::Lease && *self.leases_refused.borrow();
        if is_refused { Err(StoreError::Refused("forbidden".into())) } else { Ok(()) }
    }

    async fn admit(&self, key: &Key, patch: &Value) -> Result<(), StoreError> {
        if !self.denies.lock()(key, patch) {
            return Ok(());
        }
        sleep(WRITE_TIME).await;
        Err(StoreError::Refused("frozen".into()))
    }

    pub(crate) fn inject(&self, faults: impl IntoIterator<Item = Fault>) {
        self.faults.lock().extend(faults);
    }
}

#[async_trait]
impl Store for FaultyStore {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        let (stalled, event_time) = (self.watch_stalled.subscribe(), self.event_time.clone());
        let hold = move |change| {
            let (mut stalled, event_time) = (stalled.clone(), *event_time.lock());
            async move {
                if !event_time.is_zero() {
                    sleep(event_time).await;
                }
                stalled.wait_for(|stalled| !stalled).await.ok();
                change
            }
        };
        self.inner.watch(kind).then(hold).boxed()
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object, StoreError> {
        self.check(kind)?;
        self.inner.get(kind, key).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object, StoreError> {
        self.inner.create(kind, namespace, object).await
    }

    async fn update(
        &self,
        kind: Kind,
        key: &Key,
        seen: Revision,
        patch: Value,
    ) -> Result<Object, StoreError> {
        self.check(kind)?;
        if kind != Kind::GameServer {
            return self.inner.update(kind, key, seen, patch).await;
        }
        self.updates.lock().push(key.clone());
        self.admit(key, &patch).await?;
        let fault = self.faults.lock().pop_front().unwrap_or(Fault::Slow(WRITE_TIME));
        let inner = self.inner.clone();
        let key = key.clone();
        let commit_after = move |delay| async move {
            sleep(delay).await;
            inner.update(kind, &key, seen, patch).await
        };
        match fault {
            Fault::Fail(error) => return Err(error),
            Fault::Slow(delay) => return commit_after(delay).await,
            Fault::CommitThenTimeOut => _ = commit_after(WRITE_TIME).await,
            Fault::TimeOutThenCommit(delay) => _ = tokio::spawn(commit_after(delay)),
        }
        Err(StoreError::Unknown("timed out".into()))
    }

    async fn dry_run(&self, kind: Kind, key: &Key, patch: Value) -> Result<(), StoreError> {
        *self.dry_runs.lock() += 1;
        self.admit(key, &patch).await?;
        self.inner.dry_run(kind, key, patch).await
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<(), StoreError> {
        self.inner.delete(kind, key, seen).await
    }
}
