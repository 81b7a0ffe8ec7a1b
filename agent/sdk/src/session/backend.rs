//! The SDK's calls. One that can lose to an allocation becomes a claim, and any other is passed to the view.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use muster_model::resources::{Counter, GameServer, List, Size};
use muster_proto::sdk::{Backend, CounterChange, ListChange, Refusal, StateRequest};
use tokio::time::Instant;

use super::Session;
use super::claim::Subject;
use super::counts::{count_of, holds};
use super::draft::Draft;
use super::refusals::lost;
use super::touched::Count;
use super::wish::Target;

#[async_trait]
impl Backend for Session {
    async fn request_state(&self, state: StateRequest) -> Result<(), Refusal> {
        let target = match state {
            StateRequest::Allocate => return self.claim(Subject::Allocation, Draft::allocate).await,
            StateRequest::Reserve(_) if self.shared.view.lock().has_unseen_allocation() => {
                return Err(lost("an allocation took the server first; GetGameServer shows it"));
            }
            StateRequest::Reserve(duration) => {
                return self
                    .claim(Subject::Reservation, move |draft, race| draft.reserve(duration, race))
                    .await;
            }
            StateRequest::Ready => Target::Ready,
            StateRequest::Shutdown => Target::Shutdown,
        };
        self.shared.change(|view| view.request(target));
        Ok(())
    }

    fn ping(&self) {
        if let Some(pulse) = &self.pulse {
            pulse.lock().ping(Instant::now());
        }
    }

    fn game_server(&self) -> Arc<GameServer> {
        self.shared.view.lock().show()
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

    async fn update_counter(&self, name: &str, change: CounterChange) -> Result<Counter, Refusal> {
        let counter = Count::Counter(name.into());
        let frees_seats = matches!(change, CounterChange { capacity: None, count: None, difference: ..=0 });
        if frees_seats && !self.shared.view.lock().counts_down.contains(name) {
            self.after_claims_on(counter).await;
            return self.shared.change(|view| view.lower_counter(name, change.difference));
        }
        let name = name.to_owned();
        self.claim(Subject::Count(counter), move |draft, race| draft.update_counter(&name, change, race))
            .await
    }

    fn list(&self, name: &str) -> Result<List, Refusal> {
        self.shared.view.lock().list(name)
    }

    async fn update_list(&self, name: &str, change: ListChange) -> Result<List, Refusal> {
        let (list, name) = (Count::List(name.into()), name.to_owned());
        self.claim(Subject::Count(list), move |draft, race| draft.update_list(&name, &change, race)).await
    }

    async fn add_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.shared.change(|view| view.note_arrival(name, value));
        let (list, name, value) = (Count::List(name.into()), name.to_owned(), value.to_owned());
        self.claim(Subject::Count(list), move |draft, _| draft.add_list_value(&name, &value)).await
    }

    async fn remove_list_value(&self, name: &str, value: &str) -> Result<List, Refusal> {
        self.after_claims_on(Count::List(name.into())).await;
        self.shared.change(|view| view.remove_list_value(name, value))
    }

    async fn connect_player(&self, id: &str) -> Result<bool, Refusal> {
        let id = id.to_owned();
        self.claim(Subject::Count(Count::Players), move |draft, _| draft.connect_player(&id)).await
    }

    async fn disconnect_player(&self, id: &str) -> bool {
        self.after_claims_on(Count::Players).await;
        self.shared.change(|view| view.disconnect_player(id))
    }

    fn is_player_connected(&self, id: &str) -> bool {
        holds(&self.connected_players(), id)
    }

    fn connected_players(&self) -> Vec<String> {
        self.shared.view.lock().players().ids
    }

    fn player_count(&self) -> i64 {
        count_of(&self.connected_players())
    }

    fn player_capacity(&self) -> i64 {
        self.shared.view.lock().players().capacity
    }

    fn set_player_capacity(&self, capacity: i64) {
        self.shared.change(|view| view.set_player_capacity(capacity));
    }

    fn resize(&self, container: &str, wish: Size) -> Result<(), Refusal> {
        self.shared.change(|view| view.resize(container, wish))
    }
}
