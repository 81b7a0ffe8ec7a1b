//! The ping role, the address that agents report for it, and `muster ping`.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::support::{ControlPlane, Launch, Muster, PATIENCE, Policy, Scratch, eventually, http_get};

/// With no kubeconfig and no TLS files.
fn ping_role(listen: &str) -> Launch {
    let agent = Launch::server("agent").flag("--cluster-name", "eu-west").flag("--roles", "ping");
    agent.flag("--ping-listen", listen)
}

fn ping_address(agent: &Muster) -> SocketAddr {
    let log = agent.log();
    let entry: Value =
        serde_json::from_str(log.lines().find(|it| it.contains("answering pings")).unwrap()).unwrap();
    entry["address"].as_str().unwrap().parse().unwrap()
}

async fn echo(player: &UdpSocket, server: SocketAddr, text: &str) -> String {
    let mut reply = Vec::with_capacity(1500);
    player.send_to(text.as_bytes(), server).await.unwrap();
    timeout(PATIENCE, player.recv_buf(&mut reply)).await.unwrap().unwrap();
    String::from_utf8(reply).unwrap()
}

/// Without TLS, and with each agent as a region.
async fn gateway_for(regions: &[(&str, &Muster)]) -> Muster {
    let policy = |(name, agent): &(&str, &Muster)| {
        Policy::to(name, &[agent.address], "default").with("metadata.labels", json!({ "region": name }))
    };
    let policies = Vec::from_iter(regions.iter().map(policy));
    Launch::gateway_for(&policies).without_tls().argument("--insecure").start().await
}

fn command(name: &str, gateway: &Muster) -> Launch {
    Launch::new([name, "--insecure"]).flag("--server", gateway.address.to_string())
}

async fn measure(gateway: &Muster) -> Value {
    let finished = command("ping", gateway).flag("-o", "json").run().await;
    serde_json::from_str(&finished.stdout).unwrap_or_else(|_| finished.stderr.into())
}

#[tokio::test]
async fn the_role_alone_answers_both_protocols_over_ipv4_and_ipv6() {
    let mut agent = ping_role("[::]:0").flag("--ping-response", "eu-west").start().await;
    for local in ["127.0.0.1:0", "[::1]:0"] {
        let player = UdpSocket::bind(local).await.unwrap();
        let server = SocketAddr::new(player.local_addr().unwrap().ip(), ping_address(&agent).port());
        assert_eq!(echo(&player, server, "hello").await, "hello");
        assert_eq!(http_get(server, "/").await.unwrap().body(), "eu-west");
        assert_eq!(http_get(server, "/metrics").await.unwrap().body(), "eu-west");
    }
    agent.reports("muster_ping_requests_total{protocol=udp,result=answered}", 2).await;
    agent.reports("muster_ping_requests_total{protocol=http,result=answered}", 4).await;
    agent.signal("TERM");
    assert!(agent.exited().await.success());
}

#[tokio::test]
async fn a_source_over_its_rate_is_not_answered_and_others_are() {
    let agent = ping_role("127.0.0.1:0").flag("--ping-rate", "2").start().await;
    let server = ping_address(&agent);
    // Each from a port of its own.
    for _ in 0..50 {
        UdpSocket::bind("127.0.0.1:0").await.unwrap().send_to(b"again", server).await.unwrap();
    }
    let other = UdpSocket::bind("127.0.0.2:0").await.unwrap();
    assert_eq!(echo(&other, server, "hello").await, "hello");
    agent.reports("muster_ping_requests_total{protocol=udp}", 51).await;
    assert!(agent.metric("muster_ping_requests_total{result=source_limit}").await >= Some(30));
}

#[tokio::test]
async fn bad_flags_are_refused_by_name() {
    let cases = [
        ("--ping-rate", "0", "from 1 to"),
        ("--ping-address", "192.0.2.1:50000", "udp://HOST:PORT"),
        ("--ping-address", "udp://192.0.2.1:50000", "is for the allocator"),
        ("--ping-service", "a/b/c", "NAMESPACE/NAME"),
    ];
    for (flag, value, want) in cases {
        let error = ping_role("127.0.0.1:0").flag(flag, value).run().await.failure();
        assert!(error.contains(flag) && error.contains(want), "{error}");
    }
    let taken = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let error = ping_role(&taken.local_addr().unwrap().to_string()).run().await.failure();
    assert!(error.contains("cannot listen for pings on"), "{error}");
}

