//! A gateway before an allocator that has only the allocation API. A second gateway plays that part.

use crate::support::{
    Cluster, ControlPlane, Launch, Link, Muster, Policy, Protocol, Proxy, Reply, Server, eventually,
    multi_cluster,
};

/// A plain allocator of the cluster's servers, the network before it, and a policy that leads there.
async fn plain_allocator(cluster: &Cluster) -> (Muster, Proxy, Policy) {
    let allocator = Launch::gateway_for(&[cluster.policy()]).start().await;
    let network = Proxy::start(allocator.address).await;
    let policy = Policy::new(cluster.name, &[network.address()], &cluster.games);
    (allocator, network, policy.with("spec.connectionInfo.namespace", "default"))
}

#[tokio::test]
async fn probes_find_an_outage_and_its_end_without_any_call() {
    let (east, west) = Cluster::pair(1, 1).await;
    let (_allocator, mut network, first) = plain_allocator(&east).await;
    let launch = Launch::gateway_for(&[first, west.fallback()]);
    let gateway = launch.flag("--silence-timeout", "2s").flag("--recovery-time", "0s").start().await;
    let (caller, request) = (gateway.caller(), multi_cluster("default"));
    gateway.reports("muster_gateway_cluster_up", 2).await;

    network.set(Link::Blackhole).await;
    gateway.reports("muster_gateway_cluster_up{cluster=east}", 0).await;
    assert_eq!(caller.grpc(&request).await.cluster(), "west");
    assert_eq!(gateway.attempts("cluster=east").await, 0);

    network.set(Link::Forward).await;
    gateway.reports("muster_gateway_cluster_up{cluster=east}", 1).await;
    assert_eq!(caller.grpc(&request).await.cluster(), "east");
}

#[tokio::test]
async fn full_is_remembered_but_never_refuses_a_request() {
    let (east, west) = Cluster::pair(0, 3).await;
    let (_allocator, _network, first) = plain_allocator(&east).await;
    let gateway = Launch::gateway_for(&[first, west.fallback()]).flag("--remember-full", "1h").start().await;
    let (caller, request) = (gateway.caller(), multi_cluster("default"));

    for _ in 0..3 {
        assert_eq!(caller.grpc(&request).await.cluster(), "west");
        assert_eq!(gateway.attempts("cluster=east,outcome=full").await, 1);
    }
    assert_eq!(gateway.metric("muster_gateway_cluster_up{cluster=east}").await, Some(1));

    east.games.add_servers([Server::ready("late")]).await;
    let reply = eventually("the new server", async || caller.grpc(&request).await, Reply::is_allocated).await;
    assert_eq!(reply.server(), "late");
}

#[tokio::test]
async fn a_lost_reply_fails_over_and_is_counted_as_beyond_recall() {
    let (east, west) = Cluster::pair(1, 1).await;
    let (allocator, mut network, first) = plain_allocator(&east).await;
    let gateway = Launch::gateway_for(&[first, west.fallback()]).start().await;
    let (caller, request) = (gateway.caller(), multi_cluster("default"));

    network.set(Link::HoldReplies).await;
    let (reply, ()) = tokio::join!(caller.grpc(&request), async {
        allocator.reports("muster_gateway_requests_total{outcome=allocated}", 1).await;
        network.set(Link::Refuse).await;
    });
    assert_eq!(reply.cluster(), "west");
    assert_eq!(gateway.metric("muster_gateway_releases_total{outcome=unsupported}").await, Some(1));
    assert_eq!(gateway.metric("muster_gateway_releases_pending").await, Some(0));
    assert_eq!(east.games.allocated().await, ["east-0"]);
}

#[tokio::test]
async fn a_key_brings_a_warning_that_it_has_no_effect() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 3).await;
    let (_allocator, _network, policy) = plain_allocator(&east).await;
    let gateway = Launch::gateway_for(&[policy]).start().await;
    let request = multi_cluster("default");

    for protocol in Protocol::BOTH {
        let reply = gateway.caller().with_key(&format!("{protocol:?}")).call(protocol, &request).await;
        assert!(
            reply.is_allocated() && reply.header("muster-warning").contains("idempotency-key"),
            "{reply:#?}"
        );
    }
    let reply = gateway.caller().grpc(&request).await;
    assert_eq!([reply.server(), reply.header("muster-warning")], ["east-2", ""]);
}
