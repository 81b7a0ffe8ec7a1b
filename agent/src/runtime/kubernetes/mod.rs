//! Games as Pods.

mod agones;
mod autopilot;
mod observe;
mod pod;
mod pull_secrets;
#[cfg(test)]
mod tests;

pub use agones::{AgonesWatch, Handover};
use async_trait::async_trait;
pub(crate) use autopilot::pass_ports_through;
use futures::stream::{BoxStream, StreamExt};
use kube::Client;
use kube::api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::runtime::watcher::Config;
use muster_kube::{describe, is_absent, status_code};
use muster_model::resources::{GameServer, Size};
use pod::{GAME_ROLE, ROLE_LABEL};
pub use pod::{PodSettings, TokenHiding};
use pull_secrets::PullSecrets;
use serde_json::json;

use super::{Runtime, RuntimeError, Workload};
use crate::store::kubernetes::{Built, call, changes, metadata_only};
use crate::store::{Key, KeyedEvent, Kind, Node, Object, WatchEvent};

pub struct KubernetesRuntime {
    client: Client,
    namespace: Option<String>,
    settings: PodSettings,
    pull_secrets: Option<PullSecrets>,
}

impl KubernetesRuntime {
    /// Watches the Pods of `namespace`, or of all.
    pub fn new(client: Client, namespace: Option<String>, settings: PodSettings) -> Self {
        let pull_secrets = PullSecrets::new(client.clone(), &settings.sidecar_pull_secrets);
        Self { client, namespace, settings, pull_secrets }
    }

    async fn call(&self, pod: &Key, build: impl FnOnce(Request) -> Built) -> kube::Result<Object> {
        call(&self.client, Kind::Pod, &pod.namespace, build).await
    }

    async fn pod(&self, key: &Key) -> Result<Option<Object>, RuntimeError> {
        match self.call(key, |at| at.get(&key.name, &GetParams::default())).await {
            Err(kube::Error::Api(status)) if is_absent(&status) => Ok(None),
            Err(error) if status_code(&error) == Some(429) => Err(RuntimeError::Throttled),
            other => other.map(Some).map_err(|error| RuntimeError::Unavailable(describe(&error))),
        }
    }
}

#[async_trait]
impl Runtime for KubernetesRuntime {
    fn watch_workloads(&self) -> BoxStream<'static, KeyedEvent<Key, Workload>> {
        let games = Config::default().labels(&format!("{ROLE_LABEL}={GAME_ROLE}"));
        let pods = changes(&self.client, Kind::Pod, self.namespace.as_deref(), games);
        pods.map(|change| keyed(change, Object::key, observe::workload)).boxed()
    }

    fn watch_nodes(&self) -> BoxStream<'static, KeyedEvent<String, Node>> {
        let nodes = changes(&self.client, Kind::Node, None, Config::default());
        nodes.map(|change| keyed(change, |node| node.key().name.to_string(), Node::read)).boxed()
    }

    async fn get(&self, key: &Key) -> Result<Option<Workload>, RuntimeError> {
        Ok(self.pod(key).await?.as_ref().map(observe::workload))
    }

    async fn start(&self, key: &Key, server: &GameServer) -> Result<(), RuntimeError> {
        let mut pod =
            pod::build(server, &self.settings).map_err(|fault| RuntimeError::Refused(fault.to_string()))?;
        if let Some(secrets) = &self.pull_secrets {
            secrets.add_to(&mut pod, &key.namespace).await.map_err(classify)?;
        }
        let body = pod.to_string().into_bytes();
        match self.call(key, |at| at.create(&PostParams::default(), body).map(metadata_only)).await {
            // A race on a ResourceQuota is a 409 too, and leaves no Pod.
            Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => Ok(()),
            // Admission comes before the check of the name, so a full quota refuses even the Pod that fills it.
            Err(error) if status_code(&error) == Some(403) && self.pod(key).await?.is_some() => Ok(()),
            other => other.map(drop).map_err(classify),
        }
    }

    async fn stop(&self, key: &Key, workload: &Workload) -> Result<(), RuntimeError> {
        let this_one = Preconditions { uid: Some(workload.uid.clone()), resource_version: None };
        let params = DeleteParams::default().preconditions(this_one);
        match self.call(key, |at| at.delete(&key.name, &params).map(metadata_only)).await {
            Err(kube::Error::Api(status)) if is_absent(&status) || status.reason == "Conflict" => Ok(()),
            other => other.map(drop).map_err(classify),
        }
    }

    async fn resize(&self, key: &Key, container: &str, size: &Size) -> Result<(), RuntimeError> {
        let pod = self.pod(key).await?.ok_or_else(|| RuntimeError::Unavailable("the Pod is gone".into()))?;
        let list = if observe::is_init_container(&pod, container) { "initContainers" } else { "containers" };
        let patch = Patch::Strategic(json!({ "spec": { list: [{ "name": container, "resources": size }] } }));
        let params = PatchParams::default();
        let answer = self.call(key, |at| at.patch_subresource("resize", &key.name, &params, &patch)).await;
        answer.map(drop).map_err(classify)
    }
}

fn keyed<K, V>(change: WatchEvent, key: fn(&Object) -> K, value: fn(&Object) -> V) -> KeyedEvent<K, V> {
    match change {
        WatchEvent::ListStarted => WatchEvent::ListStarted,
        WatchEvent::ListEnded => WatchEvent::ListEnded,
        WatchEvent::Applied(object) => WatchEvent::Applied((key(&object), value(&object))),
        WatchEvent::Deleted(object) => WatchEvent::Deleted(key(&object)),
    }
}

fn classify(error: kube::Error) -> RuntimeError {
    match status_code(&error) {
        // Newer API servers say this themselves of a resize, where older ones leave it to the kubelet.
        Some(403) if describe(&error).contains("enough allocatable resources") => {
            RuntimeError::TooLarge(describe(&error))
        }
        Some(400 | 403 | 413 | 422) => RuntimeError::Refused(describe(&error)),
        Some(429) => RuntimeError::Throttled,
        _ => RuntimeError::Unavailable(describe(&error)),
    }
}