#[tokio::test]
async fn a_services_load_balancer_is_followed_and_measured() {
    let plane = ControlPlane::shared().await;
    let namespace = plane.namespace("ping").await;
    let ping = ping_role("127.0.0.1:0").start().await;
    let agent = Launch::agent(plane).flag("--ping-service", format!("{}/ping", namespace.name)).start().await;
    let gateway = gateway_for(&[("eu", &agent)]).await;
    let error = command("ping", &gateway).flag("-o", "header").run().await.failure();
    assert!(
        error.contains("eu: no ping address") && error.contains("no region could be measured"),
        "{error}"
    );

    let services = format!("/api/v1/namespaces/{}/services", namespace.name);
    let spec = json!({ "type": "LoadBalancer", "ports": [{ "port": ping_address(&ping).port(), "protocol": "UDP" }] });
    namespace.api.create(&services, &json!({ "metadata": { "name": "ping" }, "spec": spec })).await;
    let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": "127.0.0.1" }] } } });
    namespace.api.patch(&format!("{services}/ping/status"), &status).await;
    let want = format!("udp://{}", ping_address(&ping));
    eventually("the address", async || measure(&gateway).await, |it| it["regions"][0]["address"] == want)
        .await;

    namespace.api.delete(&format!("{services}/ping")).await;
    eventually("no address", async || measure(&gateway).await, |it| it["header"] == "").await;
}

#[tokio::test]
async fn http_stands_in_where_udp_is_silent() {
    let ping = ping_role("127.0.0.1:0").start().await;
    let silent = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let (udp, http) =
        (format!("udp://{}", silent.local_addr().unwrap()), format!("http://{}/", ping_address(&ping)));
    let agent = Launch::agent(ControlPlane::shared().await).flag("--ping-address", format!("{udp}, {http}"));
    let agent = agent.start().await;
    let gateway = gateway_for(&[("eu", &agent)]).await;
    let complete = |it: &Value| it["regions"][0]["received"] == 5;
    let report = eventually("five replies", async || measure(&gateway).await, complete).await;
    assert_eq!(report["regions"][0]["address"], http);
    assert_eq!(report["regions"][0]["problems"], json!([format!("{udp}: no reply")]));
}

#[tokio::test]
async fn the_regions_of_dev_differ_and_one_that_is_down_is_silent() {
    let game = [env!("CARGO_BIN_EXE_muster"), "demo-game", "--port=$(PORT)", "--region=$(MUSTER_REGION)"];
    let pod = json!({ "spec": { "containers": [{ "name": "game", "command": game }] } });
    let server = json!({ "ports": [{ "name": "default", "containerPort": 7654 }], "template": pod });
    let fleet = json!({ "kind": "Fleet", "metadata": { "name": "mine" }, "spec": { "replicas": 1, "template": { "spec": server } } });
    let folder = Scratch::new();
    let dev = Launch::server("dev").flag("-f", folder.write("game.json", fleet.to_string())).start().await;
    let header = async || command("ping", &dev).flag("-o", "header").run().await.stdout;
    let order = |header: &String| header.replace(|c: char| c.is_ascii_digit() || c == '=' || c == '\n', "");

    let latency = eventually("three regions", header, |it| order(it) == "ap-south,us-east,eu-west").await;
    let allocated = command("allocate", &dev).flag("--latency", latency.trim()).run().await.success();
    assert!(allocated.contains("ap-south"), "{allocated}");

    for (state, want) in [("down", "us-east,eu-west"), ("up", "ap-south,us-east,eu-west")] {
        let outage = Launch::new(["dev", state, "ap-south", "--insecure"]);
        outage.flag("--server", dev.address.to_string()).run().await.success();
        eventually(want, header, |it| order(it) == want).await;
    }
}
