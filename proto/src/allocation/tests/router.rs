use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::request::AllocationRequest;
use prost::Message;
use serde_json::Value;
use tokio::sync::watch;
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceExt;

use super::json::allocation;
use crate::allocation::{Call, Reply, Service, allocate, check_health, health::SERVICE_NAME, router};
use crate::generated::allocation as pb;
use crate::limits::MAX_BYTES;

pub(super) const REST: &str = "/gameserverallocation";
pub(super) const GRPC: &str = "/allocation.AllocationService/Allocate";
const SECOND: Duration = Duration::from_secs(1);

/// Gives every call one outcome, or with none never answers.
pub(super) struct Fixed {
    outcome: Option<Result<Allocation, Failure>>,
    pub(super) calls: Mutex<Vec<Call>>,
    invalid: AtomicUsize,
    pub(super) overloaded: AtomicUsize,
    /// Each unfinished call holds a clone.
    in_flight: Arc<()>,
}

impl Service for Fixed {
    fn allocate(&self, call: Call) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let _held = self.in_flight.clone();
            self.calls.lock().unwrap().push(call);
            let Some(outcome) = self.outcome.clone() else { return std::future::pending().await };
            Reply { outcome, headers: header("muster-cluster", "eu") }
        })
    }

    fn count_refusal(&self, kind: FailureKind) {
        if kind == FailureKind::Invalid { &self.invalid } else { &self.overloaded }
            .fetch_add(1, Ordering::Relaxed);
    }
}

pub(super) fn serve(
    outcome: Option<Result<Allocation, Failure>>,
) -> (Router, Arc<Fixed>, watch::Sender<bool>) {
    let service = Arc::new(Fixed {
        outcome,
        calls: Mutex::default(),
        invalid: 0.into(),
        overloaded: 0.into(),
        in_flight: Arc::new(()),
    });
    let (serving, receiver) = watch::channel(false);
    (router(service.clone(), receiver), service, serving)
}

fn header(name: &'static str, value: &str) -> HeaderMap {
    HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())])
}

pub(super) fn post(path: &str, body: impl Into<Body>) -> Request<Body> {
    Request::post(path).body(body.into()).unwrap()
}

pub(super) async fn rest(router: &Router, request: Request<Body>) -> (u16, HeaderMap, Value) {
    let (parts, body) = router.clone().oneshot(request).await.unwrap().into_parts();
    assert_eq!(parts.headers.get_all("content-type").iter().collect::<Vec<_>>(), ["application/json"]);
    let body = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
    (parts.status.as_u16(), parts.headers, body)
}

pub(super) async fn grpc_refusal(router: &Router, mut request: Request<Body>) -> Status {
    request.headers_mut().extend(header("content-type", "application/grpc+proto"));
    Status::from_header_map(router.clone().oneshot(request).await.unwrap().headers()).unwrap()
}

pub(super) fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat()
}

#[tokio::test]
async fn a_grpc_call_carries_everything_both_ways() {
    let server = Allocation { warnings: vec!["skipped a counter".into()], ..allocation() };
    let (router, service, _) = serve(Some(Ok(server.clone())));
    let request = AllocationRequest::any_ready("games");
    let sent = request.clone();
    // Spawned to show that the future is Send.
    let call = async move { allocate(router, &sent, Duration::MAX, header("idempotency-key", "k")).await };
    let answer = tokio::spawn(call).await.unwrap().unwrap();

    assert_eq!(answer.allocation, server);
    assert_eq!(answer.headers["muster-cluster"], "eu");
    let call = service.calls.lock().unwrap().remove(0);
    assert_eq!((call.request, call.timeout), (request, Some(Duration::from_secs(99_999_999))));
    assert_eq!(call.idempotency_key.as_ref().unwrap(), "k");
}

#[tokio::test]
async fn a_misspelt_header_is_refused_by_either_protocol() {
    let (router, service, _) = serve(Some(Ok(allocation())));
    let want = "muster-perfer: there is no such header; the nearest is muster-prefer";
    let request = Request::post(REST).header("muster-perfer", "region=eu").body(Body::empty()).unwrap();
    let (status, _, body) = rest(&router, request).await;
    assert_eq!((status, &body["message"]), (400, &Value::from(want)));

    let request = AllocationRequest::any_ready("games");
    let error = allocate(router, &request, SECOND, header("muster-perfer", "region=eu")).await.unwrap_err();
    assert_eq!((error.status.code(), error.status.message()), (Code::InvalidArgument, want));
    assert!(service.calls.lock().unwrap().is_empty());
}

