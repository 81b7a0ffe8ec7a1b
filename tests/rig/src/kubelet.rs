//! Stands in for the scheduler and for one node's kubelet, in one namespace. It runs no process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join;
use futures::{FutureExt, StreamExt};
use http::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{Answer, Api, Namespace, PATIENCE, eventually};

const WRITES_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Kubelet {
    pub node: String,
    api: Api,
    pods: String,
    servers: String,
    writes: Arc<Mutex<BTreeMap<String, usize>>>,
}

impl Kubelet {
    pub const ADDRESS: &str = "192.0.2.1";
    pub const INTERNAL_ADDRESS: &str = "198.51.100.1";
    pub const POD_IP: &str = "203.0.113.1";

    /// Registers a node named after the namespace.
    pub async fn new(games: &Namespace) -> Self {
        Self::named(games, &games.name).await
    }

    pub async fn named(games: &Namespace, node: &str) -> Self {
        let kubelet = Self {
            node: node.into(),
            api: games.api.clone(),
            pods: games.pod_path(""),
            servers: games.server_path(""),
            writes: Arc::default(),
        };
        kubelet.api.create("/api/v1/nodes", &json!({ "metadata": { "name": kubelet.node } })).await;
        kubelet.set_address(Some(Self::ADDRESS)).await;
        kubelet
    }

    pub async fn set_address(&self, external: Option<&str>) {
        let mut addresses = vec![json!({ "type": "InternalIP", "address": Self::INTERNAL_ADDRESS })];
        addresses.extend(external.map(|address| json!({ "type": "ExternalIP", "address": address })));
        let path = format!("/api/v1/nodes/{}/status", self.node);
        self.api.patch(&path, &json!({ "status": { "addresses": addresses } })).await;
    }

    pub async fn cordon(&self) {
        let path = format!("/api/v1/nodes/{}", self.node);
        self.api.patch(&path, &json!({ "spec": { "unschedulable": true } })).await;
    }

    /// Waits for the Pod, and puts it on the node.
    pub async fn bind(&self, name: &str) {
        let path = format!("{}/{name}/binding", self.pods);
        let bind = async || self.api.call(Method::POST, &path, &self.binding(name)).await.unwrap();
        let answer = eventually(&format!("Pod {name}"), bind, |answer| answer.status != 404).await;
        assert!(answer.status.is_success(), "{answer:?}");
    }

    /// Waits for the Pod, binds it and runs it.
    pub async fn start(&self, name: &str) {
        self.bind(name).await;
        self.run(name).await;
    }

    /// Reports every container as running at the size in the spec, which also grants a resize.
    pub async fn run(&self, name: &str) {
        self.report(name, running(&self.pod(name).await)).await;
    }

    /// Ends the first container, and with it the Pod unless there is a second.
    pub async fn exit(&self, name: &str, code: i32) {
        let mut status = running(&self.pod(name).await);
        status["containerStatuses"][0]["state"] = json!({ "terminated": { "exitCode": code } });
        status["containerStatuses"][0]["ready"] = json!(false);
        if status["containerStatuses"][1].is_null() {
            status["phase"] = json!(if code == 0 { "Succeeded" } else { "Failed" });
        }
        self.report(name, status).await;
    }

    /// `reason` is `Deferred` or `Infeasible`.
    pub async fn hold_resize(&self, name: &str, reason: &str, message: &str) {
        let generation = &self.pod(name).await["metadata"]["generation"];
        let condition = json!({
            "type": "PodResizePending", "status": "True", "reason": reason, "message": message,
            "observedGeneration": generation,
        });
        self.report(name, json!({ "conditions": [condition] })).await;
    }

    /// Merges `status` into the Pod's.
    pub async fn report(&self, name: &str, status: Value) {
        self.api.patch(&format!("{}/{name}/status", self.pods), &json!({ "status": status })).await;
    }

    /// Deletes the Pod at once, as when its containers have stopped or its node is lost.
    pub async fn remove(&self, name: &str) {
        self.api.delete(&format!("{}/{name}?gracePeriodSeconds=0", self.pods)).await;
    }

    /// Until the handle is dropped, Pods are bound, run, resized and removed, and their games call `Ready`.
    pub fn automate(&self, games: &Namespace) -> AbortOnDropHandle<()> {
        let (pods, game) = (Self::run_pods(vec![self.clone()], games), self.clone());
        let say_ready = move |server| game.clone().say_ready(server);
        let servers = games.watch_servers().for_each_concurrent(WRITES_AT_ONCE, say_ready);
        AbortOnDropHandle::new(tokio::spawn(join(pods, servers).map(drop)))
    }

