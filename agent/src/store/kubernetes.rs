//! The store of a real cluster.

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use kube::api::{GetParams, Patch, PatchParams, PostParams};
use kube::core::Request;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, Resource};
use serde_json::Value;

use super::{Change, Key, Kind, Object, Revision, Store, StoreError};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const WATCH_RETRY: Duration = Duration::from_millis(500);
/// A dead connection is only noticed when the watch is due to end, so keep that short.
const WATCH_SECONDS: u32 = 60;
/// A page is held in memory twice over while it is read.
const PAGE_SIZE: u32 = 250;

pub struct KubernetesStore {
    client: Client,
    namespace: Option<String>,
}

impl KubernetesStore {
    /// Watches `namespace`, or all. The client must not retry by itself: a write that committed
    /// behind a timeout would come back as a conflict.
    pub fn new(client: Client, namespace: Option<String>) -> Self {
        Self { client, namespace }
    }

    async fn call(
        &self,
        kind: Kind,
        namespace: &str,
        build: impl FnOnce(Request) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<Object, StoreError> {
        let request = build(Request::new(Object::url_path(&kind, Some(namespace))))
            .map_err(|error| StoreError::Refused(error.to_string()))?;
        match tokio::time::timeout(CALL_TIMEOUT, self.client.request(request)).await {
            Ok(answer) => answer.map_err(classify),
            Err(_) => Err(StoreError::Unknown(format!("silent for {CALL_TIMEOUT:?}"))),
        }
    }
}

#[async_trait]
impl Store for KubernetesStore {
    fn watch(&self, kind: Kind) -> BoxStream<'static, Change> {
        let api: Api<Object> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind),
            None => Api::all_with(self.client.clone(), &kind),
        };
        let config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
        let start = move || watcher(api.clone(), config.clone()).boxed();
        stream::unfold((start(), start), move |(mut events, start)| async move {
            let mut reported = false;
            let change = loop {
                match events.next().await? {
                    Ok(Event::Init) => break Change::ListStarted,
                    Ok(Event::InitDone) => break Change::ListEnded,
                    Ok(Event::InitApply(object) | Event::Apply(object)) => break Change::Applied(object),
                    Ok(Event::Delete(object)) => break Change::Deleted(object),
                    Err(error) => {
                        if !std::mem::replace(&mut reported, true) {
                            tracing::warn!(?kind, %error, "the watch failed, and will be retried");
                        }
                        if cannot_resume(&error) {
                            events = start();
                        }
                        tokio::time::sleep(WATCH_RETRY).await;
                    }
                }
            };
            Some((change, (events, start)))
        })
        .boxed()
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object, StoreError> {
        self.call(kind, &key.namespace, |at| at.get(&key.name, &GetParams::default())).await
    }

    async fn create(&self, kind: Kind, namespace: &str, mut object: Value) -> Result<Object, StoreError> {
        object["apiVersion"] = Object::api_version(&kind).into();
        object["kind"] = Object::kind(&kind).into();
        self.call(kind, namespace, |at| at.create(&PostParams::default(), object.to_string().into())).await
    }

    async fn update(
        &self,
        kind: Kind,
        key: &Key,
        seen: Revision,
        mut patch: Value,
    ) -> Result<Object, StoreError> {
        patch["metadata"]["resourceVersion"] = seen.0.to_string().into();
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        self.call(kind, &key.namespace, |at| at.patch(&key.name, &params, &patch)).await
    }
}

/// kube lists again only for an "expired" event. It would ask for ever for a revision that is
/// refused outright, or that lies in the future after etcd was restored.
fn cannot_resume(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchError(status) | watcher::Error::WatchStartFailed(kube::Error::Api(status)) => {
            matches!(status.code, 410 | 504)
        }
        _ => false,
    }
}

fn classify(error: kube::Error) -> StoreError {
    if let kube::Error::Api(status) = error {
        return match status.code {
            404 => StoreError::NotFound,
            409 => StoreError::Conflict,
            429 => StoreError::Throttled,
            400..500 if status.code != 408 => StoreError::Refused(status.message),
            _ => StoreError::Unknown(status.message),
        };
    }
    let causes = || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&cause| cause.source());
    let root = causes().last().map(ToString::to_string).unwrap_or_default();
    let never_connected =
        causes().filter_map(|cause| cause.downcast_ref()).any(hyper_util::client::legacy::Error::is_connect);
    if never_connected { StoreError::Unreachable(root) } else { StoreError::Unknown(root) }
}
