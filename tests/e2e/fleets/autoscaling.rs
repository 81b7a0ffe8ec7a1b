//! FleetAutoscalers, with no admission webhook and a stand-in kubelet.

use std::convert::Infallible;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{
    Authority, ControlPlane, Kubelet, Launch, Muster, Namespace, PATIENCE, Server, eventually,
};

/// An interval that never passes in a test.
const NEVER: u32 = 3600;

struct Site {
    games: Namespace,
    _controller: Muster,
    _kubelet: AbortOnDropHandle<()>,
}

impl Site {
    async fn new() -> Self {
        let plane = ControlPlane::shared().await;
        let games = plane.namespace("scaling").await;
        let _kubelet = Kubelet::new(&games).await.automate(&games);
        Self { _controller: Launch::controller(plane, &games).start().await, games, _kubelet }
    }

    fn path(&self, group: &str, plural: &str, name: &str) -> String {
        format!("/apis/{group}/v1/namespaces/{}/{plural}/{name}", self.games.name)
            .trim_end_matches('/')
            .into()
    }

    fn autoscaler_path(&self, name: &str) -> String {
        self.path("autoscaling.agones.dev", "fleetautoscalers", name)
    }

    async fn add_fleet(&self) {
        let server =
            Server::new("a").with("spec.counters.seats.capacity", 10).with("spec.lists.mods.capacity", 4);
        let fleet = json!({
            "apiVersion": "agones.dev/v1", "kind": "Fleet",
            "metadata": { "name": "arena", "labels": { "mode": "duel" } },
            "spec": { "template": { "spec": server.0["spec"] } },
        });
        self.games.api.create(&self.path("agones.dev", "fleets", ""), &fleet).await;
    }

    async fn add(&self, name: &str, seconds: u32, policy: Value) -> Value {
        let sync = json!({ "type": "FixedInterval", "fixedInterval": { "seconds": seconds } });
        let autoscaler = json!({
            "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": { "name": name },
            "spec": { "fleetName": "arena", "policy": policy, "sync": sync },
        });
        self.games
            .api
            .create(&format!("{}?fieldValidation=Strict", self.autoscaler_path("")), &autoscaler)
            .await
    }

    async fn change(&self, policy: Value) {
        self.games.api.patch(&self.autoscaler_path("a"), &json!({ "spec": { "policy": policy } })).await;
    }

    async fn status_when(&self, accept: impl Fn(&Value) -> bool) -> Value {
        let read = async || self.games.api.get(&self.autoscaler_path("a")).await["status"].take();
        eventually("the autoscaler's status", read, accept).await
    }

    async fn complains(&self, text: &str) {
        let status = self.status_when(|it| it["message"].as_str().is_some_and(|it| it.contains(text))).await;
        assert_eq!(status["ableToScale"], false);
    }

    async fn replicas(&self) -> Value {
        self.games.api.get(&self.path("agones.dev", "fleets", "arena")).await["spec"]["replicas"].take()
    }

    async fn ready(&self, count: usize) -> Vec<String> {
        eventually("Ready servers", async || self.games.in_state("Ready").await, |it| it.len() == count).await
    }
}

/// Takes a status and a body.
type Answerer = oneshot::Sender<(u16, String)>;

/// An HTTPS server whose test answers each call.
struct Webhook {
    url: String,
    calls: mpsc::Receiver<(Request<Value>, Answerer)>,
    _task: AbortOnDropHandle<()>,
}

impl Webhook {
    async fn start() -> Self {
        let identity = Authority::usual().server();
        let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        let tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
        let tls = TlsAcceptor::from(Arc::new(tls));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://me:p%40ss@{}/scale", listener.local_addr().unwrap());
        let (sender, calls) = mpsc::channel(64);
        let service = service_fn(move |request: Request<Incoming>| {
            let (sender, (head, body), (reply, answer)) =
                (sender.clone(), request.into_parts(), oneshot::channel());
            async move {
                let body =
                    serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap_or_default();
                sender.send((Request::from_parts(head, body), reply)).await.ok();
                let (status, body) = answer.await.unwrap_or((503, String::new()));
                Ok::<_, Infallible>(Response::builder().status(status).body(body).unwrap())
            }
        });
        let task = tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                if let Ok(stream) = tls.accept(socket).await {
                    tokio::spawn(
                        http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone()),
                    );
                }
            }
        });
        Self { url, calls, _task: AbortOnDropHandle::new(task) }
    }

    fn policy(&self, trusted: &Authority) -> Value {
        json!({ "type": "Webhook", "webhook": { "url": self.url, "caBundle": STANDARD.encode(trusted.certificate()) } })
    }

    async fn call(&mut self) -> (Request<Value>, oneshot::Sender<(u16, String)>) {
        tokio::time::timeout(PATIENCE, self.calls.recv()).await.unwrap().unwrap()
    }

    async fn answer(&mut self, status: u16, body: String) -> Request<Value> {
        let (request, reply) = self.call().await;
        reply.send((status, body)).unwrap();
        request
    }
}

fn scale(scale: bool, replicas: i32) -> String {
    json!({ "response": { "scale": scale, "replicas": replicas } }).to_string()
}

fn buffer(size: u32, max: u32) -> Value {
    json!({ "type": "Buffer", "buffer": { "bufferSize": size, "maxReplicas": max } })
}

