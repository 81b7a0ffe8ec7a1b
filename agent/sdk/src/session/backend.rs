//! The SDK's calls. One that can lose to an allocation becomes a claim, and any other is passed to the cache.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use muster_model::resources::{Counter, GameServer, List, Size};
use muster_proto::sdk::{Backend, CounterChange, ListChange, StateRequest};
use tokio::time::Instant;

use super::Session;
use super::claim::ClaimKind;
use super::counts::{count_of, holds};
use super::desired_state::TargetState;
use super::draft::ServerDraft;
use super::refusals::{Result, aborted};
use super::sdk_counts::CountKey;

#[async_trait]
impl Backend for Session {
    async fn request_state(&self, state: StateRequest) -> Result<()> {
        let target = match state {
            StateRequest::Allocate => return self.claim(ClaimKind::Allocation, ServerDraft::allocate).await,
            StateRequest::Reserve(_) if self.shared.cache.lock().has_unseen_allocation() => {
                return Err(aborted("an allocation took the server first; GetGameServer shows it"));
            }
            StateRequest::Reserve(duration) => {
                return self.claim(ClaimKind::Reservation, move |draft| draft.reserve(duration)).await;
            }
            StateRequest::Ready => TargetState::Ready,
            StateRequest::Shutdown => TargetState::Shutdown,
        };
        self.shared.change(|cache| cache.request(target));
        Ok(())
    }

    fn ping(&self) {
        if let Some(health) = &self.health {
            health.lock().ping(Instant::now());
        }
    }

    fn game_server(&self) -> Arc<GameServer> {
        self.shared.cache.lock().show()
    }

    fn watch(&self) -> BoxStream<'static, Arc<GameServer>> {
        self.shared.cache.lock().watch()
    }

    fn set_label(&self, key: &str, value: &str) -> Result<()> {
        self.shared.change(|cache| cache.set_label(key, value))
    }

    fn set_annotation(&self, key: &str, value: &str) -> Result<()> {
        self.shared.change(|cache| cache.set_annotation(key, value))
    }

    fn counter(&self, name: &str) -> Result<Counter> {
        self.shared.cache.lock().counter(name)
    }

    async fn update_counter(&self, name: &str, change: CounterChange) -> Result<Counter> {
        let counter = CountKey::Counter(name.into());
        let frees_seats = matches!(change, CounterChange { capacity: None, count: None, difference: ..=0 });
        if frees_seats && !self.shared.cache.lock().free_seat_counters.contains(name) {
            self.after_claims_on(counter).await;
            return self.shared.change(|cache| cache.lower_counter(name, change.difference));
        }
        let name = name.to_owned();
        self.claim(ClaimKind::Count(counter), move |draft| draft.update_counter(&name, change)).await
    }

    fn list(&self, name: &str) -> Result<List> {
        self.shared.cache.lock().list(name)
    }

    async fn update_list(&self, name: &str, change: ListChange) -> Result<List> {
        let name = name.to_owned();
        let list = CountKey::List(name.clone());
        let limit = self.shared.cache.lock().list_limit;
        self.claim(ClaimKind::Count(list), move |draft| draft.update_list(&name, &change, limit)).await
    }

    async fn add_list_value(&self, name: &str, value: &str) -> Result<List> {
        self.shared.change(|cache| cache.note_arrival(name, value));
        let list = CountKey::List(name.into());
        let name = name.to_owned();
        let value = value.to_owned();
        self.claim(ClaimKind::Count(list), move |draft| draft.add_list_value(&name, &value)).await
    }

    async fn remove_list_value(&self, name: &str, value: &str) -> Result<List> {
        self.after_claims_on(CountKey::List(name.into())).await;
        self.shared.change(|cache| cache.remove_list_value(name, value))
    }

    async fn connect_player(&self, id: &str) -> Result<bool> {
        let id = id.to_owned();
        self.claim(ClaimKind::Count(CountKey::Players), move |draft| draft.connect_player(&id)).await
    }

    async fn disconnect_player(&self, id: &str) -> bool {
        self.after_claims_on(CountKey::Players).await;
        self.shared.change(|cache| cache.disconnect_player(id))
    }

    fn is_player_connected(&self, id: &str) -> bool {
        holds(&self.connected_players(), id)
    }

    fn connected_players(&self) -> Vec<String> {
        self.shared.cache.lock().players().ids
    }

    fn player_count(&self) -> i64 {
        count_of(&self.connected_players())
    }

    fn player_capacity(&self) -> i64 {
        self.shared.cache.lock().players().capacity
    }

    fn set_player_capacity(&self, capacity: i64) {
        self.shared.change(|cache| cache.set_player_capacity(capacity));
    }

    fn resize(&self, container: &str, desired: Size) -> Result<()> {
        self.shared.change(|cache| cache.resize(container, desired))
    }
}
