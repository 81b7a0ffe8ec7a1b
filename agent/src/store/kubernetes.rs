//! The store of a real cluster.

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
use http::header::ACCEPT;
use http::{HeaderValue, Method};
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::core::request::Error as RequestError;
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource};
use muster_kube::{WatchError, classify, watch, watch_closely};
use serde_json::Value;
use tokio::time::Instant;

use super::{Key, Kind, Object, Result, Revision, Store, WatchEvent, WatchStatus};

/// Longer than the 10 s that a webhook gets by default, so that the API server's refusal arrives when one hangs.
const CALL_TIMEOUT: Duration = Duration::from_secs(12);
/// An agent can run for good without some rights, so that is not logged at every retry.
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(3600);

pub struct KubernetesStore {
    client: Client,
    namespace: Option<String>,
}

impl KubernetesStore {
    /// Watches `namespace`, or all. The client must not retry by itself.
    pub fn new(client: Client, namespace: Option<String>) -> Self {
        Self { client, namespace }
    }

    fn watched_namespace(&self, kind: Kind) -> Option<&str> {
        self.namespace.as_deref().filter(|_| kind != Kind::Node)
    }

    async fn call(
        &self,
        kind: Kind,
        namespace: &str,
        build: impl FnOnce(Request) -> Built,
    ) -> Result<Object> {
        call(&self.client, kind, namespace, build).await.map_err(classify)
    }
}

pub(crate) type Built = Result<http::Request<Vec<u8>>, RequestError>;

pub(crate) async fn call(
    client: &Client,
    kind: Kind,
    namespace: &str,
    build: impl FnOnce(Request) -> Built,
) -> kube::Result<Object> {
    let request = build(Request::new(Object::url_path(&kind, Some(namespace))));
    let request = request.and_then(without_field_warnings).map_err(kube::Error::BuildRequest)?;
    let answer = tokio::time::timeout(CALL_TIMEOUT, client.request(request)).await;
    answer.unwrap_or_else(|_| Err(kube::Error::Service(format!("silent for {CALL_TIMEOUT:?}").into())))
}

/// Nothing reads the warnings about unknown fields, and the API server parses a body once more to give them.
fn without_field_warnings(mut request: http::Request<Vec<u8>>) -> Built {
    if [Method::POST, Method::PATCH].contains(request.method()) {
        // kube's paths always have a query, if only an empty one.
        let uri = format!("{}&fieldValidation=Ignore", request.uri());
        *request.uri_mut() =
            uri.parse().map_err(|error| RequestError::BuildRequest(http::Error::from(error)))?;
    }
    Ok(request)
}

/// For a call whose answer is not read. The API server then does not encode the whole object.
pub(crate) fn metadata_only(mut request: http::Request<Vec<u8>>) -> http::Request<Vec<u8>> {
    let accept = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static(accept));
    request
}

pub(crate) fn changes(
    client: &Client,
    kind: Kind,
    namespace: Option<&str>,
    config: Config,
) -> BoxStream<'static, WatchEvent> {
    events(kind, watch(api(client, kind, namespace), config))
}

fn optional_changes(api: Api<Object>, kind: Kind, config: Config) -> BoxStream<'static, WatchEvent> {
    let mut logged_at = None::<Instant>;
    let watch = watch(api, config).filter(move |event| {
        let is_refusal = event.as_ref().is_err_and(WatchError::is_forbidden);
        let is_repeat = is_refusal && logged_at.is_some_and(|at| at.elapsed() < REFUSAL_LOG_INTERVAL);
        if is_refusal && !is_repeat {
            logged_at = Some(Instant::now());
        }
        std::future::ready(!is_repeat)
    });
    events(kind, watch.boxed())
}

fn api(client: &Client, kind: Kind, namespace: Option<&str>) -> Api<Object> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind),
        None => Api::all_with(client.clone(), &kind),
    }
}

fn events(
    kind: Kind,
    watch: BoxStream<'static, Result<Event<Object>, WatchError>>,
) -> BoxStream<'static, WatchEvent> {
    let changes = watch.filter_map(move |event| {
        std::future::ready(match event {
            Ok(Event::Init) => Some(WatchEvent::ListStarted),
            Ok(Event::InitDone) => Some(WatchEvent::ListEnded),
            Ok(Event::InitApply(object) | Event::Apply(object)) => Some(WatchEvent::Applied(object)),
            Ok(Event::Delete(object)) => Some(WatchEvent::Deleted(object)),
            Err(error) => {
                tracing::warn!(?kind, %error, "the watch failed, and will be retried");
                None
            }
        })
    });
    changes.boxed()
}

#[async_trait]
impl Store for KubernetesStore {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        changes(&self.client, kind, self.watched_namespace(kind), Config::default())
    }

    fn watch_closely(&self, kind: Kind) -> (BoxStream<'static, WatchEvent>, WatchStatus) {
        let (watch, status) =
            watch_closely(api(&self.client, kind, self.watched_namespace(kind)), Config::default());
        (events(kind, watch), status)
    }

    fn watch_one(&self, kind: Kind, key: &Key) -> BoxStream<'static, WatchEvent> {
        // RBAC can grant a watch by name only if it has this selector.
        let config = Config::default().fields(&format!("metadata.name={}", key.name));
        optional_changes(api(&self.client, kind, Some(&key.namespace)), kind, config)
    }

    fn watch_if_allowed(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        optional_changes(api(&self.client, kind, self.watched_namespace(kind)), kind, Config::default())
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object> {
        self.call(kind, &key.namespace, |at| at.get(&key.name, &GetParams::default())).await
    }

    async fn create(&self, kind: Kind, namespace: &str, mut object: Value) -> Result<Object> {
        object["apiVersion"] = Object::api_version(&kind).into();
        object["kind"] = Object::kind(&kind).into();
        self.call(kind, namespace, |at| at.create(&PostParams::default(), object.to_string().into())).await
    }

    async fn update(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        let patch = conditional(patch, seen);
        self.call(kind, &key.namespace, |at| at.patch(&key.name, &PatchParams::default(), &patch)).await
    }

    async fn update_status(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        let params = PatchParams::default();
        let patch = conditional(patch, seen);
        self.call(kind, &key.namespace, |at| at.patch_subresource("status", &key.name, &params, &patch)).await
    }

    async fn dry_run(&self, kind: Kind, key: &Key, patch: Value) -> Result<()> {
        let (params, patch) = (PatchParams::default().dry_run(), Patch::Merge(patch));
        self.call(kind, &key.namespace, |at| at.patch(&key.name, &params, &patch)).await.map(drop)
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<()> {
        let unchanged = Preconditions { resource_version: Some(seen.0.to_string()), uid: None };
        let params = DeleteParams::background().preconditions(unchanged);
        self.call(kind, &key.namespace, |at| at.delete(&key.name, &params).map(metadata_only)).await.map(drop)
    }
}

fn conditional(mut patch: Value, seen: Revision) -> Patch<Value> {
    patch["metadata"]["resourceVersion"] = seen.0.to_string().into();
    Patch::Merge(patch)
}
