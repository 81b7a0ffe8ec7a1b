//! One agent's way to its cluster's API server.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use muster_agent::store::{Key, Kind, MemoryStore, Object, Revision, Store, StoreError, WatchEvent};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::faults::{Episode, Fault};
use crate::processes::Process;
use crate::record::Writer;
use crate::world::{Dice, World};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct ApiClient {
    world: Arc<World>,
    owner: Arc<Process>,
    store: MemoryStore,
    dice: Arc<Dice>,
}

impl ApiClient {
    pub(crate) fn new(world: &Arc<World>, owner: &Arc<Process>, cluster: usize) -> Self {
        let (store, dice) = (world.stores[cluster].clone(), Arc::new(world.dice.fork()));
        Self { world: world.clone(), owner: owner.clone(), store, dice }
    }

    fn trouble(&self, faults: &[Fault]) -> Option<&Episode> {
        let mut mine = self.world.troubles().filter(|episode| episode.touches(self.owner.id.node));
        mine.find(|episode| faults.contains(&episode.fault))
            .inspect(|episode| self.world.record().count_fault(episode.fault))
    }

    /// Notes that the agent is kept from its store for `length`, and waits that long.
    async fn hold_up(&self, length: Duration) {
        self.world.record().hindered(self.owner.id, length);
        self.world.stragglers.track_future(sleep(length)).await;
    }

    async fn time_out<T>(&self, after: Duration) -> Result<T, StoreError> {
        self.hold_up(after).await;
        Err(StoreError::Unknown("timed out".into()))
    }

    /// Once `operation` is on its way it goes ahead, whatever becomes of the agent.
    async fn call<T: Send + 'static>(
        &self,
        write_faults: &[Fault],
        operation: impl Future<Output = Result<T, StoreError>> + Send + 'static,
    ) -> Result<T, StoreError> {
        if self.owner.ended.is_cancelled() {
            return pending().await;
        }
        let (world, dice) = (&self.world, &self.dice);
        let episode = self
            .trouble(&[Fault::StorePartition, Fault::StalledStore])
            .or_else(|| self.trouble(write_faults));
        match episode.map(|episode| (episode.fault, episode.during.end - world.now())) {
            None => {
                sleep(dice.millis(2..25)).await;
                operation.await
            }
            Some((Fault::StorePartition, _)) if dice.chance(0.2) => self.time_out(CALL_TIMEOUT).await,
            Some((Fault::StorePartition, _)) => {
                self.hold_up(dice.millis(1..500)).await;
                Err(StoreError::Unreachable("no route".into()))
            }
            Some((Fault::StalledStore, left)) => {
                let (client, wait) = (self.clone(), left + dice.millis(0..500));
                let queued = tokio::spawn(async move {
                    client.hold_up(wait).await;
                    operation.await
                });
                let answer = timeout(CALL_TIMEOUT, queued).await.ok().and_then(Result::ok);
                answer.unwrap_or_else(|| Err(StoreError::Unknown("timed out".into())))
            }
            Some((Fault::CommitThenTimeout, _)) => {
                operation.await.ok();
                self.time_out(dice.millis(10..4000)).await
            }
            Some(_) => {
                let patience = dice.millis(100..3000);
                let lateness =
                    if dice.chance(0.02) { dice.millis(30_000..45_000) } else { dice.millis(1..6000) };
                let late_world = world.clone();
                world.stragglers.spawn(async move {
                    sleep(patience + lateness).await;
                    if operation.await.is_ok() {
                        late_world.record().count("write landed after its timeout");
                    }
                });
                self.time_out(patience).await
            }
        }
    }

    fn deliver(&self, changes: BoxStream<'static, WatchEvent>) -> BoxStream<'static, WatchEvent> {
        let client = Self { dice: Arc::new(self.dice.fork()), ..self.clone() };
        let deliver = move |change| {
            let client = client.clone();
            async move {
                sleep(client.dice.millis(0..8)).await;
                while let Some(episode) = client.trouble(&[Fault::WatchLag, Fault::StorePartition]) {
                    client.hold_up(episode.during.end - client.world.now()).await;
                }
                change
            }
        };
        changes.then(deliver).boxed()
    }
}

#[async_trait]
impl Store for ApiClient {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        self.deliver(self.store.watch(kind))
    }

    fn watch_one(&self, kind: Kind, key: &Key) -> BoxStream<'static, WatchEvent> {
        self.deliver(self.store.watch_one(kind, key))
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object, StoreError> {
        let (store, key) = (self.store.clone(), key.clone());
        self.call(&[], async move { store.get(kind, &key).await }).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object, StoreError> {
        // They are best effort, and storing them would only slow the run down.
        if kind == Kind::Event {
            return Err(StoreError::Throttled);
        }
        let (store, namespace) = (self.store.clone(), namespace.to_owned());
        self.call(&[], async move { store.create(kind, &namespace, object).await }).await
    }

    async fn update(
        &self,
        kind: Kind,
        key: &Key,
        seen: Revision,
        patch: Value,
    ) -> Result<Object, StoreError> {
        let (Self { world, owner, store, .. }, key) = (self.clone(), key.clone());
        let write = async move {
            let result = store.update(kind, &key, seen, patch).await;
            match &result {
                _ if kind != Kind::GameServer => {}
                Ok(object) => world.record().commit(Writer::Agent(owner.id), object),
                Err(_) => world.record().count("write conflict"),
            }
            result
        };
        let doubts = [Fault::CommitThenTimeout, Fault::TimeoutThenCommit];
        self.call(if kind == Kind::GameServer { &doubts } else { &[] }, write).await
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<(), StoreError> {
        let (store, key) = (self.store.clone(), key.clone());
        self.call(&[], async move { store.delete(kind, &key, seen).await }).await
    }
}
