//! The SDK's calls, each passed to the view.

use std::sync::Arc;

use futures::stream::BoxStream;
use muster_model::resources::{Counter, GameServer, List, Size};
use muster_wire::sdk::{Backend, CounterChange, ListChange, Refusal, StateRequest};
use tokio::time::Instant;

use super::Session;
use super::wish::Target;

impl Backend for Session {
    fn request_state(&self, state: StateRequest) {
        let target = match state {
            StateRequest::Ready => Target::Ready,
            StateRequest::Allocate => Target::Allocated,
            StateRequest::Shutdown => Target::Shutdown,
            StateRequest::Reserve(duration) => Target::Reserved(duration),
        };
        self.shared.change(|view| view.request(target));
    }

    fn ping(&self) {
        if let Some(pulse) = &self.pulse {
            pulse.lock().ping(Instant::now());
        }
    }

    fn game_server(&self) -> Arc<GameServer> {
        self.shared.view.lock().stored.clone()
    }

    fn watch(&self) -> BoxStream<'static, Arc<GameServer>> {
        self.shared.view.lock().watch()
    }

    fn set_label(&self, key: &str, value: &str) -> Result<(), Refusal> {
        self.shared.change(|view| view.set_label(key, value))
    }

    fn set_annotation(&self, key: &str, value: &str) -> Result<(), Refusal> {
        self.shared.change(|view| view.set_annotation(key, value))
    }

    fn counter(&self, name: &str) -> Result<Counter, Refusal> {
        self.shared.view.lock().counter(name)
    }

    fn update_counter(&self, name: &str, change: CounterChange) -> Result<Counter, Refusal> {
        self.shared.change(|view| view.update_counter(name, change))
    }

    fn list(&self, name: &str) -> Result<List, Refusal> {
        self.shared.view.lock().list(name)
    }

    fn update_list(&self, name: &str, change: ListChange) -> Result<List, Refusal> {
        self.shared.change(|view| view.update_list(name, change))
    }

    fn add_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.shared.change(|view| view.add_list_value(name, value))
    }

    fn remove_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.shared.change(|view| view.remove_list_value(name, value))
    }

    fn connect_player(&self, id: &str) -> Result<bool, Refusal> {
        self.shared.change(|view| view.connect_player(id))
    }

    fn disconnect_player(&self, id: &str) -> bool {
        self.shared.change(|view| view.disconnect_player(id))
    }

    fn is_player_connected(&self, id: &str) -> bool {
        self.shared.view.lock().is_player_connected(id)
    }

    fn connected_players(&self) -> Vec<String> {
        self.shared.view.lock().players.ids.clone()
    }

    fn player_count(&self) -> i64 {
        self.shared.view.lock().player_count()
    }

    fn player_capacity(&self) -> i64 {
        self.shared.view.lock().players.capacity
    }

    fn set_player_capacity(&self, capacity: i64) {
        self.shared.change(|view| view.change_players(|players| players.capacity = capacity));
    }

    fn resize(&self, container: &str, wish: Size) -> Result<(), Refusal> {
        self.shared.change(|view| view.resize(container, wish))
    }
}
