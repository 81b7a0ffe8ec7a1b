//! What is particular to links. The tests of faults run over one too, by `dialled_and_linked!`.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tonic::Code;

use crate::support::{
    Authority, ControlPlane, Launch, Link, Muster, Namespace, Network, Policy, Proxy, ReservedPort, Scratch,
    Server, TlsFiles, Transport, eventually, multi_cluster, reusing,
};

const LINKS: &str = "muster_gateway_links";
const LINKED: &str = "muster_gateway_link_connections_total{outcome=linked}";
const REFUSED: &str = "muster_gateway_link_connections_total{outcome=refused}";
const UNPROVEN: &str = "muster_gateway_link_connections_unproven";

async fn edge() -> (&'static ControlPlane, Namespace, Network) {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("edge").await;
    games.add_servers(Server::many("edge", 3)).await;
    (plane, games, Network::start(Transport::Linked).await)
}

/// With a link port that nothing stands before.
async fn gateway_at(port: &ReservedPort, policies: &[Policy]) -> Muster {
    let gateway = Launch::gateway_for(policies).flag("--link-listen", port.address.to_string());
    gateway.flag("--link-wait", "0s").start().await
}

async fn status_says(gateway: &Muster, want: &str) {
    let status =
        async || Launch::new(["status"]).flag("--admin", gateway.admin.to_string()).run().await.stdout;
    let unwrapped = |text: &String| Vec::from_iter(text.split_whitespace()).join(" ");
    eventually(want, status, |text| unwrapped(text).contains(want)).await;
}

async fn reaches(muster: &Muster, metric: &str, count: usize) {
    eventually(metric, async || muster.metric(metric).await, |seen| *seen >= Some(count)).await;
}

fn server_name(name: &str) -> serde_json::Value {
    json!({ "muster.dev/server-name": name })
}

#[tokio::test]
async fn every_agent_finds_every_gateway_behind_one_balancer_and_then_slows_down() {
    const DIALS: &str = "muster_agent_link_dials_total";
    let (plane, games, network) = edge().await;
    let gateway = || network.gateway(Launch::gateway_for(&[network.policy("edge", &games)]));
    let first = gateway().start_listening().await;
    status_says(&first, &format!("it needs --cluster-name {}", network.cluster)).await;
    assert!(!first.is_ready().await, "it is ready with no link");

    let (closed, folder) = (ReservedPort::new(), Scratch::new());
    let tls = TlsFiles::write(&folder, Authority::usual());
    let addresses = format!("{}, localhost:{}", closed.address, network.address().port());
    let agent = || {
        network
            .agent(Launch::agent(plane))
            .tls(&tls)
            .without("--link-to")
            .variable("MUSTER_LINK_TO", &addresses)
    };
    let agents = [agent().start().await, agent().start().await];
    let later = [gateway().start().await, gateway().start().await];
    // Ready means linked.
    assert_eq!(later[1].caller().grpc(&multi_cluster("default")).await.server(), "edge-0");
    for gateway in later.iter().chain([&first]) {
        gateway.reports(LINKS, 2).await;
        assert_eq!(gateway.metric(LINKED).await, Some(2));
    }
    for agent in &agents {
        agent.reports("muster_agent_links", 3).await;
        agent.logged("connection refused").await;
    }

    let (start, before) = (Instant::now(), agents[0].metric(DIALS).await.unwrap());
    reaches(&agents[0], DIALS, before + 40).await;
    assert!(start.elapsed() > Duration::from_secs(1), "40 dials in {:?}", start.elapsed());
}

#[tokio::test]
async fn another_clusters_certificate_from_the_same_ca_takes_no_call_and_keeps_no_agent_out() {
    let (plane, games, network) = edge().await;
    let folder = Scratch::new();
    let agent = |plane, name: &str| {
        let identity = Authority::usual().server_named(name);
        Launch::agent(plane)
            .flag("--tls-cert", folder.write(&format!("{name}.crt"), identity.certificate))
            .flag("--tls-key", folder.write(&format!("{name}.key"), identity.key))
    };
    let policy = network.policy("edge", &games).with("metadata.annotations", json!({}));
    let gateway = network.gateway(Launch::gateway_for(&[policy])).flag("--link-wait", "0s").start().await;
    let (caller, request) = (gateway.caller(), multi_cluster("default"));

    let impostor = network.start_agent(agent(ControlPlane::second().await, "other")).await;
    status_says(&gateway, "was refused: the server's certificate has the wrong name").await;
    caller.grpc(&request).await.refusal(Code::Unavailable);

    let real = network.start_agent(agent(plane, &network.cluster)).await;
    gateway.reports("muster_gateway_endpoint_connected", 1).await;
    reaches(&gateway, REFUSED, gateway.metric(REFUSED).await.unwrap() + 2).await;
    assert_eq!(caller.grpc(&request).await.server(), "edge-0");

    drop(real);
    gateway.reports("muster_gateway_endpoint_connected", 0).await;
    caller.grpc(&request).await.refusal(Code::Unavailable);
    assert_eq!(gateway.metric(LINKED).await, Some(1));
    assert_eq!(impostor.metric("muster_agent_requests_total").await, Some(0));
    impostor.logged("the TLS handshake failed").await;
}

