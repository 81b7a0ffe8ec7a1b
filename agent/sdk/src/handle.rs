//! How a session reaches its one GameServer.

use async_trait::async_trait;
use futures::stream::BoxStream;
use muster_model::resources::GameServer;

#[async_trait]
pub trait Handle: Send + Sync + 'static {
    /// The object as it is, then each change. Never ends.
    fn watch(&self) -> BoxStream<'static, GameServer>;

    /// A JSON merge patch that carries `metadata.resourceVersion`. The caller limits its time.
    async fn patch(&self, patch: serde_json::Value) -> Result<GameServer, PatchError>;

    /// Returns when the watch works again after a failure, which is a good time to retry a write.
    async fn recovered(&self) {
        std::future::pending().await
    }

    /// Says that a later version exists, which the watch should have brought by now.
    fn reopen_watch(&self) {}
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub enum PatchError {
    #[error("the GameServer has changed")]
    Conflict,
    /// Nothing was written, and trying again will not help.
    Refused(String),
    /// Nothing was written, and trying again may help.
    Unavailable(String),
    /// It may have been written.
    Unknown(String),
}
