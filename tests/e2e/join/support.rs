//! An agent and a gateway as their charts install them, with the test standing in for the kubelet.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use axum::extract::{Request, State};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{ControlPlane, Launch, Muster, Namespace, Policy, Scratch, Server};

/// A process, and the namespace that holds its Service and Pod. Both are named `muster`.
pub(crate) struct Side {
    pub(crate) home: Namespace,
    pub(crate) process: Muster,
    files: Scratch,
}

pub(crate) struct Installed {
    pub(crate) region: Arc<Side>,
    pub(crate) hub: Arc<Side>,
    pub(crate) folder: Scratch,
    _fronts: [AbortOnDropHandle<()>; 2],
}

impl Side {
    pub(crate) fn path(&self, plural: &str, name: &str) -> String {
        format!("/api/v1/namespaces/{}/{plural}/{name}", self.home.name).trim_end_matches('/').into()
    }

    pub(crate) fn rbac_path(&self, plural: &str) -> String {
        format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{}/{plural}", self.home.name)
    }

    pub(crate) async fn get(&self, plural: &str, name: &str) -> Value {
        self.home.api.get(&self.path(plural, name)).await
    }

    pub(crate) async fn patch(&self, plural: &str, name: &str, patch: Value) {
        self.home.api.patch(&self.path(plural, name), &patch).await;
    }

    /// The keys of the client list.
    pub(crate) async fn clients(&self) -> Vec<String> {
        self.mounted().await.into_keys().collect()
    }

    async fn mounted(&self) -> BTreeMap<String, Vec<u8>> {
        let list = self.get("configmaps", "clients").await;
        let entries = |part: &str| {
            list[part].as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it.as_str().unwrap()))
        };
        let binary = entries("binaryData").map(|(key, it)| (key, BASE64_STANDARD.decode(it).unwrap()));
        entries("data").map(|(key, it)| (key, it.into())).chain(binary).collect()
    }

    async fn create(&self, plural: &str, object: Value) {
        self.home.api.create(&self.path(plural, ""), &object).await;
    }

    async fn announce(&self, annotations: Value) {
        let labels = json!({ "app": "muster" });
        let ports = json!([{ "name": "allocate", "port": self.process.address.port() }]);
        let spec = json!({ "type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "selector": labels, "ports": ports });
        self.create(
            "services",
            json!({ "metadata": { "name": "muster", "annotations": annotations }, "spec": spec }),
        )
        .await;
        let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": "127.0.0.1" }] } } });
        self.patch("services", "muster/status", status).await;
        let spec = json!({ "containers": [{ "name": "muster", "image": "example.com/muster:1" }] });
        self.create("pods", json!({ "metadata": { "name": "muster", "labels": labels }, "spec": spec }))
            .await;
        self.patch("pods", "muster/status", json!({ "status": { "phase": "Running" } })).await;
    }

    pub(crate) async fn refresh_mount(&self) {
        let list = self.mounted().await;
        for (key, pem) in &list {
            self.files.write(&format!("clients/{key}"), pem);
        }
        for file in fs::read_dir(self.files.path().join("clients")).unwrap().map(Result::unwrap) {
            if !list.contains_key(file.file_name().to_str().unwrap()) {
                fs::remove_file(file.path()).unwrap();
            }
        }
    }
}

/// The real API server, with what a kubelet adds: a Pod's log, its ports, and fresh mounts when it changes.
async fn front(State(side): State<Arc<Side>>, request: Request) -> (StatusCode, String) {
    let (head, body) = request.into_parts();
    let within_pod = head.uri.path().strip_prefix(&side.path("pods", "muster"));
    match (&head.method, within_pod) {
        (&Method::GET, Some("/log")) => return (StatusCode::OK, side.process.log()),
        (&Method::GET, Some(":8080/proxy/metrics")) => {
            return (StatusCode::OK, side.process.metrics_page().await);
        }
        (&Method::PATCH, Some("")) => side.refresh_mount().await,
        _ => {}
    }
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let answer = side.home.api.send(Request::from_parts(head, body.into())).await.unwrap();
    (answer.status, answer.body.to_string())
}

async fn serve(side: &Arc<Side>) -> (String, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = axum::Router::new().fallback(front).with_state(side.clone());
    (url, AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, app).await.unwrap() })))
}

