//! One GameServer of a store, for an SDK server in this process.

use std::future::ready;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use muster_model::resources::GameServer;
use muster_sdk::{Handle, PatchError};
use serde_json::Value;

use crate::store::{Key, Kind, Revision, Store, StoreError, WatchEvent};

pub(super) struct StoreHandle {
    pub(super) store: Arc<dyn Store>,
    pub(super) key: Key,
}

#[async_trait]
impl Handle for StoreHandle {
    fn watch(&self) -> BoxStream<'static, GameServer> {
        let key = self.key.clone();
        let own = move |change: WatchEvent| match change {
            WatchEvent::Applied(object) if object.key() == key => ready(object.game_server().ok()),
            _ => ready(None),
        };
        self.store.watch(Kind::GameServer).filter_map(own).boxed()
    }

    async fn patch(&self, patch: Value) -> Result<GameServer, PatchError> {
        let seen = Revision::of(patch["metadata"]["resourceVersion"].as_str());
        match self.store.update(Kind::GameServer, &self.key, seen, patch).await {
            Ok(object) => object.game_server().map_err(|fault| PatchError::Unknown(fault.to_string())),
            Err(StoreError::Conflict) => Err(PatchError::Conflict),
            Err(error @ (StoreError::NotFound | StoreError::Refused(_))) => {
                Err(PatchError::Refused(error.to_string()))
            }
            Err(error) => Err(PatchError::Unknown(error.to_string())),
        }
    }
}
