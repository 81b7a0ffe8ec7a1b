//! What the SDK's services ask of whoever holds the GameServer.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use muster_model::resources::{Counter, GameServer, List, Size};

/// One GameServer, as its game sees it. A call that can lose to an allocation answers once it is stored.
/// Any other change is accepted in memory, and written afterwards.
#[async_trait]
pub trait Backend: Send + Sync + 'static {
    async fn request_state(&self, state: StateRequest) -> Result<(), Refusal>;

    fn ping(&self);

    /// As stored, without the changes that wait to be written.
    fn game_server(&self) -> Arc<GameServer>;

    /// The current object, and then each change, until the SDK server stops.
    fn watch(&self) -> BoxStream<'static, Arc<GameServer>>;

    /// `key` is without its prefix, here and for annotations.
    fn set_label(&self, key: &str, value: &str) -> Result<(), Refusal>;

    fn set_annotation(&self, key: &str, value: &str) -> Result<(), Refusal>;

    fn counter(&self, name: &str) -> Result<Counter, Refusal>;

    async fn update_counter(&self, name: &str, change: CounterChange) -> Result<Counter, Refusal>;

    fn list(&self, name: &str) -> Result<List, Refusal>;

    async fn update_list(&self, name: &str, change: ListChange) -> Result<List, Refusal>;

    async fn add_list_value(&self, name: &str, value: &str) -> Result<List, Refusal>;

    async fn remove_list_value(&self, name: &str, value: &str) -> Result<List, Refusal>;

    /// False if the player was connected already.
    async fn connect_player(&self, id: &str) -> Result<bool, Refusal>;

    /// False if the player was not connected.
    async fn disconnect_player(&self, id: &str) -> bool;

    fn is_player_connected(&self, id: &str) -> bool;

    fn connected_players(&self) -> Vec<String>;

    fn player_count(&self) -> i64;

    fn player_capacity(&self) -> i64;

    fn set_player_capacity(&self, capacity: i64);

    /// An empty `container` is the game's.
    fn resize(&self, container: &str, desired: Size) -> Result<(), Refusal>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StateRequest {
    Ready,
    Allocate,
    Shutdown,
    /// Without a duration, it never expires.
    Reserve(Option<Duration>),
}

/// Applied in this order, all or nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CounterChange {
    pub capacity: Option<i64>,
    pub count: Option<i64>,
    pub difference: i64,
}

/// What is `None` stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ListChange {
    pub capacity: Option<i64>,
    pub values: Option<Vec<String>>,
}

/// Each holds the whole message that the game gets.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub enum Refusal {
    Invalid(String),
    NotFound(String),
    AlreadyExists(String),
    OutOfRange(String),
    /// An allocation or a later call came in between.
    Aborted(String),
    FailedPrecondition(String),
    /// Nothing was stored, and nothing will be.
    Unavailable(String),
    /// A write went out, and no answer came.
    OutcomeUnknown(String),
}
