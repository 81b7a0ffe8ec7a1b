use axum::body::Body;
use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use muster_model::allocation::{Failure, FailureKind};
use muster_model::labels::Operator;
use serde_json::{Value, json};
use tower::ServiceExt;

use super::json::allocation;
use super::router::{Fixed, serve};
use crate::allocation::{incoming, outgoing, request_from_json, request_from_resource, resource_router};
use crate::limits::{MAX_BYTES, MAX_VALUES};

const PATH: &str = "/apis/allocation.agones.dev/v1/namespaces/games/gameserverallocations";

fn allocating() -> std::sync::Arc<Fixed> {
    serve(Some(Ok(allocation()))).1
}

fn post(media_type: &str, body: &str) -> Request<Body> {
    Request::post(PATH).header("content-type", media_type).body(body.to_owned().into()).unwrap()
}

fn with_spec(spec: &str) -> Request<Body> {
    post("application/json", &format!(r#"{{"spec":{spec}}}"#))
}

async fn send(service: &std::sync::Arc<Fixed>, request: Request<Body>) -> (u16, HeaderMap, Value) {
    let (parts, body) = resource_router(service.clone()).oneshot(request).await.unwrap().into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let object = match parts.headers["content-type"].to_str().unwrap() {
        "application/yaml" => serde_saphyr::from_slice(&body).unwrap(),
        _ => serde_json::from_slice(&body).unwrap(),
    };
    (parts.status.as_u16(), parts.headers, object)
}

#[test]
fn a_resource_says_what_the_rest_form_says() {
    let cases = [
        ("{}", "{}"),
        (
            r#"{"metadata":{"creationTimestamp":null},"status":{"state":"","gameServerName":"","source":""},
                "spec":{"multiClusterSetting":{"policySelector":{}},"required":{"gameServerState":""},
                "scheduling":"","metadata":{"labels":null},"preferred":null,
                "selectors":[{"lists":{"l":{"containsValue":"","minAvailable":0,"maxAvailable":0}}}],
                "priorities":[{"type":"List","key":"l","order":""}]}}"#,
            r#"{"gameServerSelectors":[{"lists":{"l":{}}}],"priorities":[{"type":"List","key":"l"}]}"#,
        ),
        (
            r#"{"metadata":{"namespace":"a","labels":{"not":"a-patch"}},"spec":{"scheduling":"Distributed",
                "preferred":[{"gameServerState":"Allocated"}],"required":{"matchLabels":{"a":"b"}},
                "metadata":{"labels":{"c":"d"}},"counters":{"n":{"action":"Increment","amount":2}}}}"#,
            r#"{"namespace":"a","scheduling":"Distributed","metadata":{"labels":{"c":"d"}},
                "gameServerSelectors":[{"gameServerState":"ALLOCATED"},{"matchLabels":{"a":"b"}}],
                "counters":{"n":{"action":"Increment","amount":2}}}"#,
        ),
    ];
    for (resource, rest) in cases {
        let want = request_from_json(rest.as_bytes()).unwrap();
        assert_eq!(request_from_resource(resource.as_bytes()), Ok(want), "{resource}");
    }
}

#[test]
fn policy_expressions_survive_the_request_message() {
    let resource = r#"{"spec":{"multiClusterSetting":{"enabled":true,"policySelector":{"matchLabels":{"a":"b"},
        "matchExpressions":[{"key":"region","operator":"NotIn","values":["eu"]}]}}}}"#;
    let request = request_from_resource(resource.as_bytes()).unwrap().0;
    let policies = request.multi_cluster.as_ref().unwrap();
    assert_eq!((policies.match_labels.len(), policies.match_expressions[0].operator), (1, Operator::NotIn));
    assert_eq!(incoming::request(outgoing::request(&request)), Ok(request));
}

