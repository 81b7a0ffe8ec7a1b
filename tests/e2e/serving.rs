//! TLS, and stopping.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tonic::Code;

use crate::support::{
    Authority, Caller, Cluster, ControlPlane, Launch, Link, Muster, Policy, Protocol, Proxy, Scratch,
    TlsFiles, eventually, multi_cluster, request,
};

async fn agent_with(files: &TlsFiles) -> Muster {
    Launch::agent(ControlPlane::shared().await).tls(files).start().await
}

/// Whether a call gets as far as an answer.
async fn is_served(caller: &Caller, protocol: Protocol) -> bool {
    let reply = caller.try_call(protocol, &request("no-such-namespace")).await;
    reply.inspect(|reply| assert_eq!(reply.code, Code::ResourceExhausted)).is_ok()
}

#[tokio::test]
async fn certificates_reload_and_a_bad_pair_keeps_the_old_one() {
    let (folder, old, new) = (Scratch::new(), Authority::new("old"), Authority::new("new"));
    let agent = agent_with(&TlsFiles::write(&folder, &old)).await;
    let caller = |trusted, issuer: &Authority| Caller::tls(agent.address, trusted, Some(&issuer.client()));
    assert!(is_served(&caller(&old, &old), Protocol::Rest).await);

    folder.write("tls.key", new.server().key);
    agent.logged("tls.key").await;
    assert!(is_served(&caller(&old, &old), Protocol::Rest).await);

    TlsFiles::write(&folder, &new);
    let renewed = caller(&new, &new);
    eventually("the new certificates", async || is_served(&renewed, Protocol::Rest).await, |it| *it).await;
    assert!(!is_served(&caller(&new, &old), Protocol::Rest).await);
}

#[tokio::test]
async fn a_gateway_finishes_a_call_in_flight_on_sigterm() {
    let plane = ControlPlane::shared().await;
    let east = Cluster::start(plane, "east", 2).await;
    let mut network = Proxy::start(east.agent.address).await;
    let hub = plane.namespace("hub").await;
    hub.add_policy(Policy::new("east", &[network.address()], &east.games)).await;
    let mut gateway = Launch::gateway(plane).start().await;
    let (caller, request) = (gateway.caller(), multi_cluster(&hub.name));
    assert_eq!(caller.grpc(&request).await.server(), "east-0");

    network.set(Link::HoldReplies).await;
    let (reply, ()) = tokio::join!(caller.grpc(&request), async {
        eventually("the write", async || east.games.allocated().await, |names| names.len() == 2).await;
        gateway.terminate().await;
        network.set(Link::Forward).await;
    });
    assert_eq!(reply.server(), "east-1");
    assert!(gateway.exited().await.success());
}

#[tokio::test]
async fn an_agent_finishes_a_call_in_flight_on_sigterm() {
    let mut east = Cluster::start(ControlPlane::shared().await, "east", 1).await;
    let body = request(&east.games.name).to_string();
    let head = format!(
        "POST /gameserverallocation HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\
         expect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let mut stream = BufReader::new(east.agent.caller().connect("http/1.1").await.unwrap());
    stream.write_all(head.as_bytes()).await.unwrap();
    // The server asks for the body only once the call has begun.
    let mut answer = String::new();
    stream.read_line(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 100"), "{answer}");

    east.agent.terminate().await;
    stream.write_all(body.as_bytes()).await.unwrap();
    stream.read_to_string(&mut answer).await.unwrap();
    assert!(answer.contains("HTTP/1.1 200") && answer.contains("east-0"), "{answer}");
    assert!(east.agent.exited().await.success());
    assert_eq!(east.games.allocated().await, ["east-0"]);
}

#[tokio::test]
async fn callers_get_the_chosen_status_for_no_server_and_a_gateway_still_knows_it() {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("games").await;
    let agent = Launch::agent(plane).flag("--http-unallocated-status-code", "503").start().await;
    let policies = [Policy::new("east", &[agent.address], &games)];
    let gateway = Launch::gateway_for(&policies).flag("--http-unallocated-status-code", "404").start().await;
    for (server, request, status, code) in [
        (&agent, request(&games.name), 503, Code::Unavailable),
        (&gateway, multi_cluster("default"), 404, Code::NotFound),
    ] {
        let (rest, grpc) = (server.caller().rest(&request).await, server.caller().grpc(&request).await);
        assert_eq!((rest.http_status, rest.header("muster-reason")), (status, "full"));
        assert_eq!(rest.refusal(code), grpc.refusal(code));
    }
}