#[tokio::test]
async fn the_server_is_given_no_less_time_than_the_caller_has() {
    let (router, service, _) = serve(Some(Ok(allocation())));
    let request = AllocationRequest::any_ready("games");
    allocate(router, &request, Duration::from_micros(499_001), HeaderMap::new()).await.unwrap();
    assert_eq!(service.calls.lock().unwrap()[0].timeout, Some(Duration::from_millis(500)));
}

#[tokio::test]
async fn a_rest_call_carries_everything_both_ways() {
    let (router, service, _) = serve(Some(Ok(Allocation { warnings: vec!["late".into()], ..allocation() })));
    let request = Request::post(REST).header("grpc-timeout", "1S").extension(7_u8);
    let (status, headers, body) = rest(&router, request.body(r#"{"x":1}"#.into()).unwrap()).await;

    assert_eq!((status, &body["gameServerName"]), (200, &Value::from("duel-1")));
    let warnings: Vec<_> = headers.get_all("muster-warning").iter().collect();
    assert_eq!(warnings, ["skipped x: there is no such field", "late"]);
    let call = service.calls.lock().unwrap().remove(0);
    assert_eq!((call.timeout, call.extensions.get()), (Some(SECOND), Some(&7_u8)));
}

#[tokio::test]
async fn every_failure_has_its_codes_and_keeps_its_headers() {
    let codes = [(3, 400), (8, 429), (10, 409), (2, 500), (2, 500), (14, 503), (14, 503), (4, 504)];
    for (kind, (code, http_status)) in FailureKind::ALL.into_iter().zip(codes) {
        let (router, ..) = serve(Some(Err(Failure::new(kind, "é ".repeat(5000)))));

        let (status, headers, body) = rest(&router, post(REST, r#"{"x":1}"#)).await;
        assert_eq!((status, &body["code"]), (http_status, &Value::from(code)), "{kind:?}");
        assert_eq!(headers["muster-reason"], kind.as_str());
        assert!(headers.contains_key("muster-cluster") && headers.contains_key("muster-warning"));

        let request = AllocationRequest::any_ready("");
        let error = allocate(router, &request, SECOND, HeaderMap::new()).await.unwrap_err();
        assert_eq!((i32::from(error.status.code()), error.reason), (code, Some(kind)));
        let headers = error.status.into_http::<()>().into_parts().0.headers;
        assert!((4000..=4096).contains(&headers["grpc-message"].len()));
        assert_eq!(headers["muster-cluster"], "eu");
    }
}

#[tokio::test(start_paused = true)]
async fn bad_requests_are_counted_and_never_reach_the_service() {
    let (router, service, _) = serve(None);
    let stalled = || Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
    let endless = Body::from_stream(stream::repeat(Ok::<_, Infallible>(Bytes::from(vec![b' '; 65536]))));
    let rest_cases = [
        (post(REST, vec![b' '; MAX_BYTES + 1]), "above the limit"),
        (post(REST, endless), "above the limit"),
        (post(REST, stalled()), "did not arrive"),
        (Request::post(REST).header("grpc-timeout", "soon").body(Body::empty()).unwrap(), "grpc-timeout"),
    ];
    for (request, want) in rest_cases {
        let (status, _, body) = rest(&router, request).await;
        assert!(status == 400 && body["message"].to_string().contains(want), "{status} {body}");
    }

    let selectors = |selector: pb::GameServerSelector, count| {
        let one = pb::AllocationRequest { game_server_selectors: vec![selector], ..Default::default() };
        framed(&one.encode_to_vec().repeat(count))
    };
    let unknown_state = pb::GameServerSelector { game_server_state: 9, ..Default::default() };
    let expressions =
        pb::GameServerSelector { match_expressions: vec![Default::default(); 200], ..Default::default() };
    let grpc_cases = [
        (Body::from(selectors(unknown_state, 1)), "gameServerSelectors[0].gameServerState"),
        (selectors(expressions, 1000).into(), "more than 100000 values"),
        (framed(&vec![0; MAX_BYTES + 1]).into(), "above the limit"),
        (framed(&[0xff]).into(), "decode"),
        (framed(&[]).repeat(2).into(), "exactly one"),
        (Body::empty(), "exactly one"),
        (stalled(), "did not arrive"),
    ];
    for (body, want) in grpc_cases {
        let status = grpc_refusal(&router, post(GRPC, body)).await;
        assert!(status.code() == Code::InvalidArgument && status.message().contains(want), "{status}");
    }
    let gzip = Request::post(GRPC).header("grpc-encoding", "gzip").body(Body::empty()).unwrap();
    assert_eq!(grpc_refusal(&router, gzip).await.code(), Code::Unimplemented);

    assert_eq!((service.invalid.load(Ordering::Relaxed), service.calls.lock().unwrap().len()), (12, 0));
}

#[tokio::test]
async fn a_large_valid_message_passes_the_value_count() {
    let (router, ..) = serve(Some(Ok(allocation())));
    let mut request = AllocationRequest::any_ready("");
    request.actions.metadata.annotations.insert("k".into(), "x".repeat(250_000));
    assert_eq!(allocate(router, &request, SECOND, HeaderMap::new()).await.unwrap().allocation, allocation());
}

#[tokio::test]
async fn a_hang_up_drops_the_call() {
    let (router, service, _) = serve(None);
    let request = AllocationRequest::any_ready("");
    let calls = [
        rest(&router, post(REST, "")).map(drop).boxed(),
        allocate(router.clone(), &request, SECOND, HeaderMap::new()).map(drop).boxed(),
    ];
    for mut call in calls {
        assert_eq!((&mut call).now_or_never(), None);
        assert_eq!(Arc::strong_count(&service.in_flight), 2);
        drop(call);
        assert_eq!(Arc::strong_count(&service.in_flight), 1);
    }
}

#[tokio::test]
async fn other_paths_and_methods_get_the_error_form_and_more_routes_can_be_merged() {
    let extra = Router::new().route("/extra", axum::routing::get(|| async {}));
    let router = serve(None).0.merge(extra);
    let get = |path| Request::get(path).body(Body::empty()).unwrap();
    for (request, want) in
        [(post("/other", ""), (404, 5)), (post(GRPC, "{}"), (404, 5)), (get(REST), (501, 12))]
    {
        let (status, _, body) = rest(&router, request).await;
        assert_eq!((status, body["code"].as_i64().unwrap()), want);
    }
    assert_eq!(grpc_refusal(&router, post("/other.Service/Call", "")).await.code(), Code::Unimplemented);
    assert_eq!(router.oneshot(get("/extra")).await.unwrap().status(), 200);
}

#[tokio::test]
async fn health_follows_the_flag_and_watches_end_on_a_stop() {
    let (router, _, serving) = serve(None);
    let mut client = HealthClient::new(router.clone());
    let named = |service: &str| HealthCheckRequest { service: service.into() };
    assert_eq!(client.check(named("other")).await.unwrap_err().code(), Code::NotFound);
    let mut watch = client.watch(named(SERVICE_NAME)).await.unwrap().into_inner();

    for (flag, want) in [
        (false, ServingStatus::NotServing),
        (true, ServingStatus::Serving),
        (false, ServingStatus::NotServing),
    ] {
        serving.send_replace(flag);
        assert_eq!(watch.message().await.unwrap().unwrap().status(), want);
        assert_eq!(check_health(router.clone()).await.unwrap(), flag);
    }
    assert_eq!(watch.message().await.unwrap(), None);
}

#[tokio::test]
async fn both_reflection_versions_describe_the_service_and_its_imports() {
    use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
    let (router, ..) = serve(None);
    let questions = [
        (MessageRequest::ListServices(String::new()), SERVICE_NAME),
        (MessageRequest::FileContainingSymbol(SERVICE_NAME.into()), "gameServerSelectors"),
        (MessageRequest::FileByFilename("google/protobuf/wrappers.proto".into()), "Int64Value"),
    ];
    for version in ["v1", "v1alpha"] {
        for (question, want) in questions.clone() {
            let question = tonic_reflection::pb::v1::ServerReflectionRequest {
                message_request: Some(question),
                ..Default::default()
            };
            let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
            let reply = router.clone().oneshot(post(&path, framed(&question.encode_to_vec()))).await.unwrap();
            let first = reply.into_body().into_data_stream().next().await.unwrap().unwrap();
            assert!(String::from_utf8_lossy(&first).contains(want), "{version}: {want}");
        }
    }
}
