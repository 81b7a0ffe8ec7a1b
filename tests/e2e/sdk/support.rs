//! A running `muster sidecar`, and a game's ways of talking to it.

use std::fs::{self, File};
use std::process::{ExitStatus, Stdio};

use bytes::Bytes;
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::support::{ControlPlane, Namespace, PATIENCE, Proxy, Scratch, Server, eventually};

/// One GameServer named `game` in a real API server, with no controller.
pub(crate) struct Stored {
    /// Between the sidecar and the API server.
    pub(crate) network: Proxy,
    namespace: Namespace,
    kubeconfig: String,
    _folder: Scratch,
}

impl Stored {
    pub(crate) fn scheduled() -> Server {
        Server::ready("game").with("status.state", "Scheduled").with("spec.container", "game")
    }

    pub(crate) async fn new(server: Server) -> Self {
        let plane = ControlPlane::shared().await;
        let folder = Scratch::new();
        let namespace = plane.namespace("sdk").await;
        namespace.add_servers([server]).await;
        let mut config: Value = serde_json::from_slice(&fs::read(plane.kubeconfig()).unwrap()).unwrap();
        config["users"][0]["user"] = json!({ "token": least_token(&namespace).await });
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let network =
            Proxy::start(server.as_str().unwrap().trim_start_matches("https://").parse().unwrap()).await;
        *server = format!("https://{}", network.address()).into();
        let kubeconfig = folder.write("kubeconfig", config.to_string()).display().to_string();
        Self { network, namespace, kubeconfig, _folder: folder }
    }

    /// Configured by Agones' variables, as in a Pod.
    pub(crate) fn spawn(&self, variables: &[(&str, &str)]) -> Sidecar {
        let ours = [
            ("GAMESERVER_NAME", "game"),
            ("POD_NAMESPACE", &self.namespace.name),
            ("KUBECONFIG", &self.kubeconfig),
            ("REQUESTS_RATE_LIMIT", "10ms"),
        ];
        Sidecar::spawn(&[], &[&ours, variables].concat())
    }

    pub(crate) async fn get(&self) -> Value {
        self.namespace.api.get(&self.namespace.server_path("game")).await
    }

    pub(crate) async fn patch(&self, patch: Value) {
        self.namespace.api.patch(&self.namespace.server_path("game"), &patch).await;
    }

    /// Waits for the field at a JSON pointer to have this value.
    pub(crate) async fn sees(&self, pointer: &str, want: impl Into<Value>) -> Value {
        let want = want.into();
        let what = format!("{pointer} to be {want}");
        eventually(&what, async || self.get().await, |server| server.pointer(pointer) == Some(&want)).await
    }
}

/// It may list, watch and patch GameServers, and nothing else.
async fn least_token(Namespace { api, name, .. }: &Namespace) -> Value {
    let accounts = format!("/api/v1/namespaces/{name}/serviceaccounts");
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{name}");
    let metadata = json!({ "name": "sdk" });
    let rule = json!({ "apiGroups": ["agones.dev"], "resources": ["gameservers"], "verbs": ["list", "watch", "patch"] });
    let binding = json!({
        "metadata": metadata,
        "roleRef": { "kind": "Role", "name": "sdk" },
        "subjects": [{ "kind": "ServiceAccount", "name": "sdk", "namespace": name }],
    });
    api.create(&accounts, &json!({ "metadata": metadata })).await;
    api.create(&format!("{rbac}/roles"), &json!({ "metadata": metadata, "rules": [rule] })).await;
    api.create(&format!("{rbac}/rolebindings"), &binding).await;
    api.create(&format!("{accounts}/sdk/token"), &json!({ "spec": {} })).await["status"]["token"].take()
}

pub(crate) struct Sidecar {
    child: Child,
    folder: Scratch,
}

impl Sidecar {
    /// On ports of its own choice. Its timeout ends it even if the tests are killed.
    pub(crate) fn spawn(flags: &[&str], variables: &[(&str, &str)]) -> Self {
        let folder = Scratch::new();
        let mut command = Command::new(env!("CARGO_BIN_EXE_muster"));
        command.args(["sidecar", "--grpc-port=0", "--http-port=0", "--health-port=0", "--timeout=600"]);
        command.args(flags).env_clear().envs(variables.iter().copied()).stdin(Stdio::null());
        command.stderr(File::create(folder.path().join("log")).unwrap());
        Self { child: command.kill_on_drop(true).spawn().unwrap(), folder }
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// Waits for an entry with this message.
    pub(crate) async fn logged(&self, message: &str) -> Value {
        let find = |log: &String| {
            let mut entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            entries.find(|entry| entry["message"] == message)
        };
        find(&eventually(message, async || self.log(), |log| find(log).is_some()).await).unwrap()
    }

    /// Of `grpc`, `http` or `health`.
    pub(crate) async fn port(&self, name: &str) -> u16 {
        let message = if name == "health" { "answering probes" } else { "listening" };
        serde_json::from_value(self.logged(message).await[name].take()).unwrap()
    }

    /// The official client.
    pub(crate) async fn sdk(&self) -> agones::Sdk {
        agones::Sdk::new(Some(self.port("grpc").await), None).await.unwrap()
    }

    pub(crate) async fn send(&self, port: &str, method: &str, path: &str, body: &str) -> Response<Incoming> {
        let uri = format!("http://127.0.0.1:{}{path}", self.port(port).await);
        let request = Request::builder().method(method).uri(uri).body(Full::<Bytes>::from(body.to_owned()));
        Client::builder(TokioExecutor::new()).build_http().request(request.unwrap()).await.unwrap()
    }

    pub(crate) async fn rest(&self, method: &str, path: &str, body: Value) -> (StatusCode, Value) {
        let (head, body) = self.send("http", method, path, &body.to_string()).await.into_parts();
        (head.status, serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
    }

    /// Waits until the game sees this value at a JSON pointer.
    pub(crate) async fn shows(&self, pointer: &str, want: &str) -> Value {
        let get = async || self.rest("GET", "/gameserver", json!({})).await.1;
        eventually(want, get, |server| server.pointer(pointer).is_some_and(|seen| seen == want)).await
    }

    pub(crate) async fn probe(&self, path: &str) -> StatusCode {
        self.send("health", "GET", path, "").await.status()
    }

    /// `signal` is a name such as `TERM`.
    pub(crate) async fn signal(&self, signal: &str) {
        let kill = format!("kill -{signal} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success(), "{kill}");
    }

    pub(crate) async fn stop(&mut self) -> ExitStatus {
        self.signal("TERM").await;
        self.exited().await
    }

    pub(crate) async fn exited(&mut self) -> ExitStatus {
        tokio::time::timeout(PATIENCE, self.child.wait()).await.unwrap().unwrap()
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- the sidecar's log ----\n{}", self.log());
        }
    }
}