    /// The Pods' part of [`automate`](Self::automate), spread over these nodes. It never ends.
    pub fn run_pods(nodes: Vec<Self>, games: &Namespace) -> impl Future<Output = ()> + Send + use<> {
        let mut turn = 0;
        games.api.watch("", "Pod", &games.name).for_each_concurrent(WRITES_AT_ONCE, move |pod| {
            turn += usize::from(pod["spec"]["nodeName"].is_null());
            nodes[turn % nodes.len()].clone().advance(pod)
        })
    }

    /// As the SDK would, unless the GameServer has changed since it was `server`.
    pub async fn write_state(&self, server: &Value, state: &str) {
        let path = format!("{}/{}", self.servers, server["metadata"]["name"].as_str().unwrap());
        self.write(Method::PATCH, "gameservers", &path, guarded(server, json!({ "state": state }))).await;
    }

    /// The answered writes of `run_pods` and `write_state`, by names such as `POST pods/binding`.
    pub fn writes(&self) -> BTreeMap<String, usize> {
        self.writes.lock().unwrap().clone()
    }

    /// One write, whose echo in the watch brings the next.
    async fn advance(self, pod: Value) {
        let (meta, status) = (&pod["metadata"], running(&pod));
        let name = meta["name"].as_str().unwrap();
        let path = format!("{}/{name}", self.pods);
        let is_resized = pod["status"]["phase"] == "Running" && sizes(&pod["status"]) != sizes(&status);
        if meta["deletionTimestamp"].is_string() {
            // With no grace left, it is already on its way out.
            if meta["deletionGracePeriodSeconds"] != 0 {
                let options = json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": meta["uid"] } });
                self.write(Method::DELETE, "pods", &path, options).await;
            }
        } else if pod["spec"]["nodeName"].is_null() {
            self.write(Method::POST, "pods/binding", &format!("{path}/binding"), self.binding(name)).await;
        } else if pod["status"]["phase"] == "Pending" || is_resized {
            self.write(Method::PATCH, "pods/status", &format!("{path}/status"), guarded(&pod, status)).await;
        }
    }

    async fn say_ready(self, server: Value) {
        if server["status"]["state"] == "Scheduled" {
            self.write_state(&server, "RequestReady").await;
        }
    }

    /// Losing to another write is fine: the watch shows that one next.
    async fn write(&self, method: Method, resource: &str, path: &str, body: Value) {
        let is_settled = |answer: &Answer| matches!(answer.status.as_u16(), 200..300 | 404 | 409);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answer = self.api.call(method.clone(), path, &body).await;
            if answer.is_ok() {
                *self.writes.lock().unwrap().entry(format!("{method} {resource}")).or_default() += 1;
            }
            if answer.as_ref().is_ok_and(is_settled) {
                return;
            }
            assert!(Instant::now() < deadline, "{path}: {answer:?}");
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn pod(&self, name: &str) -> Value {
        self.api.get(&format!("{}/{name}", self.pods)).await
    }

    fn binding(&self, name: &str) -> Value {
        json!({ "metadata": { "name": name }, "target": { "kind": "Node", "name": self.node } })
    }
}

fn guarded(object: &Value, status: Value) -> Value {
    json!({ "metadata": { "resourceVersion": object["metadata"]["resourceVersion"] }, "status": status })
}

/// The API server refuses to resize a running container that does not report its `resources`.
fn running(pod: &Value) -> Value {
    let status = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0,
            "containerID": format!("test://{}", container["name"].as_str().unwrap()),
            "ready": true, "state": { "running": {} }, "resources": container["resources"],
        })
    };
    let statuses =
        |list: &str| pod["spec"][list].as_array().into_iter().flatten().map(status).collect::<Value>();
    json!({
        "phase": "Running",
        "podIP": Kubelet::POD_IP,
        "podIPs": [{ "ip": Kubelet::POD_IP }],
        "conditions": [{ "type": "PodScheduled", "status": "True" }],
        "containerStatuses": statuses("containers"),
        "initContainerStatuses": statuses("initContainers"),
    })
}

fn sizes(status: &Value) -> Vec<&Value> {
    let lists = ["containerStatuses", "initContainerStatuses"].map(|list| status[list].as_array());
    lists.into_iter().flatten().flatten().map(|container| &container["resources"]).collect()
}
