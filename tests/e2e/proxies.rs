//! A gateway before something that answers with gRPC codes of its own: a proxy, or an Agones allocator.

use std::net::{Ipv4Addr, SocketAddr};

use http::Uri;
use muster_net::{Listener, Security};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic::Code;

use crate::support::{Cluster, ControlPlane, Launch, Link, Policy, http_get, multi_cluster};

const FRONT_IS_UP: &str = "muster_gateway_cluster_up{cluster=front}";

/// Answers `Allocate` with one code, and every other method with another.
async fn front(allocate: u16, others: u16) -> (Policy, AbortOnDropHandle<()>) {
    let answer = move |uri: Uri| async move {
        let code = if uri.path().ends_with("/Allocate") { allocate } else { others };
        [
            ("content-type", "application/grpc".into()),
            ("grpc-status", code.to_string()),
            ("grpc-message", "no".into()),
        ]
    };
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Security::Insecure).await.unwrap();
    let address: SocketAddr = listener.local_addr();
    let serve = listener.serve(axum::Router::new().fallback(answer), CancellationToken::new());
    let policy = Policy::to("front", &[], "games")
        .with("spec.connectionInfo.allocationEndpoints", vec![address.to_string()])
        .with("metadata.annotations", serde_json::json!({ "muster.dev/plaintext": "true" }));
    (policy, AbortOnDropHandle::new(tokio::spawn(serve)))
}

#[tokio::test]
async fn a_dead_agent_behind_a_proxy_is_down_and_says_why() {
    let (policy, _proxy) = front(14, 14).await;
    let gateway = Launch::gateway_for(&[policy]).start().await;
    gateway.reports(FRONT_IS_UP, 0).await;
    let status: Value =
        serde_json::from_slice(http_get(gateway.admin, "/v1/status").await.unwrap().body()).unwrap();
    let trouble = &status["clusters"][0]["endpoints"][0]["trouble"];
    assert!(trouble.as_str().unwrap().contains("a proxy in front of it cannot reach it"), "{trouble}");
}

#[tokio::test]
async fn what_a_request_brings_about_costs_a_cluster_no_health() {
    let west = Cluster::start(ControlPlane::shared().await, "west", 10).await;
    for (code, alone) in [(422, Code::InvalidArgument), (7, Code::Unavailable)] {
        let (policy, _allocator) = front(code, 12).await;
        let gateway = Launch::gateway_for(&[policy, west.fallback()]).start().await;
        let request = multi_cluster("default");
        for _ in 0..5 {
            assert_eq!(gateway.caller().grpc(&request).await.cluster(), "west");
        }
        assert_eq!(gateway.attempts("cluster=front,outcome=refused").await, 5);
        assert_eq!(gateway.metric(FRONT_IS_UP).await, Some(1));
        assert_eq!(gateway.metric("muster_gateway_possible_leaks_total").await, Some(0));

        let only_front = ("muster-require".parse().unwrap(), "region=front".parse().unwrap());
        gateway.caller().with_header(only_front).grpc(&request).await.refusal(alone);
    }
}

#[tokio::test]
async fn a_call_that_requires_a_dark_region_is_refused_before_its_deadline() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 1).await;
    let (mut network, policy) = east.behind_proxy().await;
    let gateway = Launch::gateway_for(&[policy]).default_timeouts().start().await;
    network.set(Link::Blackhole).await;
    gateway.reports("muster_gateway_cluster_up", 0).await;

    let only_east = ("muster-require".parse().unwrap(), "region=east".parse().unwrap());
    let reply = gateway.caller().with_header(only_east).grpc(&multi_cluster("default")).await;
    assert!(reply.refusal(Code::Unavailable).contains("east: no connection"), "{reply:#?}");
}
