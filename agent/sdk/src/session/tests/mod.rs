//! A session on a paused clock, over a store that fails as told.

mod calls;
mod claims;
mod interleaved;
mod retries;
mod states;
mod writes;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use muster_model::labels::LAST_ALLOCATED;
use muster_model::resources::{GameServer, State};
use muster_proto::sdk::{Backend, CounterChange, Refusal, StateRequest};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::{Handle, PatchError, Session};

const INTERVAL: Duration = Duration::from_millis(500);
const LATENCY: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy)]
enum Fault {
    Lost,
    AnswerLost,
    Hangs,
    Refuses,
    /// No connection can be made.
    Unreachable,
}

struct Store {
    object: Value,
    faults: VecDeque<Fault>,
    /// A patch that holds this text is refused.
    forbidden: Option<&'static str>,
    patches: Vec<(Instant, Value)>,
    /// The state before and after each patch that was stored.
    steps: Vec<(Value, Value)>,
    /// The versions that the watch holds back, while it lags.
    held: Option<Vec<GameServer>>,
    events: UnboundedSender<GameServer>,
}

impl Store {
    fn write(&mut self, patch: &Value) -> GameServer {
        let version: u64 = self.object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap();
        json_patch::merge(&mut self.object, patch);
        self.object["metadata"]["resourceVersion"] = json!((version + 1).to_string());
        let server: GameServer = serde_json::from_value(self.object.clone()).unwrap();
        match &mut self.held {
            Some(held) => held.push(server.clone()),
            None => self.events.send(server.clone()).unwrap(),
        }
        server
    }

    fn lag(&mut self) {
        self.held.get_or_insert_default();
    }

    fn catch_up(&mut self) {
        self.held.take().into_iter().flatten().for_each(|server| self.events.send(server).unwrap());
    }

    fn allocate(&mut self, stamp: &str) {
        let metadata = json!({ "annotations": { LAST_ALLOCATED: stamp } });
        self.write(&json!({ "metadata": metadata, "status": { "state": "Allocated" } }));
    }
}

struct Api {
    store: Mutex<Store>,
    events: Mutex<Option<UnboundedReceiver<GameServer>>>,
    recovered: Notify,
    reopened: Notify,
}

#[async_trait]
impl Handle for Api {
    fn watch(&self) -> BoxStream<'static, GameServer> {
        let mut events = self.events.lock().take().unwrap();
        stream::poll_fn(move |context| events.poll_recv(context)).boxed()
    }

    async fn patch(&self, patch: Value) -> Result<GameServer, PatchError> {
        self.store.lock().patches.push((Instant::now(), patch.clone()));
        sleep(LATENCY / 2).await;
        let fault = self.store.lock().faults.pop_front();
        let answer = {
            let mut store = self.store.lock();
            let is_forbidden = store.forbidden.is_some_and(|text| patch.to_string().contains(text));
            if is_forbidden || matches!(fault, Some(Fault::Refuses)) {
                Err(PatchError::Refused("forbidden".into()))
            } else if matches!(fault, Some(Fault::Unreachable)) {
                Err(PatchError::Unavailable("connection refused".into()))
            } else if matches!(fault, Some(Fault::Lost | Fault::Hangs)) {
                Err(PatchError::Unknown("unreachable".into()))
            } else if patch["metadata"]["resourceVersion"] != store.object["metadata"]["resourceVersion"] {
                Err(PatchError::Conflict)
            } else {
                let step = (store.object.clone(), json!(store.write(&patch)));
                store.steps.push(step);
                Ok(serde_json::from_value(store.object.clone()).unwrap())
            }
        };
        sleep(LATENCY / 2).await;
        match fault {
            Some(Fault::Hangs) => std::future::pending().await,
            Some(Fault::AnswerLost) => Err(PatchError::Unknown("timed out".into())),
            _ => answer,
        }
    }

    async fn recovered(&self) {
        self.recovered.notified().await;
    }

    fn reopen_watch(&self) {
        self.reopened.notify_one();
    }
}

impl Api {
    fn read(&self, pointer: &str) -> Value {
        self.store.lock().object.pointer(pointer).cloned().unwrap_or_default()
    }

    fn state(&self) -> State {
        serde_json::from_value(self.read("/status/state")).unwrap()
    }
}

/// A Ready server, with `change` merged in.
fn object(change: Value) -> Value {
    let resources = json!({ "requests": { "cpu": "500m" }, "limits": { "cpu": "1", "memory": "128Mi" } });
    let mut object = json!({
        "metadata": { "name": "game", "uid": "ours", "resourceVersion": "8" },
        "spec": {
            "template": { "spec": { "containers": [{ "name": "game", "resources": resources }] } },
            "policy": { "resize": { "max": { "game": { "limits": { "cpu": "2" } } } } },
        },
        "status": {
            "state": "Ready",
            "counters": { "rooms": { "count": 5, "capacity": 10 } },
            "lists": { "seats": { "capacity": 3, "values": ["a", "b"] } },
            "players": { "capacity": 1 },
        },
    });
    json_patch::merge(&mut object, &change);
    object
}

async fn start(change: Value) -> (Arc<Session>, Arc<Api>) {
    let object = object(change);
    let (events, receiver) = unbounded_channel();
    events.send(serde_json::from_value(object.clone()).unwrap()).unwrap();
    let (faults, patches, steps) = Default::default();
    let store = Store { object, faults, forbidden: None, patches, steps, held: None, events };
    let (recovered, reopened) = Default::default();
    let api =
        Arc::new(Api { store: Mutex::new(store), events: Mutex::new(Some(receiver)), recovered, reopened });
    (Session::start(api.clone(), INTERVAL).await, api)
}

fn local(change: Value) -> Arc<Session> {
    let mut object = object(change);
    object["metadata"]["resourceVersion"] = json!("v1");
    Session::local(serde_json::from_value(object).unwrap())
}

async fn flush(session: &Session) {
    timeout(Duration::from_secs(3600), session.flush()).await.unwrap();
}

async fn pass(milliseconds: u64) {
    sleep(Duration::from_millis(milliseconds)).await;
}

/// Makes a call without waiting for its answer.
async fn begin<T: Send + 'static>(call: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    let mut call = Box::pin(call);
    match futures::poll!(&mut call) {
        std::task::Poll::Ready(answer) => tokio::spawn(async { answer }),
        std::task::Poll::Pending => tokio::spawn(call),
    }
}

async fn ask(session: &Arc<Session>, request: StateRequest) -> JoinHandle<Result<(), Refusal>> {
    let session = session.clone();
    begin(async move { session.request_state(request).await }).await
}

fn by(difference: i64) -> CounterChange {
    CounterChange { difference, ..CounterChange::default() }
}

fn in_state(state: State) -> Value {
    json!({ "status": { "state": state } })
}
