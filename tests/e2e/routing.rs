//! A gateway before two agents, each on its own API server.

use std::time::Duration;

use serde_json::json;
use tonic::Code;

use crate::support::{
    Authority, Cluster, ControlPlane, Launch, Link, Muster, Namespace, Policy, Protocol, Proxy, ReservedPort,
    Scratch, TlsFiles, eventually, multi_cluster, request,
};

/// A namespace with these policies, and a gateway that has read them.
async fn gateway_with(policies: impl IntoIterator<Item = Policy>) -> (Namespace, Muster) {
    let plane = ControlPlane::shared().await;
    let hub = plane.namespace("hub").await;
    for policy in policies {
        hub.add_policy(policy).await;
    }
    let gateway = Launch::gateway(plane).flag("--watch-namespace", &hub.name).start().await;
    (hub, gateway)
}

#[tokio::test]
async fn a_priority_is_used_up_before_the_next() {
    let (east, west) = Cluster::pair(2, 2).await;
    let (hub, gateway) = gateway_with([east.fallback(), west.policy()]).await;
    let (caller, request) = (gateway.caller(), multi_cluster(&hub.name));

    for cluster in [&west, &east] {
        for (number, protocol) in Protocol::BOTH.into_iter().enumerate() {
            let reply = caller.call(protocol, &request).await;
            assert_eq!(reply.server(), format!("{}-{number}", cluster.name));
            assert_eq!(reply.body["source"], cluster.agent.address.to_string());
            assert_eq!([reply.cluster(), reply.header("muster-policy")], [cluster.name; 2]);
            assert_ne!(reply.header("muster-request-id"), "");
        }
        assert_eq!(cluster.games.allocated().await.len(), 2);
    }
    for protocol in Protocol::BOTH {
        let reply = caller.call(protocol, &request).await;
        let message = reply.refusal(Code::ResourceExhausted);
        assert!(message.contains("east") && message.contains("west"), "{message}");
    }
}

#[tokio::test]
async fn one_priority_is_shared_and_weight_zero_is_never_tried() {
    // Two equal weights give all of 40 draws to one cluster twice in 10^12 runs.
    const DRAWS: usize = 40;
    let (east, west) = Cluster::pair(DRAWS, DRAWS).await;
    let spare = Cluster::start(ControlPlane::shared().await, "spare", 1).await;
    let (hub, gateway) =
        gateway_with([east.policy(), west.policy(), spare.policy().with("spec.weight", 0)]).await;
    let (caller, request) = (gateway.caller(), multi_cluster(&hub.name));

    let mut clusters = Vec::new();
    for _ in 0..2 * DRAWS {
        clusters.push(caller.grpc(&request).await.cluster().to_owned());
    }
    assert!(clusters[..DRAWS].iter().any(|cluster| *cluster != clusters[0]), "{clusters:?}");
    caller.grpc(&request).await.refusal(Code::ResourceExhausted);
    assert!(spare.games.allocated().await.is_empty());
}

#[tokio::test]
async fn a_cluster_that_refuses_connections_is_passed_over_until_it_returns() {
    let (east, west) = Cluster::pair(2, 2).await;
    let (mut network, first) = east.behind_proxy().await;
    let (hub, gateway) = gateway_with([first, west.fallback()]).await;
    let (caller, request) = (gateway.caller(), multi_cluster(&hub.name));
    assert_eq!(caller.grpc(&request).await.cluster(), "east");

    network.set(Link::Refuse).await;
    for protocol in Protocol::BOTH {
        assert_eq!(caller.call(protocol, &request).await.cluster(), "west");
    }

    network.set(Link::Forward).await;
    let reply =
        eventually("east to return", async || caller.grpc(&request).await, |it| it.is_allocated()).await;
    assert_eq!(reply.server(), "east-1");
}

#[tokio::test]
async fn a_cluster_that_is_silent_from_the_start_is_not_tried() {
    let (east, west) = Cluster::pair(1, 1).await;
    let (mut network, first) = east.behind_proxy().await;
    network.set(Link::Blackhole).await;
    let gateway =
        Launch::gateway_for(&[first, west.fallback()]).flag("--silence-timeout", "2s").start().await;

    assert_eq!(gateway.caller().rest(&multi_cluster("default")).await.cluster(), "west");
    assert_eq!(gateway.attempts("cluster=east").await, 0);
}

#[tokio::test]
async fn a_clusters_next_endpoint_comes_before_the_next_cluster() {
    let (east, west) = Cluster::pair(2, 1).await;
    let dead = ReservedPort::new();
    let first = Policy::new("east", &[dead.address, east.agent.address], &east.games);
    let (hub, gateway) = gateway_with([first, west.fallback()]).await;

    for protocol in Protocol::BOTH {
        let reply = gateway.caller().call(protocol, &multi_cluster(&hub.name)).await;
        assert_eq!(reply.cluster(), "east");
        assert_eq!(reply.body["source"], east.agent.address.to_string());
    }
}

