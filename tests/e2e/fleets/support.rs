//! One Fleet in a namespace of its own, with an agent and a stand-in kubelet.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::support::{ControlPlane, Kubelet, Launch, Muster, Namespace, Server, eventually, request};

pub(crate) struct Fleet {
    pub(crate) games: Namespace,
    pub(crate) kubelet: Kubelet,
    /// While it is there, every Pod runs and its game calls `Ready`.
    pub(crate) automation: Option<AbortOnDropHandle<()>>,
    pub(crate) agent: Muster,
    pub(crate) path: String,
}

impl Fleet {
    /// `spec` is merged over a template with image tag `v1`.
    pub(crate) async fn create(spec: Value) -> Self {
        let plane = ControlPlane::shared().await;
        let games = plane.namespace("fleet").await;
        let kubelet = Kubelet::new(&games).await;
        let agent = Launch::agent(plane).flag("--roles", "allocator,controller");
        let agent =
            agent.flag("--watch-namespace", &games.name).flag("--sidecar-image", "example.com/muster:1");
        let agent = agent.start().await;
        let automation = Some(kubelet.automate(&games));

        let mut fleet = json!({
            "apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": { "name": "arena" },
            "spec": { "template": { "spec": Server::new("").0["spec"] } },
        });
        merge(&mut fleet["spec"], image("v1"));
        merge(&mut fleet["spec"], spec);
        let fleets = format!("/apis/agones.dev/v1/namespaces/{}/fleets", games.name);
        games.api.create(&fleets, &fleet).await;
        Self { games, kubelet, automation, agent, path: fleets + "/arena" }
    }

    /// Waits until all its replicas are Ready, and its status says so.
    pub(crate) async fn stocked(spec: Value) -> Self {
        let replicas = spec["replicas"].clone();
        let fleet = Self::create(spec).await;
        fleet.status_when(|status| status["readyReplicas"] == replicas).await;
        fleet
    }

    pub(crate) async fn edit(&self, spec: Value) {
        self.games.api.patch(&self.path, &json!({ "spec": spec })).await;
    }

    pub(crate) async fn scale(&self, replicas: usize) {
        let scale = json!({ "spec": { "replicas": replicas } });
        self.games.api.patch(&format!("{}/scale", self.path), &scale).await;
    }

    pub(crate) async fn allocate(&self, count: usize) -> BTreeSet<String> {
        let caller = self.agent.caller();
        let request = request(&self.games.name);
        let mut names = BTreeSet::new();
        for _ in 0..count {
            let reply = eventually("a server", async || caller.rest(&request).await, |it| it.is_allocated());
            names.insert(reply.await.server().to_owned());
        }
        names
    }

    pub(crate) async fn status_when(&self, accept: impl Fn(&Value) -> bool) -> Value {
        let status = async || self.games.api.get(&self.path).await["status"].take();
        eventually("the Fleet's status", status, accept).await
    }

    /// Waits for the status to give `reason`, and returns the whole message.
    pub(crate) async fn explains(&self, reason: &str) -> String {
        let status =
            self.status_when(|it| it["message"].as_str().is_some_and(|it| it.contains(reason))).await;
        status["message"].as_str().unwrap().to_owned()
    }

    /// The servers that are not on their way out, by name.
    pub(crate) async fn live(&self) -> BTreeMap<String, Value> {
        let mut servers = self.games.servers().await;
        servers.retain(|_, it| !is_leaving(it));
        servers
    }

    /// Waits for the live servers to be, for instance, `2 Allocated v1, 3 Ready v2`.
    pub(crate) async fn settles_at(&self, want: &str) {
        eventually(want, async || self.census().await, |seen| seen == want).await;
    }

    pub(crate) async fn census(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for server in self.live().await.values() {
            let state = server["status"]["state"].as_str().unwrap_or("New");
            *counts.entry(format!("{state} {}", tag(&server["spec"]))).or_default() += 1;
        }
        Vec::from_iter(counts.iter().map(|(kind, count)| format!("{count} {kind}"))).join(", ")
    }

    /// Waits for the sets to have these image tags and `spec.replicas`, and returns their names in that order.
    pub(crate) async fn has_sets(&self, want: &[(&str, u64)]) -> Vec<String> {
        let path = format!("/apis/agones.dev/v1/namespaces/{}/gameserversets", self.games.name);
        let sets = async || {
            let list = self.games.api.get(&path).await;
            let describe = |set: &Value| {
                let size =
                    (tag(&set["spec"]["template"]["spec"]).to_owned(), set["spec"]["replicas"].as_u64());
                (size, set["metadata"]["name"].as_str().unwrap().to_owned())
            };
            BTreeSet::from_iter(list["items"].as_array().unwrap().iter().map(describe))
        };
        let want = Vec::from_iter(want.iter().map(|(tag, replicas)| (tag.to_string(), Some(*replicas))));
        let found = eventually("the sets", sets, |sets| sets.iter().map(|(size, _)| size).eq(&want)).await;
        found.into_iter().map(|(_, name)| name).collect()
    }
}

/// A part of a Fleet's spec.
pub(crate) fn image(tag: &str) -> Value {
    let containers = json!([{ "name": "game", "image": format!("example.com/game:{tag}") }]);
    json!({ "template": { "spec": { "template": { "spec": { "containers": containers } } } } })
}

/// The image tag in a GameServer's spec.
pub(crate) fn tag(spec: &Value) -> &str {
    spec["template"]["spec"]["containers"][0]["image"].as_str().unwrap().rsplit(':').next().unwrap()
}

pub(crate) fn is_leaving(server: &Value) -> bool {
    server["metadata"]["deletionTimestamp"].is_string() || server["status"]["state"] == "Shutdown"
}

fn merge(into: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) => fields.into_iter().for_each(|(key, value)| merge(&mut into[key], value)),
        other => *into = other,
    }
}
