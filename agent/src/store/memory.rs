//! A map with a revision counter, for `muster dev` and tests.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::{Key, Kind, Object, Result, Revision, Store, StoreError, WatchEvent};

/// A watcher that falls further behind lists again, as it would with Kubernetes.
pub(crate) const WATCH_BACKLOG: usize = 4096;

#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    revision: u64,
    tables: BTreeMap<Kind, Table>,
}

struct Table {
    /// Each in both forms, since every game that starts lists them all.
    objects: BTreeMap<Key, (Value, Object)>,
    changes: broadcast::Sender<WatchEvent>,
}

impl Contents {
    fn table(&mut self, kind: Kind) -> &mut Table {
        let empty = || Table { objects: BTreeMap::new(), changes: broadcast::Sender::new(WATCH_BACKLOG) };
        self.tables.entry(kind).or_insert_with(empty)
    }

    fn commit(&mut self, kind: Kind, mut value: Value) -> Result<Object> {
        self.revision += 1;
        value["metadata"]["resourceVersion"] = self.revision.to_string().into();
        let object = read(&value)?;
        let table = self.table(kind);
        if object.is_terminating() && object.metadata.finalizers.as_ref().is_none_or(Vec::is_empty) {
            table.objects.remove(&object.key());
            table.changes.send(WatchEvent::Deleted(object.clone())).ok();
            return Ok(object);
        }
        // Nothing reads Events back, and nothing would expire them.
        if kind != Kind::Event {
            table.objects.insert(object.key(), (value, object.clone()));
        }
        table.changes.send(WatchEvent::Applied(object.clone())).ok();
        Ok(object)
    }
}

fn now() -> Value {
    format!("{:.0}", jiff::Timestamp::now()).into()
}

fn read(value: &Value) -> Result<Object> {
    serde_json::from_str(&value.to_string()).map_err(|error| StoreError::Refused(error.to_string()))
}

impl MemoryStore {
    fn list(&self, kind: Kind) -> (VecDeque<WatchEvent>, broadcast::Receiver<WatchEvent>) {
        let mut contents = self.0.lock();
        let table = contents.table(kind);
        let objects = table.objects.values().map(|(_, object)| WatchEvent::Applied(object.clone()));
        let listing = [WatchEvent::ListStarted].into_iter().chain(objects).chain([WatchEvent::ListEnded]);
        (listing.collect(), table.changes.subscribe())
    }
}

#[async_trait]
impl Store for MemoryStore {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        stream::unfold(
            (self.clone(), self.list(kind)),
            move |(store, (mut listing, mut changes))| async move {
                let change = loop {
                    if let Some(change) = listing.pop_front() {
                        break change;
                    }
                    match changes.recv().await {
                        Ok(change) => break change,
                        Err(_) => (listing, changes) = store.list(kind),
                    }
                };
                Some((change, (store, (listing, changes))))
            },
        )
        .boxed()
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object> {
        Ok(self.0.lock().table(kind).objects.get(key).ok_or(StoreError::NotFound)?.1.clone())
    }

    async fn create(&self, kind: Kind, namespace: &str, mut object: Value) -> Result<Object> {
        let name = object["metadata"]["name"].as_str();
        let key = Key::new(namespace, name.ok_or_else(|| StoreError::Refused("it has no name".into()))?);
        let mut contents = self.0.lock();
        if contents.table(kind).objects.contains_key(&key) {
            return Err(StoreError::Conflict);
        }
        object["metadata"]["namespace"] = namespace.into();
        object["metadata"]["uid"] = format!("00000000-0000-0000-0000-{:012x}", contents.revision).into();
        object["metadata"]["creationTimestamp"] = now();
        contents.commit(kind, object)
    }

    async fn update(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        let mut contents = self.0.lock();
        let mut value = contents.table(kind).objects.get(key).ok_or(StoreError::NotFound)?.0.clone();
        if value["metadata"]["resourceVersion"].as_str() != Some(&seen.0.to_string()) {
            return Err(StoreError::Conflict);
        }
        json_patch::merge(&mut value, &patch);
        contents.commit(kind, value)
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<()> {
        self.update(kind, key, seen, json!({ "metadata": { "deletionTimestamp": now() } })).await.map(drop)
    }
}
