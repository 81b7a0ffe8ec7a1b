//! An API server that takes so many writes a second, in turn, and a runtime whose Pods get a node at once or never.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use muster_model::resources::{GameServer, NodeAddress, Size};
use serde_json::Value;
use tokio::sync::mpsc;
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
    by_kind: parking_lot::Mutex<BTreeMap<Kind, usize>>,
    /// Of workloads.
    pub(super) reads: AtomicUsize,
    pub(super) is_throttling: AtomicBool,
    pub(super) is_refusing_leases: AtomicBool,
    pub(super) panics_once: AtomicBool,
    workloads: parking_lot::Mutex<BTreeMap<Key, Workload>>,
    node: Option<String>,
    watcher: parking_lot::Mutex<Option<mpsc::UnboundedSender<KeyedEvent<Key, Workload>>>>,
}

impl Paced {
    pub(super) fn new(pace: &Arc<Pace>) -> Arc<Self> {
        Self::build(pace, None)
    }

    pub(super) fn with_node(pace: &Arc<Pace>) -> Arc<Self> {
        Self::build(pace, Some("node".into()))
    }

    pub(super) fn writes_of(&self, kind: Kind) -> usize {
        self.by_kind.lock().get(&kind).copied().unwrap_or_default()
    }

    fn announce(&self, event: KeyedEvent<Key, Workload>) {
        self.watcher.lock().as_ref().unwrap().send(event).ok();
    }

    fn build(pace: &Arc<Pace>, node: Option<String>) -> Arc<Self> {
        let (by_kind, reads, watcher) = Default::default();
        let (inner, writes, is_throttling, is_refusing_leases, panics_once, workloads) = Default::default();
        let pace = pace.clone();
        Arc::new(Self {
            inner,
            pace,
            writes,
            is_throttling,
            is_refusing_leases,
            panics_once,
            workloads,
            by_kind,
            reads,
            node,
            watcher,
        })
    }

    async fn write(&self, kind: Kind) -> Result<()> {
        if kind != Kind::Lease {
            self.writes.fetch_add(1, Ordering::SeqCst);
            *self.by_kind.lock().entry(kind).or_default() += 1;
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

#[async_trait]
impl Runtime for Paced {
    fn watch_workloads(&self) -> BoxStream<'static, KeyedEvent<Key, Workload>> {
        let (sender, mut changes) = mpsc::unbounded_channel();
        *self.watcher.lock() = Some(sender);
        let changes = stream::poll_fn(move |cx| changes.poll_recv(cx));
        stream::iter([WatchEvent::ListStarted, WatchEvent::ListEnded]).chain(changes).boxed()
    }

    fn watch_nodes(&self) -> BoxStream<'static, KeyedEvent<String, Node>> {
        let addresses = vec![NodeAddress { kind: "ExternalIP".into(), address: "192.0.2.1".into() }];
        let node = WatchEvent::Applied(("node".into(), Node { addresses, ..Node::default() }));
        stream::iter([WatchEvent::ListStarted, node, WatchEvent::ListEnded]).chain(stream::pending()).boxed()
    }

    async fn get(&self, key: &Key) -> Result<Option<Workload>, RuntimeError> {
        self.reads.fetch_add(1, Ordering::SeqCst);
        Ok(self.workloads.lock().get(key).cloned())
    }

    async fn start(&self, key: &Key, server: &GameServer) -> Result<(), RuntimeError> {
        assert!(!self.panics_once.swap(false, Ordering::SeqCst), "the test asked for a panic");
        self.write(Kind::Pod).await.map_err(|_| RuntimeError::Throttled)?;
        let workload =
            Workload { owner: server.metadata.uid.clone(), node: self.node.clone(), ..Workload::default() };
        self.workloads.lock().insert(key.clone(), workload.clone());
        self.announce(WatchEvent::Applied((key.clone(), workload)));
        Ok(())
    }

    async fn stop(&self, key: &Key, workload: &Workload) -> Result<(), RuntimeError> {
        self.write(Kind::Pod).await.map_err(|_| RuntimeError::Throttled)?;
        self.workloads.lock().remove(key);
        self.announce(WatchEvent::Applied((
            key.clone(),
            Workload { is_terminating: true, ..workload.clone() },
        )));
        self.announce(WatchEvent::Deleted(key.clone()));
        Ok(())
    }

    async fn resize(&self, _: &Key, _: &str, _: &Size) -> Result<(), RuntimeError> {
        Err(RuntimeError::Refused("it has no node".into()))
    }
}