#[tokio::test]
async fn yaml_is_allocated_in_the_namespace_of_the_path_and_unknown_fields_are_named() {
    let service = allocating();
    let yaml = "\u{feff}---\r\nmetadata: {namespace: other}\r\nspec:\r\n  future: {}\r\n---\r\n";
    let mut request = post("application/yaml; charset=utf-8", yaml);
    request.headers_mut().insert("accept", "application/yaml".parse().unwrap());
    let (code, headers, object) = send(&service, request).await;

    assert_eq!((code, &object["metadata"]["name"]), (201, &json!("duel-1")));
    assert_eq!(headers["content-type"], "application/yaml");
    assert_eq!(object["status"]["state"], "Allocated");
    assert_eq!(object["status"]["counters"]["seats"], json!({ "count": 0, "capacity": i64::MAX }));
    assert_eq!(headers["warning"], r#"299 - "skipped spec.future: there is no such field""#);
    assert_eq!(service.calls.lock().unwrap()[0].request.namespace, "games");
}

#[tokio::test]
async fn failures_are_states_or_statuses() {
    let cases = [
        (FailureKind::Full, 201, "/status/state", "UnAllocated"),
        (FailureKind::Contention, 201, "/status/state", "Contention"),
        (FailureKind::Invalid, 422, "/details/causes/0/field", "spec.multiClusterSetting.enabled"),
        (FailureKind::NoPolicy, 500, "/reason", "InternalError"),
    ];
    for (kind, want, pointer, value) in cases {
        let service = serve(Some(Err(Failure::new(kind, "multiClusterSetting.enabled: no")))).1;
        let (code, _, object) = send(&service, with_spec("{}")).await;
        assert_eq!((code, object.pointer(pointer)), (want, Some(&json!(value))), "{kind:?}");
    }
}

#[tokio::test]
async fn refusals_name_the_field_as_the_resource_spells_it() {
    let too_many = format!(r#"{{"selectors":[{}{{}}]}}"#, "{},".repeat(1000));
    let cases = [
        (r#"{"selectors":[{},{"matchLabels":{"a":"b c"}}]}"#, r#"spec.selectors[1].matchLabels["a"]"#),
        (r#"{"required":{"gameServerState":"READY"}}"#, "spec.required.gameServerState"),
        (r#"{"required":{"lists":{"l":{"minAvailable":-1}}}}"#, r#"spec.required.lists["l"].minAvailable"#),
        (
            r#"{"preferred":[{"matchExpressions":[{"key":"a"}]}]}"#,
            "spec.preferred[0].matchExpressions[0].operator",
        ),
        (r#"{"scheduling":"packed"}"#, "spec.scheduling"),
        (r#"{"scheduling":1}"#, "spec.scheduling"),
        (r#"{"priorities":[{"key":"a","type":""}]}"#, "spec.priorities[0].type"),
        (r#"{"counters":{"n":{"capacity":"3"}}}"#, r#"spec.counters["n"].capacity"#),
        (r#"{"metadata":{"labels":{"muster.dev/a":""}}}"#, r#"spec.metadata.labels["muster.dev/a"]"#),
        (
            r#"{"multiClusterSetting":{"enabled":true,"policySelector":{"matchExpressions":[{"key":"a","operator":"In"}]}}}"#,
            "spec.multiClusterSetting.policySelector.matchExpressions[0].values",
        ),
        (r#"{},"kind":"Fleet""#, "kind"),
        (r#"{"gameServerSelectors":[{}]}"#, "spec.gameServerSelectors"),
        (r#"{"requiredGameServerSelector":{}}"#, "spec.requiredGameServerSelector"),
        (r#"{"metaPatch":{}}"#, "spec.metaPatch"),
        (r#"null,"selectors":[{}]"#, "selectors"),
        (&too_many, "spec.selectors"),
    ];
    let service = allocating();
    for (spec, field) in cases {
        let (code, _, status) = send(&service, with_spec(spec)).await;
        assert_eq!((code, &status["details"]["causes"][0]["field"]), (422, &json!(field)), "{status}");
    }
    assert!(service.calls.lock().unwrap().is_empty());
}

#[tokio::test]
async fn nothing_is_allocated_for_a_dry_run_another_verb_or_an_unreadable_body() {
    let bare = |method, suffix| {
        Request::builder().method(method).uri(format!("{PATH}{suffix}")).body("{}".into()).unwrap()
    };
    let crowded = format!(r#"{{"status":{{"a":[{}0]}}}}"#, "0,".repeat(MAX_VALUES));
    let cases = [
        (bare("POST", "?fieldManager=kubectl&dryRun=All"), 201),
        (
            Request::post(format!("{PATH}?fieldValidation=Strict")).body(r#"{"future":1}"#.into()).unwrap(),
            400,
        ),
        (Request::post(PATH).header("muster-perfer", "a=b").body("{}".into()).unwrap(), 422),
        (
            Request::post(format!("{PATH}?dryRun=All"))
                .header("muster-perfer", "a=b")
                .body("{}".into())
                .unwrap(),
            422,
        ),
        (bare("GET", ""), 405),
        (bare("GET", "/one"), 404),
        (bare("DELETE", "/one"), 405),
        (post("application/vnd.kubernetes.protobuf", "{}"), 415),
        (post("application/json", ""), 400),
        (post("application/json", "{} {}"), 400),
        (post("application/json", &" ".repeat(MAX_BYTES + 1)), 400),
        (post("application/json", &crowded), 400),
        (post("application/yaml", &crowded), 400),
        (post("application/yaml", "spec: {}\n---\nspec: {}"), 400),
    ];
    let service = allocating();
    for (request, want) in cases {
        let (code, _, object) = send(&service, request).await;
        let kind = if want == 201 { "GameServerAllocation" } else { "Status" };
        assert_eq!((code, &object["kind"]), (want, &json!(kind)), "{object}");
    }
    assert!(service.calls.lock().unwrap().is_empty());
}

#[tokio::test]
async fn users_behind_one_api_server_share_no_keys_and_make_no_attempts() {
    let service = allocating();
    for user in ["ann", "ann", "bob"] {
        let request = Request::post(PATH).header("x-remote-user", user).header("idempotency-key", "k");
        let request = request.header("muster-attempt-bin", "AAAA").body("{}".into()).unwrap();
        assert_eq!(send(&service, request).await.0, 201);
    }
    let keys: Vec<_> =
        service.calls.lock().unwrap().iter().map(|call| call.keyed("proxy").unwrap()).collect();
    assert!(keys[0] == keys[1] && keys[1] != keys[2]);
}