#[tokio::test]
async fn links_that_would_verify_alike_are_broken_by_name() {
    let (closed, other_ca) =
        (ReservedPort::new(), BASE64_STANDARD.encode(Authority::new("other").certificate()));
    let dialled = |name, expected| {
        Policy::to(name, &[closed.address], "games").with("metadata.annotations", server_name(expected))
    };
    let linked = |name, link: &str, expected| {
        dialled(name, expected)
            .with("spec.connectionInfo.allocationEndpoints", json!([format!("link://{link}")]))
    };
    let policies = [
        linked("twin-a", "a", "agent.svc"),
        linked("twin-b", "b", "Agent.svc."),
        linked("own-ca", "c", "agent.svc").with("spec.connectionInfo.serverCa", other_ca),
        linked("owner", "d", ""),
        linked("borrower", "e", "d"),
        dialled("dialled", "shared.svc"),
        linked("like-dialled", "f", "shared.svc"),
        dialled("moving", "moving.svc"),
        linked("moved", "g", "moving.svc").with("spec.connectionInfo.clusterName", "moving"),
        linked("moved-too", "g", "moving.svc").with("spec.connectionInfo.clusterName", "moving"),
    ];
    let gateway = gateway_at(&ReservedPort::new(), &policies).await;
    assert_eq!(gateway.metric("muster_policy_errors").await, Some(4));
    for (other, name, link) in [
        ("twin-b", "agent.svc", "a"),
        ("twin-a", "agent.svc", "b"),
        ("owner", "d", "e"),
        ("dialled", "shared.svc", "f"),
    ] {
        let problem = format!(
            "default/{other} has the same CA and server name ({name}), so it could pose as link://{link};"
        );
        assert!(gateway.log().contains(&problem), "{}", gateway.log());
    }
}

#[tokio::test]
async fn each_set_of_credentials_gets_a_link_though_one_always_fails() {
    let (plane, games, network) = edge().await;
    let policy = |name| network.policy("edge", &games).with("metadata.name", name);
    let policies = [
        policy("a").with("metadata.annotations", server_name("wrong")).with("spec.priority", 2),
        policy("b"),
        policy("c").with("metadata.annotations", server_name("127.0.0.1")),
        policy("d"),
    ];
    let gateway = network.gateway(Launch::gateway_for(&policies)).flag("--link-wait", "0s").start().await;
    let agent = network.start_agent(Launch::agent(plane)).await;
    gateway.reports("muster_gateway_endpoint_connected", 2).await;
    agent.reports("muster_agent_links", 2).await;
    reaches(&gateway, REFUSED, 1).await;
    assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.server(), "edge-0");
}

#[tokio::test]
async fn a_link_that_goes_silent_is_replaced() {
    let (plane, games, network) = edge().await;
    let port = ReservedPort::new();
    let mut second_way = Proxy::start(port.address).await;
    second_way.set(Link::Refuse).await;
    let mut first_way = Proxy::start(port.address).await;
    let ways = format!("{},{}", first_way.address(), second_way.address());
    let _agent = network.agent(Launch::agent(plane)).flag("--link-to", ways).start().await;
    let gateway = Launch::gateway_for(&[network.policy("edge", &games)]).flag("--silence-timeout", "3s");
    let gateway = gateway.flag("--link-listen", port.address.to_string()).start().await;
    gateway.reports(LINKS, 1).await;

    // Neither end is told, as when a NAT forgets a connection.
    first_way.set(Link::Blackhole).await;
    status_says(&gateway, "its link ended or went silent").await;
    second_way.set(Link::Forward).await;
    gateway.reports("muster_gateway_endpoint_connected", 1).await;
    assert_eq!(gateway.caller().grpc(&multi_cluster("default")).await.server(), "edge-0");
}

