//! The largest requests that must work, and what happens just past them.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;

use crate::support::{Cluster, ControlPlane, Launch, Muster, Protocol, Server, eventually, multi_cluster};

const ANNOTATION_BYTES: usize = 256 << 10;

async fn gateway_to(servers: usize) -> (Muster, Cluster) {
    let east = Cluster::start(ControlPlane::shared().await, "east", servers).await;
    (Launch::gateway_for(&[east.policy()]).start().await, east)
}

/// Its annotations have this many bytes, each of which the API server escapes as six.
fn annotating(bytes: usize) -> Value {
    let mut request = multi_cluster("default");
    request["metadata"] = json!({ "annotations": { "k": "<".repeat(bytes - 1) } });
    request
}

#[tokio::test]
async fn all_the_annotations_that_kubernetes_stores_travel_both_ways() {
    let (gateway, east) = gateway_to(2).await;
    let caller = gateway.caller().with_key("first");
    let past_muster = caller.grpc(&annotating(ANNOTATION_BYTES + 1)).await;
    assert!(past_muster.refusal(Code::InvalidArgument).contains("metadata.annotations"));
    let past_kubernetes = caller.grpc(&annotating(ANNOTATION_BYTES)).await;
    assert_eq!(past_kubernetes.header("muster-reason"), "write_refused", "{:?}", past_kubernetes.body);
    assert!(east.games.allocated().await.is_empty());

    // The stamp and the receipt need the rest.
    let largest = annotating(ANNOTATION_BYTES - 400);
    let wanted = &largest["metadata"]["annotations"]["k"];
    for (protocol, key) in Protocol::BOTH.into_iter().zip(["first", "second"]) {
        let reply = gateway.caller().with_key(key).call(protocol, &largest).await;
        let stored = east.games.reaches(reply.server(), "Allocated").await;
        for seen in [&reply.body, &stored] {
            assert!(seen["metadata"]["annotations"]["k"] == *wanted, "{protocol:?}");
        }
    }
}

#[tokio::test]
async fn a_client_that_reads_only_after_sending_everything_gets_the_refusal() {
    let (gateway, _east) = gateway_to(1).await;
    // More than the kernel's buffers hold, so the refusal comes while the client is still writing.
    let padding = "x".repeat(16 << 20);
    for (rest, want) in [
        (format!("content-length: {}\r\n\r\n{padding}", padding.len()), "above the limit of 4194304 bytes"),
        (format!("padding: {padding}\r\n\r\n"), "HTTP/1.1 431"),
    ] {
        let mut stream = gateway.caller().connect("http/1.1").await.unwrap();
        let request = format!("POST /gameserverallocation HTTP/1.1\r\nhost: localhost\r\n{rest}");
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.flush().await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.contains(want), "{answer}");
    }
    assert_eq!(gateway.caller().rest(&multi_cluster("default")).await.server(), "east-0");
}

#[tokio::test]
async fn a_connection_serves_on_after_a_message_that_is_too_large() {
    let (gateway, _east) = gateway_to(1).await;
    let caller = gateway.caller();
    let refused = caller.grpc(&annotating(5 << 20)).await;
    assert_eq!(refused.refusal(Code::InvalidArgument), "body: is above the limit of 4194304 bytes");
    assert_eq!(caller.grpc(&multi_cluster("default")).await.server(), "east-0");
}

#[tokio::test]
async fn a_server_that_would_outgrow_etcd_is_refused_and_is_no_outage() {
    let (gateway, east) = gateway_to(0).await;
    let lists = json!({ "notes": { "capacity": 2, "values": ["a".repeat(900_000)] } });
    east.games.add_servers([Server::ready("large").with("status.lists", lists)]).await;
    let mut request = multi_cluster("default");
    request["lists"] = json!({ "notes": { "addValues": ["b".repeat(900_000)] } });

    let caller = gateway.caller();
    let call = async || caller.grpc(&request).await;
    let reply = eventually("the server", call, |reply| reply.code != Code::ResourceExhausted).await;
    assert_eq!(reply.header("muster-reason"), "write_refused", "{:?}", reply.body);
    assert_eq!(caller.grpc(&multi_cluster("default")).await.server(), "large");
}