#[tokio::test]
async fn the_policy_selector_limits_the_clusters() {
    let (east, west) = Cluster::pair(1, 2).await;
    let (hub, gateway) = gateway_with([east.policy(), west.fallback()]).await;
    let caller = gateway.caller();
    let in_region = |region| {
        let mut request = multi_cluster(&hub.name);
        request["multiClusterSetting"]["policySelector"] = json!({ "matchLabels": { "region": region } });
        request
    };

    for protocol in Protocol::BOTH {
        assert_eq!(caller.call(protocol, &in_region("west")).await.cluster(), "west");
        caller.call(protocol, &in_region("north")).await.refusal(Code::Unknown);
    }
    caller.rest(&in_region("west")).await.refusal(Code::ResourceExhausted);
    assert!(east.games.allocated().await.is_empty());
}

#[tokio::test]
async fn the_final_status_does_not_depend_on_the_order_of_attempts() {
    let plane = ControlPlane::shared().await;
    let empty = Cluster::start(plane, "empty", 0).await;
    let dead = ReservedPort::new();
    let dead_policy = |name| Policy::new(name, &[dead.address], &empty.games);
    let last = |policy: Policy| policy.with("spec.priority", 2);
    let cases = [
        ([empty.policy(), last(dead_policy("dead"))], Code::ResourceExhausted, 429, ["empty", "dead"]),
        ([dead_policy("dead"), last(empty.policy())], Code::ResourceExhausted, 429, ["empty", "dead"]),
        ([dead_policy("dead"), dead_policy("gone")], Code::Unavailable, 503, ["dead", "gone"]),
    ];
    for (policies, code, http_status, clusters) in cases {
        let (hub, gateway) = gateway_with(policies).await;
        let (caller, request) = (gateway.caller(), multi_cluster(&hub.name));
        let (rest, grpc) = (caller.rest(&request).await, caller.grpc(&request).await);
        assert_eq!(rest.http_status, http_status);
        for message in [rest.refusal(code), grpc.refusal(code)] {
            assert!(clusters.iter().all(|cluster| message.contains(cluster)), "{message}");
        }
    }
}

#[tokio::test]
async fn a_cluster_that_never_answers_ends_the_call_at_its_deadline() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 2).await;
    let mut network = Proxy::start(east.agent.address).await;
    let (hub, gateway) = gateway_with([Policy::new("east", &[network.address()], &east.games)]).await;
    let request = multi_cluster(&hub.name);
    assert_eq!(gateway.caller().grpc(&request).await.cluster(), "east");

    network.set(Link::Blackhole).await;
    let hurried = gateway.caller().with_deadline(Duration::from_millis(500));
    hurried.grpc(&request).await.refusal(Code::DeadlineExceeded);
}

#[tokio::test]
async fn an_invalid_request_names_its_field_and_reaches_no_cluster() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 1).await;
    let (hub, gateway) = gateway_with([east.policy()]).await;
    let mut request = multi_cluster(&hub.name);
    request["gameServerSelectors"] = json!([{}, { "matchLabels": { "not a key": "x" } }]);

    for protocol in Protocol::BOTH {
        let reply = gateway.caller().call(protocol, &request).await;
        let message = reply.refusal(Code::InvalidArgument);
        assert!(message.contains("gameServerSelectors[1].matchLabels"), "{message}");
    }
    assert!(east.games.allocated().await.is_empty());
}

#[tokio::test]
async fn the_local_agent_takes_plain_requests_and_policies_without_endpoints() {
    let (east, west) = Cluster::pair(2, 1).await;
    let plane = ControlPlane::shared().await;
    let hub = plane.namespace("hub").await;
    hub.add_policy(Policy::new("here", &[], &east.games)).await;
    hub.add_policy(west.fallback()).await;
    // The gateway calls its local agent with its own serving certificate.
    let folder = Scratch::new();
    let files = TlsFiles::write(&folder, Authority::usual());
    let local = Launch::agent(plane).tls(&files).start().await;
    let gateway =
        Launch::gateway(plane).tls(&files).flag("--local-agent", local.address.to_string()).start().await;
    let caller = gateway.caller();

    caller.rest(&request(&hub.name)).await.refusal(Code::ResourceExhausted);
    for (request, server) in [(request(&east.games.name), "east-0"), (multi_cluster(&hub.name), "east-1")] {
        let reply = caller.grpc(&request).await;
        assert_eq!(reply.server(), server);
        assert_eq!(reply.body["source"], "local");
    }
    assert_eq!(caller.rest(&multi_cluster(&hub.name)).await.cluster(), "west");
}

#[tokio::test]
async fn without_a_local_agent_plain_requests_follow_the_policies() {
    let (east, west) = Cluster::pair(1, 1).await;
    let (hub, gateway) = gateway_with([Policy::new("here", &[], &east.games), west.fallback()]).await;

    assert_eq!(gateway.caller().rest(&request(&hub.name)).await.cluster(), "west");
    gateway.logged("--local-agent").await;
}
