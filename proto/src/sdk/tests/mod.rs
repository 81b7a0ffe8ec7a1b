mod grpc;
mod rest;

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use muster_model::resources::{Counter, GameServer, List, Size};
use serde_json::json;

use super::{Backend, CounterChange, ListChange, Refusal, StateRequest};

/// Notes what it is asked. Some names stand for refusals.
#[derive(Default)]
struct Fake(Mutex<Vec<String>>);

impl Fake {
    fn asked(&self) -> String {
        std::mem::take(&mut *self.0.lock().unwrap()).join("; ")
    }

    fn note(&self, call: &str, detail: impl Debug) {
        self.0.lock().unwrap().push(format!("{call} {detail:?}"));
    }

    fn answer<T>(&self, call: &str, name: &str, detail: impl Debug, reply: T) -> Result<T, Refusal> {
        match name {
            "missing" => return Err(Refusal::NotFound("not found".into())),
            "twice" => return Err(Refusal::AlreadyExists("already exists".into())),
            "full" => return Err(Refusal::OutOfRange("out of range".into())),
            "late" => return Err(Refusal::Aborted("aborted".into())),
            "ended" => return Err(Refusal::FailedPrecondition("failed precondition".into())),
            "away" => return Err(Refusal::Unavailable("unavailable".into())),
            "silent" => return Err(Refusal::OutcomeUnknown("outcome unknown".into())),
            _ => self.note(&format!("{call} {name}"), detail),
        }
        Ok(reply)
    }
}

const COUNTER: Counter = Counter { count: 0, capacity: 9 };
const LIST: List = List { capacity: 2, values: Vec::new() };

#[async_trait]
impl Backend for Fake {
    async fn request_state(&self, state: StateRequest) -> Result<(), Refusal> {
        self.note("state", state);
        Ok(())
    }

    fn ping(&self) {
        self.note("ping", ());
    }

    fn game_server(&self) -> Arc<GameServer> {
        serde_json::from_value(json!({
            "metadata": {
                "name": "one",
                "creationTimestamp": "1970-01-01T00:01:00Z",
                "annotations": {"map": "dust", "muster.dev/receipt": "hidden"},
            },
            "spec": {"template": {}, "health": {"periodSeconds": 2_147_483_648_i64}},
            "status": {
                "state": "RequestReady",
                "ports": [{"name": "game", "port": 7000}],
                "addresses": [{"type": "PodIP", "address": "10.0.0.1"}],
                "counters": {"rooms": {"capacity": 3}},
                "resize": {"game": {"limits": {"cpu": "2"}}},
                "resizeStatus": {"game": {"state": "Deferred"}},
            },
        }))
        .unwrap()
    }

    fn watch(&self) -> BoxStream<'static, Arc<GameServer>> {
        stream::repeat(self.game_server()).take(2).boxed()
    }

    fn set_label(&self, key: &str, value: &str) -> Result<(), Refusal> {
        self.answer("label", key, value, ())
    }

    fn set_annotation(&self, key: &str, value: &str) -> Result<(), Refusal> {
        self.answer("annotation", key, value, ())
    }

    fn counter(&self, name: &str) -> Result<Counter, Refusal> {
        self.answer("counter", name, (), COUNTER)
    }

    async fn update_counter(&self, name: &str, change: CounterChange) -> Result<Counter, Refusal> {
        self.answer("counter", name, (change.capacity, change.count, change.difference), COUNTER)
    }

    fn list(&self, name: &str) -> Result<List, Refusal> {
        self.answer("list", name, (), LIST)
    }

    async fn update_list(&self, name: &str, change: ListChange) -> Result<List, Refusal> {
        self.answer("list", name, (change.capacity, change.values), LIST)
    }

    async fn add_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.answer("add", name, value, LIST)
    }

    async fn remove_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.answer("remove", name, value, LIST)
    }

    async fn connect_player(&self, id: &str) -> Result<bool, Refusal> {
        self.answer("connect", id, (), true)
    }

    async fn disconnect_player(&self, id: &str) -> bool {
        self.note("disconnect", id);
        false
    }

    fn is_player_connected(&self, id: &str) -> bool {
        id == "a b"
    }

    fn connected_players(&self) -> Vec<String> {
        vec!["a b".into()]
    }

    fn player_count(&self) -> i64 {
        1
    }

    fn player_capacity(&self) -> i64 {
        8
    }

    fn set_player_capacity(&self, capacity: i64) {
        self.note("capacity", capacity);
    }

    fn resize(&self, container: &str, desired: Size) -> Result<(), Refusal> {
        self.answer("resize", container, format_args!("{}", json!(desired)), ())
    }
}
