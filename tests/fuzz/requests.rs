//! What callers and games send: protobuf JSON, gRPC frames and headers.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use futures::future::BoxFuture;
use http::{HeaderName, HeaderValue, Request};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::manifest;
use muster_model::resources::GameServer;
use muster_proto::allocation::{
    Call, HeaderMapping, Reply, RoutingOptions, Service, WaitTimes, request_from_json, request_from_resource,
    router, wait_in,
};
use muster_sdk::Session;
use tonic::codegen::Service as _;

use crate::{Outcome, fuzz, outcome};

const REQUEST: &str = r#"{"namespace": "games", "scheduling": "Distributed",
"multiClusterSetting": {"enabled": true, "policySelector": {"matchLabels": {"region": "eu"}}},
"gameServerSelectors": [{"gameServerState": "ALLOCATED", "matchLabels": {"a": "b"},
"matchExpressions": [{"key": "c", "operator": "NotIn", "values": ["d"]}], "players": {"minAvailable": 1, "maxAvailable": "2"},
"counters": {"e": {"minCount": 1, "maxAvailable": 5}}, "lists": {"f": {"containsValue": "\u00e9", "minAvailable": 2}}}],
"priorities": [{"type": "List", "key": "f", "order": "Descending"}], "metadata": {"labels": {"g": "h"}, "annotations": {"i": "j"}},
"counters": {"e": {"action": "Increment", "amount": 2, "capacity": 9}}, "lists": {"f": {"addValues": ["k"], "capacity": "4"}}}"#;
const RESOURCE: &str = r#"{"apiVersion": "allocation.agones.dev/v1", "kind": "GameServerAllocation", "metadata": {"namespace": "games"},
"spec": {"selectors": [{"gameServerState": "Ready", "matchLabels": {"a": "b"}, "counters": {"e": {"minCount": 1}}}],
"scheduling": "Packed", "counters": {"e": {"action": "Decrement", "amount": 2}}, "metadata": {"labels": {"g": "h"}}}}"#;
const NO_SERVER: &str = "the call was read";

/// Reads a call's headers as a gateway does, and has no server.
struct Empty;

impl Service for Empty {
    fn allocate(&self, call: Call) -> BoxFuture<'_, Reply> {
        let read = || {
            let options = RoutingOptions::read(&call.headers, &HeaderMapping::default())?;
            let wait = wait_in(&call.headers)?.unwrap_or_default();
            WaitTimes::new(wait, call.timeout);
            options.after(wait).after(Duration::MAX).max_latency();
            call.keyed("caller");
            Err(Failure::new(FailureKind::Full, NO_SERVER))
        };
        Box::pin(std::future::ready(Reply { outcome: read(), headers: Default::default() }))
    }

    fn count_refusal(&self, _: FailureKind) {}
}

/// Gives a function that sends a request, and tells whether it was read.
fn client(app: impl FnOnce() -> Router) -> impl FnMut(http::request::Builder, &[u8]) -> Outcome {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    let mut app = runtime.block_on(async { app() });
    move |head, body| {
        let request = head.body(Body::from(body.to_vec())).map_err(|error| error.to_string())?;
        runtime.block_on(async {
            let (head, body) = app.call(request).await.unwrap().into_parts();
            assert!(!head.status.is_server_error() || head.status == 501, "{head:?}");
            let mut words = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
            words = serde_json::from_str::<serde_json::Value>(&words)
                .map_or(words, |it| it["message"].as_str().unwrap_or_default().into());
            let status = tonic::Status::from_header_map(&head.headers);
            words.extend(status.as_ref().map(tonic::Status::message));
            let is_read = words == NO_SERVER || head.status == 200 && status.is_none();
            if is_read { Ok(()) } else { Err(words) }
        })
    }
}

fn allocator() -> Router {
    router(Arc::new(Empty), tokio::sync::watch::channel(true).1)
}

#[test]
fn protobuf_json() {
    fuzz(
        &[REQUEST, r#"{"namespace":"a","required_game_server_selector":{"match_labels":{"b":"c"}}}"#],
        |body| {
            let read = request_from_json(body);
            let is_json = || {
                serde_json::from_slice::<serde::de::IgnoredAny>(muster_net::text_files::without_bom(body))
                    .is_ok()
            };
            assert!(read.is_err() || is_json(), "it is not JSON");
            outcome(read)
        },
    );
}

#[test]
fn allocation_resources() {
    fuzz(&[RESOURCE], |body| outcome(request_from_resource(body)));
}

#[test]
fn grpc_frames() {
    let mut send = client(allocator);
    let messages: [&[u8]; 2] =
        [b"\x0a\x05games", b"\x0a\x01a\x12\x02\x08\x01\x28\x01\x42\x0a\x0a\x06\x0a\x01b\x12\x01c\x10\x01"];
    let framed = |message: &[u8]| [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat();
    let mut call = |frames: &[u8]| {
        send(
            Request::post("/allocation.AllocationService/Allocate")
                .header("content-type", "application/grpc"),
            frames,
        )
    };
    fuzz(&messages.map(framed), &mut call);
    fuzz(&messages, |message| call(&framed(message)));
}

#[test]
fn headers() {
    let mut send = client(allocator);
    let seeds = [
        "grpc-timeout:500m\nidempotency-key:match-1\nmuster-wait:20s",
        "muster-require:region in (eu-west,eu-north),!tier,a!=b\nmuster-prefer:region=eu-west,us-east",
        "muster-latency:eu=20,us=95.5; eu=35,us=80\nmuster-max-latency:50ms for 10s, 80ms for 5s, 150ms\nmuster-wait:1m",
        "traceparent:00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\ntracestate:a=1,b@c=2",
        "muster-attempt-bin:ChAwMTIzNDU2Nzg5YWJjZGVmMKwC",
    ];
    fuzz(&seeds, |lines| {
        let mut head = Request::post("/gameserverallocation");
        for line in lines.split(|it| *it == b'\n') {
            let mut parts = line.splitn(2, |it| *it == b':');
            let name = HeaderName::from_bytes(parts.next().unwrap());
            if let (Ok(name), Ok(value)) = (name, HeaderValue::from_bytes(parts.next().unwrap_or_default())) {
                head = head.header(name, value);
            }
        }
        send(head, br#"{"namespace": "games"}"#)
    });
}

#[test]
fn sdk_calls() {
    let text = include_str!("../../src/sidecar/gameserver.yaml").replace("spec:", "spec:\n  template: {}");
    let stored: GameServer = manifest::parse(&text).unwrap()[0].decode().unwrap();
    let server = || stored.clone();
    let session = OnceCell::new();
    let mut send =
        client(|| muster_proto::sdk::rest_router(session.get_or_init(|| Session::local(server())).clone()));
    let seeds = [
        r#"POST /reserve {"seconds": "10"}"#,
        r#"POST /health {} {}"#,
        r#"PUT /metadata/label {"key": "a", "value": "b"}"#,
        r#"PATCH /v1beta1/counters/rooms {"count": 2, "capacity": "9", "countDiff": 1}"#,
        r#"PATCH /v1beta1/lists/players?update_mask=capacity,values {"capacity": 5, "values": ["a"]}"#,
        r#"POST /v1beta1/lists/players:addValue {"value": "b"}"#,
        r#"PUT /alpha/player/capacity {"count": "4"}"#,
    ];
    fuzz(&seeds, |line| {
        session.get().unwrap().replace(server());
        let mut parts = line.splitn(3, |it| *it == b' ');
        let [method, path, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
        send(Request::builder().method(method).uri(path), body)
    });
}