/// Its certificate names only its Service, and it trusts no client.
async fn region() -> Side {
    let plane = ControlPlane::second().await;
    let files = Scratch::new();
    let home = plane.namespace("region").await;
    home.add_servers(Server::many("east", 1)).await;
    let serving = rcgen::generate_simple_self_signed([format!("muster.{}.svc", home.name)]).unwrap();
    let certificate = serving.cert.pem();
    let key = serving.signing_key.serialize_pem();
    fs::create_dir(files.path().join("clients")).unwrap();
    let agent = Launch::agent(plane)
        .flag("--tls-cert", files.write("tls.crt", &certificate))
        .flag("--tls-key", files.write("tls.key", &key))
        .flag("--client-ca", files.path().join("clients"));
    let side = Side { process: agent.start().await, home, files };
    let data = json!({ "tls.crt": certificate, "tls.key": key, "ca.crt": certificate });
    side.create("secrets", json!({ "metadata": { "name": "tls" }, "stringData": data })).await;
    side.create("configmaps", json!({ "metadata": { "name": "clients" } })).await;
    side.announce(json!({
        "muster.dev/cluster-name": "east",
        "muster.dev/game-namespace": side.home.name,
        "muster.dev/game-namespaces": side.home.name,
        "muster.dev/tls-secret": "tls",
        "muster.dev/clients": "clients",
    }))
    .await;
    side
}

async fn hub() -> Side {
    let plane = ControlPlane::shared().await;
    let home = plane.namespace("hub").await;
    // A namespace that has had a policy deletes them all when the test ends.
    home.add_policy(Policy::new("first", &[], &home)).await;
    home.api.delete(&home.policy_path("first")).await;
    let files = Scratch::new();
    let mut config: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = json!({ "token": policy_reader(&home).await });
    let kubeconfig = files.write("kubeconfig", config.to_string());
    let gateway =
        Launch::gateway(plane).flag("--watch-namespace", &home.name).flag("--kubeconfig", kubeconfig);
    let side = Side { process: gateway.start().await, home, files };
    side.announce(json!({
        "muster.dev/policy-namespaces": format!("{},other", side.home.name),
        "muster.dev/service-account": "gateway",
    }))
    .await;
    side
}

/// The token of an account that, like the chart's, may read policies and no Secret.
async fn policy_reader(Namespace { api, name, .. }: &Namespace) -> Value {
    let accounts = format!("/api/v1/namespaces/{name}/serviceaccounts");
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{name}");
    let metadata = json!({ "name": "gateway" });
    let rule =
        json!({ "apiGroups": ["multicluster.agones.dev"], "resources": ["*"], "verbs": ["list", "watch"] });
    let binding = json!({
        "metadata": metadata,
        "roleRef": { "kind": "Role", "name": "gateway" },
        "subjects": [{ "kind": "ServiceAccount", "name": "gateway", "namespace": name }],
    });
    api.create(&accounts, &json!({ "metadata": metadata })).await;
    api.create(&format!("{rbac}/roles"), &json!({ "metadata": metadata, "rules": [rule] })).await;
    api.create(&format!("{rbac}/rolebindings"), &binding).await;
    api.create(&format!("{accounts}/gateway/token"), &json!({ "spec": {} })).await["status"]["token"].take()
}

impl Installed {
    /// The contexts are `region`, `hub`, and `guest`, who may do nothing in the hub's cluster.
    pub(crate) async fn start() -> Self {
        let (region, hub) = tokio::join!(region(), hub());
        let region = Arc::new(region);
        let hub = Arc::new(hub);
        let folder = Scratch::new();
        let (region_url, region_front) = serve(&region).await;
        let (hub_url, hub_front) = serve(&hub).await;
        let context =
            |name, cluster, user| json!({ "name": name, "context": { "cluster": cluster, "user": user } });
        let cluster = |name, url| json!({ "name": name, "cluster": { "server": url } });
        let kubeconfig = json!({
            "contexts": [context("region", "a", "admin"), context("hub", "b", "admin"), context("guest", "b", "guest")],
            "clusters": [cluster("a", region_url), cluster("b", hub_url)],
            "users": [{ "name": "admin", "user": {} }, { "name": "guest", "user": { "as": "guest" } }],
        });
        folder.write("kubeconfig", kubeconfig.to_string());
        Self { region, hub, folder, _fronts: [region_front, hub_front] }
    }

    /// It names the Services, since tests share the clusters.
    pub(crate) fn join(&self, flags: &[&str]) -> Launch {
        Launch::new(
            ["join", "--region-context", "region", "--gateway-context", "hub"].iter().chain(flags).copied(),
        )
        .variable("KUBECONFIG", self.folder.path().join("kubeconfig"))
        .flag("--agent", format!("{}/muster", self.region.home.name))
        .flag("--gateway", format!("{}/muster", self.hub.home.name))
    }

    pub(crate) async fn policy(&self) -> Value {
        self.hub.home.api.get(&self.hub.home.policy_path("east")).await
    }

    pub(crate) async fn set_region_ca(&self, pem: &str) {
        self.region
            .patch("secrets", "tls", json!({ "data": { "ca.crt": BASE64_STANDARD.encode(pem) } }))
            .await;
    }
}
