//! Records a game's calls, under the names that Agones' SDK conformance tests give them.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use muster_model::resources::{Counter, GameServer, List, Size};
use muster_proto::sdk::{Backend, CounterChange, ListChange, Refusal, StateRequest};
use parking_lot::Mutex;

/// The player whom every conformance client connects.
const PLAYER: &str = "1234";

/// Passes each call on. Some count only with the values that a conformance client should send.
pub struct Recorder {
    inner: Arc<dyn Backend>,
    calls: Mutex<BTreeSet<&'static str>>,
}

impl Recorder {
    pub fn new(inner: Arc<dyn Backend>) -> Self {
        Self { inner, calls: Mutex::default() }
    }

    pub fn calls(&self) -> BTreeSet<&'static str> {
        self.calls.lock().clone()
    }

    fn record(&self, call: &'static str) -> &dyn Backend {
        self.record_if(true, call)
    }

    fn record_if(&self, counts: bool, call: &'static str) -> &dyn Backend {
        self.calls.lock().extend(counts.then_some(call));
        &*self.inner
    }
}

#[async_trait]
impl Backend for Recorder {
    async fn request_state(&self, state: StateRequest) -> Result<(), Refusal> {
        let call = match state {
            StateRequest::Ready => "ready",
            StateRequest::Allocate => "allocate",
            StateRequest::Shutdown => "shutdown",
            StateRequest::Reserve(_) => "reserve",
        };
        self.record(call).request_state(state).await
    }

    fn ping(&self) {
        self.record("health").ping();
    }

    fn game_server(&self) -> Arc<GameServer> {
        self.record("gameserver").game_server()
    }

    fn watch(&self) -> BoxStream<'static, Arc<GameServer>> {
        self.record("watch").watch()
    }

    fn set_label(&self, key: &str, value: &str) -> Result<(), Refusal> {
        let server = self.inner.game_server();
        let created = server.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second());
        self.record_if(value == created.to_string(), "setlabel").set_label(key, value)
    }

    fn set_annotation(&self, key: &str, value: &str) -> Result<(), Refusal> {
        let is_uid = self.inner.game_server().metadata.uid.as_deref() == Some(value);
        self.record_if(is_uid, "setannotation").set_annotation(key, value)
    }

    fn counter(&self, name: &str) -> Result<Counter, Refusal> {
        self.record("getcounter").counter(name)
    }

    async fn update_counter(&self, name: &str, change: CounterChange) -> Result<Counter, Refusal> {
        self.record_if(change.capacity.is_some(), "setcapacitycounter");
        self.record_if(change.count.is_some(), "setcountcounter");
        self.record_if(change.difference != 0, "updatecounter").update_counter(name, change).await
    }

    fn list(&self, name: &str) -> Result<List, Refusal> {
        self.record("getlist").list(name)
    }

    async fn update_list(&self, name: &str, change: ListChange) -> Result<List, Refusal> {
        self.record("updatelist").update_list(name, change).await
    }

    async fn add_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.record("addlistvalue").add_list_value(name, value).await
    }

    async fn remove_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.record("removelistvalue").remove_list_value(name, value).await
    }

    async fn connect_player(&self, id: &str) -> Result<bool, Refusal> {
        let is_new = self.inner.connect_player(id).await?;
        self.record_if(self.inner.connected_players() == [PLAYER], "playerconnect");
        Ok(is_new)
    }

    async fn disconnect_player(&self, id: &str) -> bool {
        let was_connected = self.inner.disconnect_player(id).await;
        self.record_if(self.inner.player_count() == 0, "playerdisconnect");
        was_connected
    }

    fn is_player_connected(&self, id: &str) -> bool {
        self.record_if(self.inner.connected_players() == [id], "isplayerconnected").is_player_connected(id)
    }

    fn connected_players(&self) -> Vec<String> {
        self.record("getconnectedplayers").connected_players()
    }

    fn player_count(&self) -> i64 {
        self.record("getplayercount").player_count()
    }

    fn player_capacity(&self) -> i64 {
        self.record("getplayercapacity").player_capacity()
    }

    fn set_player_capacity(&self, capacity: i64) {
        self.record("setplayercapacity").set_player_capacity(capacity);
    }

    fn resize(&self, container: &str, desired: Size) -> Result<(), Refusal> {
        self.record("resize").resize(container, desired)
    }
}
