//! Trace context through real gateways and agents, as a collector sees it.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::post;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use muster_net::{ClientIdentity, ClientSecurity, ClientTls, Listener, Security};
use muster_proto::allocation::{allocate, request_from_json};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind::{Client, Server};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tonic::server::{Grpc, UnaryService};
use tonic_prost::ProstCodec;

use crate::support::{
    self, Authority, ControlPlane, Launch, Muster, PATIENCE, Policy, Protocol, ReservedPort, Scratch,
    TlsFiles, eventually, multi_cluster, request, unique_name,
};

const CALLERS_SPAN: u64 = 7;

#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<Span>>>);

impl UnaryService<ExportTraceServiceRequest> for Collector {
    type Response = ExportTraceServiceResponse;
    type Future = std::future::Ready<tonic::Result<tonic::Response<Self::Response>>>;

    fn call(&mut self, request: tonic::Request<ExportTraceServiceRequest>) -> Self::Future {
        let scopes = request.into_inner().resource_spans.into_iter().flat_map(|it| it.scope_spans);
        self.0.lock().extend(scopes.flat_map(|it| it.spans));
        std::future::ready(Ok(tonic::Response::new(ExportTraceServiceResponse::default())))
    }
}

impl Collector {
    /// With its URL.
    async fn start() -> (Self, String) {
        let collector = Self::default();
        let served = collector.clone();
        let export = move |request: Request| async move {
            Grpc::new(ProstCodec::default()).unary(served, request).await.into_response()
        };
        let app = axum::Router::new()
            .route("/opentelemetry.proto.collector.trace.v1.TraceService/Export", post(export));
        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), Security::Insecure).await.unwrap();
        let url = format!("http://{}", listener.local_addr());
        tokio::spawn(listener.serve(app, CancellationToken::new()));
        (collector, url)
    }

    fn trace(&self, id: u128) -> Vec<Span> {
        self.0.lock().iter().filter(|span| span.trace_id == id.to_be_bytes()).cloned().collect()
    }

    /// The spans of a trace, which must each be the child of the one before.
    async fn chain(&self, id: u128, length: usize) -> Vec<Span> {
        let spans = eventually("the spans", async || self.trace(id), |spans| spans.len() == length).await;
        let child = |parent: &[u8]| spans.iter().find(|span| span.parent_span_id == parent);
        let first = child(&CALLERS_SPAN.to_be_bytes());
        let chain: Vec<_> = std::iter::successors(first, |span| child(&span.span_id)).cloned().collect();
        assert_eq!(chain.len(), length, "{spans:#?}");
        chain
    }
}

fn attribute<'a>(span: &'a Span, key: &str) -> &'a str {
    match span.attributes.iter().find(|it| it.key == key).and_then(|it| it.value.as_ref()?.value.as_ref()) {
        Some(Value::StringValue(text)) => text,
        _ => "",
    }
}

/// Allocates in trace `id`, and must get a server.
async fn traced(server: &Muster, protocol: Protocol, id: u128, flags: &str) {
    let json = multi_cluster("default").to_string();
    let head = Request::builder()
        .method("POST")
        .header("traceparent", format!("00-{id:032x}-{CALLERS_SPAN:016x}-{flags}"))
        .header("tracestate", "vendor=1")
        .header("idempotency-key", format!("secret-{id}"));
    match protocol {
        Protocol::Rest => {
            let stream = TokioIo::new(server.caller().connect("http/1.1").await.unwrap());
            let (mut sender, connection) = http1::handshake(stream).await.unwrap();
            tokio::spawn(connection);
            let request = head.uri("/gameserverallocation").header("host", "muster").body(json).unwrap();
            assert_eq!(sender.send_request(request).await.unwrap().status(), 200);
        }
        Protocol::Grpc => {
            let client = Authority::usual().client();
            let ca = Authority::usual().certificate();
            let identity = ClientIdentity { cert: client.certificate.as_bytes(), key: client.key.as_bytes() };
            let tls = ClientTls::new(Some(identity), &[ca.as_bytes()]).unwrap();
            let channel = muster_net::Channel::new(server.address.into(), ClientSecurity::Tls(tls));
            let (request, _) = request_from_json(json.as_bytes()).unwrap();
            let headers = head.headers_ref().unwrap().clone();
            allocate(channel.connect().await.unwrap(), &request, PATIENCE, headers).await.unwrap();
        }
    }
}

