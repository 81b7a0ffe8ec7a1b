//! How a gateway finds that a cluster is down, and that it is back.

use tonic::Code;

use crate::support::{
    Cluster, ControlPlane, Launch, Link, Muster, Network, Protocol, Server, Transport, dialled_and_linked,
    eventually, multi_cluster, reusing,
};

const EAST_IS_UP: &str = "muster_gateway_cluster_up{cluster=east}";

dialled_and_linked!(
    a_blackholed_cluster_holds_up_one_call_and_gets_its_traffic_back,
    a_stalled_api_server_is_passed_over_and_its_late_write_is_reclaimed,
);

/// The caught call is served by `west` once `east` is down, and later calls do not try `east`.
async fn assert_east_is_passed_over(gateway: &Muster) {
    let (caller, request) = (gateway.caller(), multi_cluster("default"));
    assert_eq!(caller.grpc(&request).await.cluster(), "west");
    assert_eq!(gateway.attempts("cluster=east,outcome=unknown").await, 1);
    assert_eq!(gateway.metric(EAST_IS_UP).await, Some(0));

    let before = gateway.attempts("cluster=east").await;
    for protocol in Protocol::BOTH {
        assert_eq!(caller.call(protocol, &request).await.cluster(), "west");
    }
    assert_eq!(gateway.attempts("cluster=east").await, before);
}

/// A cluster comes back gradually, so one call proves little.
async fn assert_all_traffic_returns_to_east(gateway: &Muster) {
    gateway.reports(EAST_IS_UP, 1).await;
    let (caller, request) = (gateway.caller(), reusing("default"));
    let ten_calls = async || {
        let mut clusters = Vec::new();
        for _ in 0..10 {
            clusters.push(caller.grpc(&request).await.cluster().to_owned());
        }
        clusters
    };
    eventually("traffic to return", ten_calls, |clusters| *clusters == ["east"; 10]).await;
}

async fn a_blackholed_cluster_holds_up_one_call_and_gets_its_traffic_back(transport: Transport) {
    let (east, west, mut network, first) = Cluster::pair_across(transport, 2, 3).await;
    let gateway = network
        .gateway(Launch::gateway_for(&[first, west.fallback()]))
        .flag("--silence-timeout", "3s")
        .start()
        .await;
    assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.server(), "east-0");

    network.set(Link::Blackhole).await;
    assert_east_is_passed_over(&gateway).await;

    network.set(Link::Forward).await;
    assert_all_traffic_returns_to_east(&gateway).await;
    // The caught attempt arrives late or never, and keeps no server either way.
    eventually("east-1 to be let go", async || east.games.allocated().await, |names| *names == ["east-0"])
        .await;
    assert_eq!(west.games.allocated().await.len(), 3);
}

async fn a_stalled_api_server_is_passed_over_and_its_late_write_is_reclaimed(transport: Transport) {
    let mut plane = ControlPlane::start().await;
    let west = Cluster::start(ControlPlane::second().await, "west", 3).await;
    let games = plane.namespace("east").await;
    games.add_servers(Server::many("east", 2)).await;
    let network = Network::start(transport).await;
    let _agent = network.start_agent(Launch::agent(&plane).flag("--stall-timeout", "3s")).await;
    let policies = [network.policy("east", &games), west.fallback()];
    let gateway = network.gateway(Launch::gateway_for(&policies)).start().await;
    assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.server(), "east-0");

    plane.pause();
    assert_east_is_passed_over(&gateway).await;

    plane.resume();
    games.sees_shut_down(&["east-1"]).await;
    gateway.reports("muster_gateway_releases_total{outcome=reclaimed}", 1).await;
    assert_all_traffic_returns_to_east(&gateway).await;
    assert_eq!(games.allocated().await, ["east-0"]);
}

#[tokio::test]
async fn with_every_cluster_down_the_gateway_still_tries() {
    let (east, west) = Cluster::pair(1, 1).await;
    let ((mut to_east, first), (mut to_west, second)) =
        (east.behind_proxy().await, west.behind_proxy().await);
    // An outage that is shorter than this is still waited out.
    let launch =
        Launch::gateway_for(&[first, second.with("spec.priority", 2)]).flag("--silence-timeout", "30s");
    let gateway = launch.start().await;
    let (caller, request) = (gateway.caller(), multi_cluster("default"));

    to_east.set(Link::Refuse).await;
    to_west.set(Link::Refuse).await;
    gateway.reports("muster_gateway_cluster_up", 0).await;
    caller.grpc(&request).await.refusal(Code::Unavailable);
    assert_eq!(gateway.attempts("cluster=east,outcome=not_sent").await, 1);
    assert_eq!(gateway.attempts("cluster=west,outcome=not_sent").await, 1);

    // The network heals only once the call has begun, so it began with both clusters down.
    to_east.set(Link::Blackhole).await;
    let (reply, ()) = tokio::join!(caller.grpc(&request), async {
        gateway.reports("muster_gateway_requests_in_flight", 1).await;
        assert_eq!(gateway.metric("muster_gateway_cluster_up").await, Some(0));
        to_east.set(Link::Forward).await;
    });
    assert_eq!(reply.server(), "east-0");
}