#[tokio::test]
async fn a_buffer_waits_for_its_fleet_and_follows_allocations_up_to_its_maximum() {
    let site = Site::new().await;
    site.add("a", 1, buffer(2, 3)).await;
    site.complains("no Fleet named arena").await;
    site.add_fleet().await;
    for name in site.ready(2).await {
        site.games.set_state(&name, "Allocated").await;
    }
    let mut status = site.status_when(|it| it["scalingLimited"] == true && it["currentReplicas"] == 3).await;
    assert!(status["lastScaleTime"].take().is_string());
    let want = json!({
        "ableToScale": true, "currentReplicas": 3, "desiredReplicas": 3, "lastAppliedPolicy": "Buffer",
        "scalingLimited": true, "lastScaleTime": null,
    });
    assert_eq!(status, want);
    for reason in ["FailedGetFleet", "AutoScalingFleet", "ScalingLimited"] {
        eventually(
            reason,
            async || site.games.events().await,
            |all| all.iter().any(|it| it["reason"] == reason),
        )
        .await;
    }
}

#[tokio::test]
async fn each_change_of_policy_applies_at_once() {
    let site = Site::new().await;
    site.add_fleet().await;
    let room = |key, size| json!({ "key": key, "bufferSize": size, "maxCapacity": 100 });
    site.add("a", NEVER, json!({ "type": "Counter", "counter": room("seats", 25) })).await;
    site.ready(3).await;
    site.change(json!({ "type": "List", "list": room("mods", 5) })).await;
    site.ready(2).await;

    let mut host = Webhook::start().await;
    let wasm =
        json!({ "from": { "url": host.policy(Authority::usual())["webhook"] }, "config": { "a": "b" } });
    site.change(json!({ "type": "Wasm", "wasm": wasm })).await;
    let empty_module = "\0asm\x01\0\0\0";
    assert_eq!(host.answer(200, empty_module.into()).await.method(), "GET");
    site.complains("the module has no function").await;
    let stored = site.games.api.get(&site.autoscaler_path("a")).await;
    assert_eq!(stored["spec"]["policy"]["wasm"]["config"], wasm["config"]);

    // The nulls and empty strings are a Go client's.
    let period = json!({ "timezone": "", "startCron": "", "duration": "" });
    let between = json!({ "start": null, "end": "2001-01-01T00:00:00Z" });
    let past = json!({ "between": between, "activePeriod": period, "policy": buffer(9, 9) });
    site.change(json!({ "type": "Schedule", "schedule": past })).await;
    let status = site.status_when(|it| it["ableToScale"] == true).await;
    assert_eq!((&status["lastAppliedPolicy"], site.replicas().await), (&json!(""), json!(2)));

    let period = json!({ "timezone": "Asia/Tokyo", "startCron": "@hourly", "duration": "2h" });
    let chain = json!([
        { "id": "past", "type": "Schedule", "schedule": past },
        { "id": "broken", "type": "Counter", "counter": room("absent", 1) },
        { "id": "now", "type": "Schedule", "schedule": { "activePeriod": period, "policy": buffer(1, 9) } },
    ]);
    site.change(json!({ "type": "Chain", "chain": chain })).await;
    site.status_when(|it| it["lastAppliedPolicy"] == "Chain:now:Schedule").await;
    assert_eq!(site.replicas().await, 1);
}

#[tokio::test]
async fn a_webhook_over_tls_decides_and_a_bad_reply_changes_nothing() {
    let site = Site::new().await;
    let mut webhook = Webhook::start().await;
    site.add_fleet().await;
    site.add("a", 1, webhook.policy(&Authority::new("other"))).await;
    site.complains("certificate").await;
    site.change(webhook.policy(Authority::usual())).await;

    let call = webhook.answer(200, scale(true, 2)).await;
    assert_eq!((call.method().as_str(), call.uri().path()), ("POST", "/scale"));
    assert_eq!(call.headers()["authorization"], format!("Basic {}", STANDARD.encode("me:p@ss")));
    let request = &call.body()["request"];
    assert_eq!([&request["name"], &request["namespace"]], ["arena", &site.games.name]);
    assert_eq!([&request["labels"], &request["status"]["replicas"]], [&json!({ "mode": "duel" }), &json!(0)]);
    // A write that loses a race brings another call.
    loop {
        let (_, reply) = webhook.call().await;
        let is_scaled = site.replicas().await == 2;
        reply.send((200, if is_scaled { scale(false, 7) } else { scale(true, 2) })).unwrap();
        if is_scaled {
            break;
        }
    }
    let bad = [
        (500, scale(true, 7), "500"),
        (200, json!({ "response": { "scale": true, "replica": 7 } }).to_string(), "replicas"),
        (200, json!({ "response": { "uid": "other", "scale": true, "replicas": 7 } }).to_string(), "uid"),
        (200, " ".repeat(2 << 20), "1 MiB"),
    ];
    for (status, body, complaint) in bad {
        webhook.answer(status, body).await;
        site.complains(complaint).await;
    }
    assert_eq!(site.replicas().await, 2);
}

#[tokio::test]
async fn silent_webhooks_hold_up_no_other_work() {
    let site = Site::new().await;
    let mut webhook = Webhook::start().await;
    site.add_fleet().await;
    let mut unanswered = Vec::new();
    for index in 0..40 {
        site.add(&format!("slow-{index}"), NEVER, webhook.policy(Authority::usual())).await;
        unanswered.push(webhook.call().await.1);
    }
    site.add("a", NEVER, buffer(1, 1)).await;
    site.ready(1).await;
    assert!(unanswered.iter().all(|reply| !reply.is_closed()), "the work waited for a call to time out");
}
