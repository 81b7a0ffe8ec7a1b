use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use futures::stream::{self, StreamExt};
use http::Request;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::Fake;
use crate::sdk::rest::MAX_BYTES;
use crate::sdk::rest_router;

async fn send(fake: &Arc<Fake>, method: &str, path: &str, body: Body) -> (u16, String) {
    let request = Request::builder().method(method).uri(path).body(body).unwrap();
    let (head, body) = rest_router(fake.clone()).oneshot(request).await.unwrap().into_parts();
    (head.status.as_u16(), String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap())
}

/// `line` is the method, the path and any body.
async fn call(fake: &Arc<Fake>, line: &str) -> (u16, String) {
    let (method, rest) = line.split_once(' ').unwrap();
    let (path, body) = rest.split_once(' ').unwrap_or((rest, ""));
    send(fake, method, path, body.to_owned().into()).await
}

#[tokio::test]
async fn requests_reach_the_backend() {
    let cases = [
        ("POST /ready", "state Ready"),
        ("POST /allocate? {}\n", "state Allocate"),
        ("POST /reserve", "state Reserve(None)"),
        (r#"POST /reserve {"Seconds":5}"#, "state Reserve(Some(5s))"),
        (r#"POST /alpha/player/connect {"player_id":"p"}"#, "connect p ()"),
        (r#"PATCH /v1beta1/counters/c {"count_diff":2,"CAPACITY":4}"#, "counter c (Some(4), None, 2)"),
        (r#"PATCH /v1beta1/lists/l {"Values":["a"]}"#, r#"list l (None, Some(["a"]))"#),
        (r#"PATCH /v1alpha1/gameserver/resize {"Limits":{"CPU":2}}"#, r#"resize  {"limits":{"cpu":"2"}}"#),
        (r#"POST /health {"any":1}"#, "ping ()"),
        ("POST /shutdown {}", "state Shutdown"),
        (r#"POST /reserve {"seconds":"5"}"#, "state Reserve(Some(5s))"),
        (r#"POST /reserve {"seconds":-1}"#, "state Reserve(None)"),
        ("POST /health {}\n{} ", "ping (); ping ()"),
        (r#"PUT /metadata/label {"key":"k","value":null}"#, r#"label k """#),
        (r#"PUT /metadata/annotation {"key":"k","value":"v"}"#, r#"annotation k "v""#),
        ("GET /v1beta1/counters/a%2Fb%20c {}", "counter a/b c ()"),
        (
            r#"PATCH /v1beta1/counters/c {"name":"x","countDiff":-1,"count":null}"#,
            "counter c (None, None, -1)",
        ),
        (r#"PATCH /v1beta1/counters/c {"count":"0","capacity":4.0}"#, "counter c (Some(4), Some(0), 0)"),
        (r#"PATCH /v1beta1/lists/l {"name":"x","capacity":3}"#, "list l (Some(3), None)"),
        (r#"PATCH /v1beta1/lists/l {"values":[]}"#, "list l (None, Some([]))"),
        (r#"PATCH /v1beta1/lists/l?update_mask=values {"capacity":3}"#, "list l (None, Some([]))"),
        ("PATCH /v1beta1/lists/l?updateMask=values%2Ccapacity", "list l (Some(0), Some([]))"),
        (r#"POST /v1beta1/lists/a:b:addValue {"value":"v"}"#, r#"add a:b "v""#),
        (r#"POST /v1beta1/lists/l%3AremoveValue {"value":"v"}"#, r#"remove l "v""#),
        (r#"POST /alpha/player/connect {"playerID":"p"}"#, "connect p ()"),
        (r#"PUT /alpha/player/capacity {"count":9007199254740993}"#, "capacity 9007199254740993"),
        (
            r#"PATCH /v1alpha1/gameserver/resize {"container":"g","limits":{"cpu":1.5,"memory":""}}"#,
            r#"resize g {"limits":{"cpu":"1.5"}}"#,
        ),
    ];
    let fake = Arc::default();
    for (line, asked) in cases {
        let (status, reply) = call(&fake, line).await;
        assert_eq!((status, fake.asked().as_str()), (200, asked), "{line}: {reply}");
    }
}

#[tokio::test]
async fn replies_hold_every_field() {
    let cases = [
        ("POST /ready", "{}"),
        ("GET /v1beta1/counters/c", r#"{"name":"c","count":"0","capacity":"9"}"#),
        ("GET /v1beta1/lists/l", r#"{"name":"l","capacity":"2","values":[]}"#),
        ("POST /alpha/player/disconnect", r#"{"bool":false}"#),
        ("GET /alpha/player/connected/a%20b", r#"{"bool":true}"#),
        ("GET /alpha/player/connected", r#"{"list":["a b"]}"#),
        ("GET /alpha/player/count", r#"{"count":"1"}"#),
        ("GET /alpha/player/capacity", r#"{"count":"8"}"#),
    ];
    for (line, reply) in cases {
        assert_eq!(call(&Arc::default(), line).await, (200, reply.to_owned()), "{line}");
    }
}

#[tokio::test]
async fn the_largest_annotation_fits_however_it_is_escaped() {
    let line = format!(r#"PUT /metadata/annotation {{"key":"k","value":"{}"}}"#, r"\u003c".repeat(256 << 10));
    assert_eq!(call(&Arc::default(), &line).await.0, 200);
}

#[tokio::test]
async fn errors_say_why() {
    let oversized = format!("POST /ready {}", " ".repeat(MAX_BYTES + 1));
    let crowded = format!(r#"PATCH /v1beta1/lists/l {{"values":[{}""]}}"#, r#""","#.repeat(100_000));
    let endless_ping = format!(r#"POST /health {{"a":"{}"#, "a".repeat(5000));
    let cases = [
        ("GET /nothing", 404, 5, "no such path"),
        ("GET /v1beta1/lists/", 404, 5, "no such path"),
        ("GET /ready", 501, 12, "only POST"),
        ("POST /v1beta1/lists/l", 501, 12, "only GET and PATCH"),
        ("POST /ready {", 400, 3, "is not JSON"),
        (&crowded, 400, 3, "more than 100000 values"),
        ("POST /reserve [5]", 400, 3, "must be an object"),
        (r#"POST /reserve {"seconds":1.5}"#, 400, 3, "seconds: "),
        (r#"POST /reserve {"second":5}"#, 400, 3, r#"no field "second"; it takes seconds"#),
        (r#"POST /reserve {"seconds":5,"Seconds":0}"#, 400, 3, "seconds: is given twice"),
        (r#"POST /reserve {}{"seconds":5}"#, 400, 3, "more text"),
        ("POST /reserve?seconds=5", 400, 3, r#"no parameter "seconds""#),
        (r#"POST /shutdown {"delay":30}"#, 400, 3, "it takes none"),
        (r#"PUT /metadata/label {"key":"k","val":"v"}"#, 400, 3, r#"no field "val""#),
        (r#"PUT /alpha/player/capacity {"capacity":9}"#, 400, 3, "it takes count"),
        (r#"POST /v1beta1/lists/l:addValue {"values":["v"]}"#, 400, 3, r#"no field "values""#),
        (r#"PATCH /v1beta1/counters/c {"capacity":9,"diff":1}"#, 400, 3, r#"no field "diff""#),
        (r#"PATCH /v1beta1/lists/l?update_mask=values {"value":["v"]}"#, 400, 3, r#"no field "value""#),
        (r#"PATCH /v1beta1/lists/l?mask=capacity {"values":[]}"#, 400, 3, r#"no parameter "mask""#),
        (r#"PATCH /v1alpha1/gameserver/resize {"limits":{"mem":"1Gi"}}"#, 400, 3, "limits: has no field"),
        ("POST /v1beta1/lists/late:addValue", 409, 10, "aborted"),
        ("POST /v1beta1/lists/ended:addValue", 400, 9, "failed precondition"),
        ("POST /v1beta1/lists/away:addValue", 503, 14, "unavailable"),
        ("POST /v1beta1/lists/silent:addValue", 504, 4, "outcome unknown"),
        ("POST /health", 400, 3, "each ping"),
        ("POST /health {}{", 400, 3, "each ping"),
        ("POST /health 1 ", 400, 3, "expected an object"),
        (&endless_ping, 400, 3, "above the limit"),
        (&oversized, 400, 3, "above the limit"),
        (r#"PATCH /v1beta1/lists/l {"size":1}"#, 400, 3, r#"no field "size""#),
        ("GET /v1beta1/counters/missing", 404, 5, "not found"),
        ("POST /v1beta1/lists/twice:addValue", 409, 6, "already exists"),
        ("POST /v1beta1/lists/full:addValue", 400, 11, "out of range"),
        (r#"PATCH /v1alpha1/gameserver/resize {"requests":{"memory":"1GB"}}"#, 400, 3, "requests.memory: "),
        (r#"PATCH /v1alpha1/gameserver/resize {"limits":{"cpu":true}}"#, 400, 3, "limits.cpu: "),
    ];
    for (line, status, code, reason) in cases {
        let (got, reply) = call(&Arc::default(), line).await;
        let error: Value = serde_json::from_str(&reply).unwrap();
        assert_eq!(
            (got, &error["code"], &error["details"]),
            (status, &json!(code), &json!([])),
            "{line:.80}"
        );
        assert!(error["message"].as_str().unwrap().contains(reason), "{line:.80}: {reply}");
    }
}

#[tokio::test]
async fn the_game_server_comes_whole_and_a_line_for_each_update() {
    let (_, server) = call(&Arc::default(), "GET /gameserver {}").await;
    let want = json!({
        "object_meta": {
            "name": "one", "namespace": "", "uid": "", "resource_version": "", "generation": "0",
            "creation_timestamp": "60", "deletion_timestamp": "0", "annotations": {"map": "dust"}, "labels": {},
        },
        "spec": {"health": {
            "disabled": false, "period_seconds": i32::MAX, "failure_threshold": 0, "initial_delay_seconds": 0,
        }},
        "status": {
            "state": "RequestReady", "address": "", "ports": [{"name": "game", "port": 7000}], "players": null,
            "counters": {"rooms": {"count": "0", "capacity": "3"}}, "lists": {},
            "addresses": [{"type": "PodIP", "address": "10.0.0.1"}],
            "resize": {"game": {"requests": {"cpu": "", "memory": ""}, "limits": {"cpu": "2", "memory": ""}}},
            "allocated_resources": {}, "resize_status": {"game": {"state": "Deferred", "message": ""}},
        },
    });
    assert_eq!(serde_json::from_str::<Value>(&server).unwrap(), want);
    let lines = format!("{{\"result\":{server}}}\n").repeat(2);
    assert_eq!(call(&Arc::default(), "GET /watch/gameserver {}").await, (200, lines));
}

#[tokio::test]
async fn pings_count_as_they_arrive() {
    let fake: Arc<Fake> = Arc::default();
    // Each chunk, and what was counted before it was read.
    let chunks =
        stream::iter([("{", ""), ("} {}{", ""), ("}", "ping (); ping ()"), ("\n", "ping ()")]).map({
            let fake = fake.clone();
            move |(chunk, counted)| {
                assert_eq!(fake.asked(), counted);
                Ok::<_, Infallible>(chunk)
            }
        });
    assert_eq!(send(&fake, "POST", "/health", Body::from_stream(chunks)).await, (200, "{}".to_owned()));
}
