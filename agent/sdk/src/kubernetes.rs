//! A GameServer in a cluster, reached with no more than the rights to list, watch and patch.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource};
use muster_kube::{ApiError, Pace, WatchStatus, WatchUpdate, describe, is_too_large, status_code, watch_at};
use muster_model::resources::{GameServer, without_managed_fields};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Notify;

use crate::{Handle, PatchError};

pub struct KubernetesHandle {
    api: Api<Stored>,
    name: String,
    /// Of the latest watch.
    status: Mutex<WatchStatus>,
    recovered: Arc<Notify>,
}

impl KubernetesHandle {
    /// The client must not retry by itself.
    pub fn new(client: Client, namespace: &str, name: &str) -> Self {
        Self {
            api: Api::namespaced(client, namespace),
            name: name.to_owned(),
            status: Mutex::default(),
            recovered: Arc::default(),
        }
    }
}

#[async_trait]
impl Handle for KubernetesHandle {
    fn watch(&self) -> BoxStream<'static, GameServer> {
        let config = Config::default().fields(&format!("metadata.name={}", self.name));
        let mut is_listed = false;
        let (updates, status) = watch_at(Pace::Patient, self.api.clone(), config);
        *self.status.lock() = status;
        let recovered = self.recovered.clone();
        let servers = updates.filter_map(move |update| {
            match &update {
                WatchUpdate::Event(Event::Init) => is_listed = false,
                WatchUpdate::Event(Event::InitApply(_)) => is_listed = true,
                WatchUpdate::Event(Event::InitDone) if !is_listed => {
                    tracing::warn!("the GameServer does not exist")
                }
                WatchUpdate::Failed(error) => tracing::warn!(%error, "the watch failed, and will be retried"),
                WatchUpdate::Recovered => recovered.notify_one(),
                WatchUpdate::Event(_) => {}
            }
            std::future::ready(match update {
                WatchUpdate::Event(
                    Event::InitApply(stored) | Event::Apply(stored) | Event::Delete(stored),
                ) => stored
                    .read()
                    .inspect_err(|error| tracing::warn!(%error, "cannot read the GameServer"))
                    .ok(),
                _ => None,
            })
        });
        servers.boxed()
    }

    async fn patch(&self, patch: Value) -> Result<GameServer, PatchError> {
        let answer = self.api.patch(&self.name, &PatchParams::default(), &Patch::Merge(patch)).await;
        let answer = answer.map_err(classify);
        // The API server is back, so the game need not wait out the watch's pause to hear of an allocation.
        if matches!(answer, Ok(_) | Err(PatchError::Conflict)) && !self.status.lock().is_current() {
            self.reopen_watch();
        }
        answer?.read().map_err(|error| PatchError::Unknown(error.to_string()))
    }

    async fn recovered(&self) {
        self.recovered.notified().await;
    }

    fn reopen_watch(&self) {
        self.status.lock().reopen();
    }
}

/// Only a verdict on the patch itself is final, since a refused patch is dropped.
fn classify(error: kube::Error) -> PatchError {
    let code = status_code(&error);
    let message = describe(&error);
    match (muster_kube::classify(error), code) {
        (_, Some(409)) => PatchError::Conflict,
        (ApiError::NotFound, _) | (_, Some(400 | 413 | 422)) => PatchError::Refused(message),
        (ApiError::Refused(_), Some(500)) if is_too_large(&message) => PatchError::Refused(message),
        // Admission's verdict. Any other 403, such as a Role being replaced, says nothing against the patch.
        (_, Some(403)) if message.contains(" denied ") => PatchError::Refused(message),
        (_, Some(403 | 429)) | (ApiError::Unreachable(_), None) => PatchError::Unavailable(message),
        _ => PatchError::Unknown(message),
    }
}

/// Reading one cannot fail on what users wrote, so a malformed GameServer cannot stop the watch.
#[derive(Debug, Clone, Deserialize, Resource)]
#[resource(inherit = GameServer)]
struct Stored {
    #[serde(deserialize_with = "without_managed_fields")]
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl Stored {
    fn read(self) -> serde_json::Result<GameServer> {
        Ok(GameServer {
            metadata: self.metadata,
            spec: serde_json::from_str(self.spec.as_deref().map_or("{}", RawValue::get))?,
            status: serde_json::from_str(self.status.as_deref().map_or("null", RawValue::get))?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_verdict_on_the_patch_itself_drops_it() {
        let cases = [
            (422, "invalid", true),
            (403, r#"admission webhook "guard.example.com" denied the request"#, true),
            (403, "ValidatingAdmissionPolicy 'a' with binding 'b' denied request", true),
            (403, r#"User "sdk" cannot patch resource "gameservers""#, false),
            (500, "etcdserver: request is too large", true),
            (500, "etcdserver: request timed out", false),
            (401, "Unauthorized", false),
            (429, "slow down", false),
        ];
        for (code, message, want) in cases {
            let error =
                classify(kube::Error::Api(kube::core::Status::failure(message, "").with_code(code).boxed()));
            assert_eq!(matches!(error, PatchError::Refused(_)), want, "{message}");
        }
    }

    #[test]
    fn managed_fields_are_dropped_and_a_bad_spec_fails_only_when_read() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(1000), "}".repeat(1000));
        let stored = |spec: &str| {
            let metadata = format!(r#"{{"name":"a","managedFields":[{{"fieldsV1":{deep}}}]}}"#);
            serde_json::from_str::<Stored>(&format!(r#"{{"metadata":{metadata},"spec":{spec}}}"#)).unwrap()
        };
        let want = ObjectMeta { name: Some("a".into()), ..ObjectMeta::default() };
        assert_eq!(stored(r#"{"template":{}}"#).read().unwrap().metadata, want);
        assert!(stored(&format!(r#"{{"template":{deep}}}"#)).read().is_err());
    }
}
