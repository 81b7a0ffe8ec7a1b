//! A stand-in for the API server's Pods and Nodes, which the real Kubernetes runtime reads.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::{get, post};
use futures::stream;
use http::{StatusCode, Uri};
use muster_agent::runtime::{KubernetesRuntime, PodSettings};
use muster_agent::store::Object;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;

use crate::cluster::NAMESPACE;

/// What the agent asks for.
const PAGE_SIZE: usize = 250;
pub(crate) const NODE_ADDRESS: &str = "192.0.2.1";
pub(crate) const POD_ADDRESS: &str = "198.51.100.1";

/// Each of `pods` is JSON. A Pod that is created is announced to `created`, and never runs.
pub(crate) fn runtime(pods: &[String], nodes: &[String], created: Sender<()>) -> KubernetesRuntime {
    let node = |name| {
        let addresses = json!([{ "type": "ExternalIP", "address": NODE_ADDRESS }]);
        json!({ "metadata": { "name": name }, "status": { "addresses": addresses } }).to_string()
    };
    let create = async move |pod: Bytes| {
        created.try_send(()).ok();
        (StatusCode::CREATED, pod)
    };
    let routes = Router::new()
        .merge(listing("/api/v1/pods", pods))
        .merge(listing("/api/v1/nodes", &Vec::from_iter(nodes.iter().map(node))))
        .route(&format!("/api/v1/namespaces/{NAMESPACE}/pods"), post(create))
        .fallback(async || StatusCode::SERVICE_UNAVAILABLE);
    KubernetesRuntime::new(kube::Client::new(routes, NAMESPACE), None, PodSettings::new("muster".into()))
}

/// The fields that the runtime reads of a running game's Pod. A real one has several times as many.
pub(crate) fn pod(server: &Object, node: &str) -> Value {
    let (name, uid) = (&server.metadata.name, &server.metadata.uid);
    let resources = json!({ "requests": { "cpu": "500m", "memory": "256Mi" } });
    let container = |name: &str| json!([{ "name": name, "resources": resources }]);
    let status = |name: &str| {
        let id = format!("containerd://{:064x}", 0);
        json!([{ "name": name, "containerID": id, "state": { "running": {} }, "resources": resources }])
    };
    let sidecar = "agones-gameserver-sidecar";
    json!({
        "metadata": {
            "name": name, "namespace": NAMESPACE, "uid": uid, "resourceVersion": "1",
            "annotations": { "agones.dev/container": "game" },
            "ownerReferences": [owner("GameServer", server)],
        },
        "spec": {
            "nodeName": node, "restartPolicy": "Never",
            "containers": container("game"), "initContainers": container(sidecar),
        },
        "status": {
            "phase": "Running", "podIPs": [{ "ip": POD_ADDRESS }],
            "containerStatuses": status("game"), "initContainerStatuses": status(sidecar),
        },
    })
}

pub(crate) fn owner(kind: &str, object: &Object) -> Value {
    let (name, uid) = (&object.metadata.name, &object.metadata.uid);
    json!({ "apiVersion": "agones.dev/v1", "kind": kind, "name": name, "uid": uid, "controller": true })
}

/// Its pages are written beforehand, and its watch stays silent.
fn listing(path: &str, items: &[String]) -> Router {
    let count = items.len().div_ceil(PAGE_SIZE);
    let page = |(number, items): (usize, &[String])| {
        let next = (number + 1 < count).then(|| (number + 1).to_string());
        let metadata = json!({ "resourceVersion": "1", "continue": next });
        Bytes::from(format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, items.join(",")))
    };
    let pages: Arc<[Bytes]> = items.chunks(PAGE_SIZE).enumerate().map(page).collect();
    let answer = async move |uri: Uri| {
        let query = uri.query().unwrap_or_default().split('&');
        let query = HashMap::<_, _>::from_iter(query.filter_map(|pair| pair.split_once('=')));
        if query.contains_key("watch") {
            return Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
        }
        let number = query.get("continue").and_then(|token| token.parse().ok()).unwrap_or(0);
        Body::from(pages.get(number).cloned().unwrap_or_default())
    };
    Router::new().route(path, get(answer))
}
