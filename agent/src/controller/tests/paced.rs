//! An API server that takes so many writes a second, in turn, and a runtime whose Pods never get a node.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use muster_model::resources::{GameServer, Size};
use serde_json::Value;
use tokio::time::sleep;

use crate::runtime::{Runtime, RuntimeError, Workload};
use crate::store::{
    Key, KeyedEvent, Kind, MemoryStore, Node, Object, Result, Revision, Store, StoreError, WatchEvent,
};

pub(super) struct Pace {
    write_time: Duration,
    turn: tokio::sync::Mutex<()>,
}

impl Pace {
    pub(super) fn per_second(writes: u32) -> Arc<Self> {
        Arc::new(Self { write_time: Duration::from_secs(1) / writes, turn: Default::default() })
    }
}

/// One client's view. Clients that share a `Pace` wait for each other.
pub(super) struct Paced {
    pub(super) inner: MemoryStore,
    pace: Arc<Pace>,
    /// Those sent, but for the Lease's.
    pub(super) writes: AtomicUsize,
    pub(super) is_throttling: AtomicBool,
    pub(super) is_refusing_leases: AtomicBool,
    pub(super) panics_once: AtomicBool,
    workloads: parking_lot::Mutex<BTreeMap<Key, Workload>>,
}

impl Paced {
    pub(super) fn new(pace: &Arc<Pace>) -> Arc<Self> {
        let (inner, writes, is_throttling, is_refusing_leases, panics_once, workloads) = Default::default();
        let pace = pace.clone();
        Arc::new(Self { inner, pace, writes, is_throttling, is_refusing_leases, panics_once, workloads })
    }

    async fn write(&self, kind: Kind) -> Result<()> {
        if kind != Kind::Lease {
            self.writes.fetch_add(1, Ordering::SeqCst);
            if self.is_throttling.load(Ordering::SeqCst) {
                return Err(StoreError::Throttled);
            }
        } else if self.is_refusing_leases.load(Ordering::SeqCst) {
            return Err(StoreError::Refused("forbidden".into()));
        }
        let _turn = self.pace.turn.lock().await;
        sleep(self.pace.write_time).await;
        Ok(())
    }
}

#[async_trait]
impl Store for Paced {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        self.inner.watch(kind)
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object> {
        self.inner.get(kind, key).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object> {
        self.write(kind).await?;
        self.inner.create(kind, namespace, object).await
    }

    async fn update(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        self.write(kind).await?;
        self.inner.update(kind, key, seen, patch).await
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<()> {
        self.write(kind).await?;
        self.inner.delete(kind, key, seen).await
    }
}

fn empty_watch<K: Send + 'static, V: Send + 'static>() -> BoxStream<'static, KeyedEvent<K, V>> {
    stream::iter([WatchEvent::ListStarted, WatchEvent::ListEnded]).chain(stream::pending()).boxed()
}

#[async_trait]
impl Runtime for Paced {
    fn watch_workloads(&self) -> BoxStream<'static, KeyedEvent<Key, Workload>> {
        empty_watch()
    }

    fn watch_nodes(&self) -> BoxStream<'static, KeyedEvent<String, Node>> {
        empty_watch()
    }

    async fn get(&self, key: &Key) -> Result<Option<Workload>, RuntimeError> {
        Ok(self.workloads.lock().get(key).cloned())
    }

    async fn start(&self, key: &Key, server: &GameServer) -> Result<(), RuntimeError> {
        assert!(!self.panics_once.swap(false, Ordering::SeqCst), "the test asked for a panic");
        self.write(Kind::Pod).await.map_err(|_| RuntimeError::Throttled)?;
        let workload = Workload { owner: server.metadata.uid.clone(), ..Workload::default() };
        self.workloads.lock().insert(key.clone(), workload);
        Ok(())
    }

    async fn stop(&self, key: &Key, _: &Workload) -> Result<(), RuntimeError> {
        self.write(Kind::Pod).await.map_err(|_| RuntimeError::Throttled)?;
        self.workloads.lock().remove(key);
        Ok(())
    }

    async fn resize(&self, _: &Key, _: &str, _: &Size) -> Result<(), RuntimeError> {
        Err(RuntimeError::Refused("it has no node".into()))
    }
}