#[tokio::test]
async fn a_relay_a_gateway_and_two_replicas_make_one_trace() {
    let (collector, url) = Collector::start().await;
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("games").await;
    games.add_servers(support::Server::many("game", 2)).await;
    let name = unique_name();
    let folder = Scratch::new();
    let tls = TlsFiles::write(&folder, Authority::usual());
    let agent = || Launch::agent(plane).flag("--otlp-endpoint", &url);
    let replica = || agent().flag("--cluster-name", &name).tls(&tls).start();
    let active = replica().await;
    active.reports("muster_agent_allocator_active", 1).await;
    let standby = replica().await;
    let forwarded = async || {
        standby.caller().grpc(&request("no-such-namespace")).await;
        active.metric("muster_agent_requests_total").await
    };
    eventually("the standby to forward", forwarded, |calls| *calls > Some(0)).await;
    let gateway = Launch::gateway_for(&[Policy::new("east", &[standby.address], &games)]);
    let gateway = gateway.without_tls().argument("--insecure");
    let gateway = gateway.variable("OTEL_EXPORTER_OTLP_ENDPOINT", &url).start().await;
    let relay = agent().flag("--gateway", format!("http://{}", gateway.address)).start().await;

    for (id, protocol) in (1..).zip(Protocol::BOTH) {
        traced(&relay, protocol, id, "01").await;
        let chain = collector.chain(id, 7).await;
        let kinds: Vec<_> = chain.iter().map(Span::kind).collect();
        assert_eq!(kinds, [Server, Client, Server, Client, Server, Client, Server]);
        assert!(chain.iter().all(|span| attribute(span, "muster.outcome") == "allocated"), "{chain:#?}");
        assert_eq!(attribute(&chain[2], "muster.cluster"), "east");
        assert_eq!(attribute(&chain[3], "muster.endpoint"), standby.address.to_string());
        assert_eq!(chain[6].trace_state, "vendor=1");
        assert!(!format!("{chain:?}").contains("secret"));
    }
}

#[tokio::test]
async fn context_passes_a_gateway_that_exports_nothing() {
    let (collector, url) = Collector::start().await;
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("games").await;
    games.add_servers(support::Server::many("game", 5)).await;
    let mut agent = Launch::agent(plane).flag("--otlp-endpoint", &url).start().await;
    let policies = [Policy::new("east", &[agent.address], &games)];
    let gateway = Launch::gateway_for(&policies).start().await;

    traced(&gateway, Protocol::Rest, 1, "01").await;
    assert_eq!(collector.chain(1, 1).await[0].trace_state, "vendor=1");
    let log = gateway.log();
    assert!(
        log.lines().any(|line| line.contains("decided") && line.contains(&format!("{:032x}", 1))),
        "{log}"
    );

    let nobody = ReservedPort::new();
    let unheard =
        Launch::gateway_for(&policies).flag("--otlp-endpoint", format!("http://{}", nobody.address));
    let unheard = unheard.start().await;
    unheard.caller().grpc(&multi_cluster("default")).await.server();
    unheard.logged("spans are dropped").await;

    traced(&gateway, Protocol::Grpc, 2, "00").await;
    traced(&gateway, Protocol::Grpc, 3, "malformed").await;
    traced(&gateway, Protocol::Grpc, 4, "01").await;
    agent.signal("TERM");
    assert!(agent.exited().await.success());
    assert_eq!([2, 3, 4].map(|id| collector.trace(id).len()), [0, 0, 1]);
}
