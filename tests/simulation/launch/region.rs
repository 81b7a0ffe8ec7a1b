//! A region whose API server writes at a fixed rate, at the end of a link of some length.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use jiff::Timestamp;
use muster_agent::Environment;
use muster_agent::allocator::{Allocator, Settings};
use muster_agent::store::{Key, Kind, MemoryStore, Object, Revision, Store, StoreError, WatchEvent};
use muster_model::allocation::{Allocation, MAX_TIMEOUT};
use muster_model::attempt::{Attempt, AttemptId, Backup, Release};
use muster_model::demand::Demand;
use muster_model::request::AllocationRequest;
use muster_proto::agent::{ReleaseService as _, Service as _};
use muster_proto::allocation::{Call, Service as _};
use muster_proto::peer::{Code, Interest, Peer, PeerError, Reports};
use parking_lot::Mutex;
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep, sleep_until};

use crate::world::NAMESPACE;

const WRITE_TIME: Duration = Duration::from_millis(5);

#[derive(Debug, Clone, Copy)]
pub(super) struct Shape {
    pub(super) writes_a_second: u32,
    pub(super) round_trip_ms: u64,
    /// Like stock Agones, it then never says "busy", and allocates also for callers who have left.
    pub(super) is_plain: bool,
}

#[derive(Clone)]
pub(super) struct Region {
    shape: Shape,
    api: Api,
    allocator: Arc<Allocator>,
    /// Until then nothing comes back over the link.
    stalled_until: Arc<Mutex<Instant>>,
}

#[derive(Clone)]
struct Api {
    store: MemoryStore,
    interval: Duration,
    turn: Arc<Mutex<Instant>>,
    /// The state that each written server is in.
    states: Arc<Mutex<BTreeMap<String, Value>>>,
}

impl Region {
    pub(super) async fn start(name: &str, shape: Shape, servers: u32) -> Self {
        let (start, store) = (Instant::now(), MemoryStore::default());
        for n in 0..servers {
            let server =
                json!({ "metadata": { "name": format!("{name}-{n}") }, "status": { "state": "Ready" } });
            store.create(Kind::GameServer, NAMESPACE, server).await.expect("the name is new");
        }
        let interval = Duration::from_secs(1) / shape.writes_a_second;
        let api = Api { store, interval, turn: Arc::new(start.into()), states: Arc::default() };
        let mut settings = Settings::new(name, "system");
        settings.environment = Environment::seeded(1, move || Timestamp::UNIX_EPOCH + start.elapsed());
        let allocator = Allocator::start(Arc::new(api.clone()), &Registry::new(), settings);
        let allocator = Arc::new(allocator.expect("the registry is new"));
        allocator.ready().await;
        Self { shape, api, allocator, stalled_until: Arc::new(start.into()) }
    }

    pub(super) fn stall(&self, length: Duration) {
        *self.stalled_until.lock() = Instant::now() + length;
    }

    pub(super) fn servers_in(&self, state: &str) -> Vec<String> {
        self.api.states.lock().iter().filter(|(_, it)| *it == state).map(|(name, _)| name.clone()).collect()
    }

    fn one_way(&self) -> Duration {
        Duration::from_millis(self.shape.round_trip_ms) / 2
    }

    /// Returns when what was sent back at `sent` arrives.
    async fn come_back(&self, sent: Instant) {
        sleep_until(sent + self.one_way()).await;
        let stalled_until = *self.stalled_until.lock();
        sleep_until(stalled_until).await;
    }

    async fn exchange<T>(&self, handler: impl Future<Output = T>) -> T {
        sleep(self.one_way()).await;
        let answer = handler.await;
        self.come_back(Instant::now()).await;
        answer
    }

    fn unless_plain(&self) -> Result<&Allocator, PeerError> {
        let unimplemented =
            PeerError::Answered { code: Code::Unimplemented, reason: None, message: String::new() };
        if self.shape.is_plain { Err(unimplemented) } else { Ok(&self.allocator) }
    }
}

#[async_trait]
impl Peer for Region {
    async fn connect(&self) -> Result<(), String> {
        Ok(())
    }

    fn reconnect(&self) {}

    async fn allocate(
        &self,
        request: &AllocationRequest,
        attempt: &Attempt,
        timeout: Duration,
    ) -> Result<Allocation, PeerError> {
        let (region, is_plain) = (self.clone(), self.shape.is_plain);
        let call = Call {
            request: request.clone(),
            timeout: Some(if is_plain { MAX_TIMEOUT } else { timeout }),
            idempotency_key: None,
            attempt: (!is_plain).then(|| attempt.clone()),
            headers: Default::default(),
            extensions: Default::default(),
        };
        let (mut reply, replied) = oneshot::channel();
        tokio::spawn(async move {
            let cancellation = async {
                reply.closed().await;
                sleep(region.one_way()).await;
            };
            tokio::select! {
                biased;
                answer = region.exchange(region.allocator.allocate(call)) => drop(reply.send(answer.outcome)),
                () = cancellation, if !is_plain => {}
            }
        });
        replied.await.expect("only a caller who has left gets no reply").map_err(|failure| {
            PeerError::Answered { code: Code::Unknown, reason: Some(failure.kind), message: failure.message }
        })
    }

    async fn probe(&self) -> Result<bool, PeerError> {
        self.exchange(async { Ok(true) }).await
    }

    async fn watch(&self, interest: Interest) -> Result<Reports, PeerError> {
        let watch = async { Ok(self.unless_plain()?.watch(interest, &Default::default())) };
        let mut reports = self.exchange(watch).await?;
        let (sender, mut on_the_way) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(report) = reports.next().await
                && sender.send((Instant::now(), report)).is_ok()
            {}
        });
        let region = self.clone();
        let arrive = move |(sent, report)| {
            let region = region.clone();
            async move {
                region.come_back(sent).await;
                report
            }
        };
        Ok(futures::stream::poll_fn(move |cx| on_the_way.poll_recv(cx)).then(arrive).boxed())
    }

    async fn release(&self, attempt: AttemptId) -> Result<Release, PeerError> {
        self.exchange(async { Ok(self.unless_plain()?.release(attempt).await) }).await
    }

    async fn demand(&self, demand: Demand) -> Result<(), PeerError> {
        self.exchange(async { self.unless_plain().map(|agent| agent.demand(demand, &Default::default())) })
            .await
    }

    async fn backup(&self, backup: Backup) -> Result<(), PeerError> {
        self.exchange(async { self.unless_plain().map(|agent| agent.backup(backup, &Default::default())) })
            .await
    }
}

#[async_trait]
impl Store for Api {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        self.store.watch(kind)
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object, StoreError> {
        self.store.get(kind, key).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object, StoreError> {
        self.store.create(kind, namespace, object).await
    }

    async fn update(
        &self,
        kind: Kind,
        key: &Key,
        seen: Revision,
        patch: Value,
    ) -> Result<Object, StoreError> {
        if kind == Kind::GameServer {
            let turn = Instant::now().max(*self.turn.lock());
            *self.turn.lock() = turn + self.interval;
            sleep_until(turn + WRITE_TIME).await;
        }
        let state = patch["status"]["state"].clone();
        let object = self.store.update(kind, key, seen, patch).await?;
        self.states.lock().extend((!state.is_null()).then(|| (key.name.to_string(), state)));
        Ok(object)
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<(), StoreError> {
        self.store.delete(kind, key, seen).await
    }
}
