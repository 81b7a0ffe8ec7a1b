//! One test's corner of a control plane.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use http::Method;
use serde_json::{Value, json};

use crate::api::Api;
use crate::{Authority, Policy, Server, client_secret, eventually};

pub struct Namespace {
    pub name: String,
    pub api: Api,
    kubeconfig: PathBuf,
    has_policies: AtomicBool,
}

impl Namespace {
    pub(crate) async fn create(kubeconfig: PathBuf, prefix: &str) -> Self {
        let api = Api::connect(&kubeconfig).await;
        let object = json!({ "metadata": { "generateName": format!("{prefix}-") } });
        let made = api.create("/api/v1/namespaces", &object).await;
        let name = made["metadata"]["name"].as_str().unwrap().to_owned();
        Self::existing(kubeconfig, api, name)
    }

    /// `api` must come from `kubeconfig`.
    pub fn existing(kubeconfig: PathBuf, api: Api, name: String) -> Self {
        Self { name, api, kubeconfig, has_policies: AtomicBool::new(false) }
    }

    /// The API path of a GameServer, or with an empty name, of them all.
    pub fn server_path(&self, name: &str) -> String {
        self.path("/apis/agones.dev/v1", "gameservers", name)
    }

    pub fn pod_path(&self, name: &str) -> String {
        self.path("/api/v1", "pods", name)
    }

    pub fn policy_path(&self, name: &str) -> String {
        self.path("/apis/multicluster.agones.dev/v1", "gameserverallocationpolicies", name)
    }

    pub fn secret_path(&self, name: &str) -> String {
        self.path("/api/v1", "secrets", name)
    }

    pub async fn add_servers(&self, servers: impl IntoIterator<Item = Server>) {
        let path = self.server_path("");
        let create = async |server: Server| drop(self.api.create(&path, &server.0).await);
        stream::iter(servers).for_each_concurrent(16, create).await;
    }

    /// The stored GameServers, by name.
    pub async fn servers(&self) -> BTreeMap<String, Value> {
        self.list(&self.server_path("")).await
    }

    pub async fn pods(&self) -> BTreeMap<String, Value> {
        self.list(&self.pod_path("")).await
    }

    pub async fn events(&self) -> Vec<Value> {
        self.list(&self.path("/api/v1", "events", "")).await.into_values().collect()
    }

    /// Each GameServer as it is now, and then after every write.
    pub fn watch_servers(&self) -> BoxStream<'static, Value> {
        self.api.watch("agones.dev", "GameServer", &self.name)
    }

    /// Waits for a GameServer that `accept` takes. One that does not exist is null.
    pub async fn server_when(&self, name: &str, accept: impl Fn(&Value) -> bool) -> Value {
        self.object_when(&self.server_path(name), accept).await
    }

    /// Waits for a Pod that `accept` takes. One that does not exist is null.
    pub async fn pod_when(&self, name: &str, accept: impl Fn(&Value) -> bool) -> Value {
        self.object_when(&self.pod_path(name), accept).await
    }

    /// Waits for a Pod to exist.
    pub async fn pod(&self, name: &str) -> Value {
        self.pod_when(name, Value::is_object).await
    }

    pub async fn reaches(&self, name: &str, state: &str) -> Value {
        self.server_when(name, |server| server["status"]["state"] == state).await
    }

    /// As the SDK or an allocator would.
    pub async fn set_state(&self, name: &str, state: &str) {
        self.api.patch(&self.server_path(name), &json!({ "status": { "state": state } })).await;
    }

    /// The names of the Allocated servers, in order.
    pub async fn allocated(&self) -> Vec<String> {
        self.in_state("Allocated").await
    }

    /// Waits until exactly these servers are Shutdown.
    pub async fn sees_shut_down(&self, names: &[&str]) {
        let what = format!("{names:?} to be Shutdown");
        eventually(&what, async || self.in_state("Shutdown").await, |seen| seen == names).await;
    }

    pub async fn in_state(&self, state: &str) -> Vec<String> {
        let servers = self.servers().await.into_iter();
        servers.filter(|(_, server)| server["status"]["state"] == state).map(|(name, _)| name).collect()
    }

    /// The first one brings the Secret that policies name by default.
    pub async fn add_policy(&self, policy: Policy) {
        if !self.has_policies.swap(true, Ordering::Relaxed) {
            self.api.create(&self.secret_path(""), &client_secret(&Authority::usual().client())).await;
        }
        self.api.create(&self.policy_path(""), &policy.0).await;
    }

    async fn list(&self, path: &str) -> BTreeMap<String, Value> {
        let items: Vec<Value> = serde_json::from_value(self.api.get(path).await["items"].take()).unwrap();
        items.into_iter().map(|item| (item["metadata"]["name"].as_str().unwrap().to_owned(), item)).collect()
    }

    async fn object_when(&self, path: &str, accept: impl Fn(&Value) -> bool) -> Value {
        let read = async || {
            let answer = self.api.call(Method::GET, path, &Value::Null).await.unwrap();
            assert!(answer.status == 200 || answer.status == 404, "{path}: {answer:?}");
            if answer.status == 200 { answer.body } else { Value::Null }
        };
        eventually(path, read, accept).await
    }

    fn path(&self, group: &str, plural: &str, name: &str) -> String {
        format!("{group}/namespaces/{}/{plural}/{name}", self.name).trim_end_matches('/').to_owned()
    }
}

/// Policies must not outlive their test, or later gateways would dial ports that it has given up.
impl Drop for Namespace {
    fn drop(&mut self) {
        if !*self.has_policies.get_mut() {
            return;
        }
        let (kubeconfig, path) = (self.kubeconfig.clone(), self.policy_path(""));
        // Failure is fine: a private control plane may be stopped or gone.
        let delete = async move {
            let api = Api::connect(&kubeconfig).await;
            let _ =
                tokio::time::timeout(Duration::from_secs(5), api.call(Method::DELETE, &path, &Value::Null))
                    .await;
        };
        if self.kubeconfig.exists() {
            // The test's own runtime cannot be blocked on from inside.
            let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let _ = std::thread::spawn(move || runtime().block_on(delete)).join();
        }
    }
}