#[tokio::test]
async fn an_agent_is_told_what_it_has_dialled_and_loses_its_link_with_its_trust() {
    let (plane, games, network) = edge().await;
    let (port, folder) = (ReservedPort::new(), Scratch::new());
    let gateway = gateway_at(&port, &[network.policy("edge", &games)]).await;
    let stranger = Launch::agent(plane).flag("--link-to", format!("{},{}", port.address, gateway.address));
    let stranger = stranger.start().await;
    stranger.logged("has no usable policy with the endpoint link://cluster-").await;
    stranger.logged("did not answer as a gateway's --link-listen does").await;

    let agent = network.agent(Launch::agent(plane)).tls(&TlsFiles::write(&folder, Authority::usual()));
    let agent = agent.flag("--link-to", port.address.to_string()).start().await;
    agent.reports("muster_agent_links", 1).await;
    folder.write("ca.crt", Authority::new("other").certificate());
    agent.reports("muster_agent_links", 0).await;
    status_says(&gateway, "rejected our certificate").await;
}

/// Stays until the gateway closes the connection.
async fn prove_nothing(port: SocketAddr, number: usize, name: &str) {
    let greeting =
        [b"MUSTER/1", &(number as u64).to_be_bytes()[..], &[name.len() as u8], name.as_bytes()].concat();
    let words: [&[u8]; 5] = [b"", b"MUST", b"GET / HTTP/1.1\r\n\r\n", &greeting, &greeting];
    let mut stream = TcpStream::connect(port).await.unwrap();
    stream.write_all(words[number % words.len()]).await.ok();
    stream.read_to_end(&mut Vec::new()).await.ok();
}

#[tokio::test]
async fn ten_thousand_connections_that_prove_nothing_disturb_no_link_and_keep_no_agent_out() {
    const LIMIT: usize = 2 * 1024;
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
    let (plane, games, network) = edge().await;
    let (port, folder) = (ReservedPort::new(), Scratch::new());
    let tls = TlsFiles::write(&folder, Authority::usual());
    let agent = || network.agent(Launch::agent(plane)).tls(&tls).flag("--link-to", port.address.to_string());
    let gateway = gateway_at(&port, &[network.policy("edge", &games)]).await;
    let first = agent().start().await;
    gateway.reports("muster_gateway_endpoint_connected", 1).await;

    let (opened, has_linked, is_over) = (Cell::new(0), Cell::new(false), Cell::new(false));
    let flood = async {
        let numbers = (0..).take_while(|number| *number < 10_000 || !has_linked.get());
        let open = |number| {
            opened.set(number);
            prove_nothing(port.address, number, &network.cluster)
        };
        stream::iter(numbers).for_each_concurrent(LIMIT + 500, open).await;
        is_over.set(true);
    };
    let keep_calling = async {
        let (caller, request, mut most) = (gateway.caller(), reusing("default"), 0);
        while !is_over.get() {
            assert_eq!(caller.grpc(&request).await.server(), "edge-0");
            most = most.max(gateway.metric(UNPROVEN).await.unwrap());
        }
        most
    };
    let link_another = async {
        eventually("the port to be full", async || opened.get(), |opened| *opened > 2 * LIMIT).await;
        let second = agent().start().await;
        second.reports("muster_agent_links", 1).await;
        has_linked.set(true);
        second
    };
    let ((), most, _second) = tokio::join!(flood, keep_calling, link_another);

    assert!((LIMIT / 2..=LIMIT + 1).contains(&most), "{most} at once");
    assert!(gateway.metric("muster_gateway_link_connections_total{outcome=evicted}").await > Some(0));
    assert_eq!(first.metric("muster_agent_link_dials_total{outcome=linked}").await, Some(1));
    assert_eq!(gateway.attempts("").await, gateway.attempts("outcome=allocated").await);
    gateway.reports(LINKS, 2).await;
    gateway.reports(UNPROVEN, 0).await;
}

#[tokio::test]
async fn what_cannot_dial_a_link_says_so() {
    for (words, want) in [
        ("allocate --server link://edge", "cannot be dialled"),
        ("gateway --local-agent link://edge", "cannot be dialled"),
        ("agent --cluster-name edge --gateway link://hub", "cannot be dialled"),
        ("agent --cluster-name edge --link-to link://hub", "cannot be dialled"),
        ("agent --cluster-name edge --roles ping --link-to localhost", "needs the role allocator"),
        ("agent --cluster-name 7 --link-to localhost", "cannot be a number"),
        ("join --region-context a --gateway-context b --endpoint link://edge", "give --link"),
        ("join --region-context a --gateway-context b --link-to localhost", "goes with --link"),
    ] {
        let message = Launch::new(words.split(' ')).run().await.failure();
        assert!(message.contains(want), "{words}: {message}");
    }
}
