//! Port policies and ranges.

use serde_json::json;

use super::{Site, assert_holds, host_ports};
use crate::support::Server;

#[tokio::test]
async fn each_policy_opens_and_publishes_its_port() {
    let site = Site::new().await;
    let ranges = "7000-7000,voice=9000-9000,both=9100-9100";
    let _agent = site.controller().flag("--port-range", ranges).start().await;
    let ports = json!([
        { "name": "dynamic", "containerPort": 1 },
        { "name": "pair", "containerPort": 2, "protocol": "TCPUDP", "range": "both" },
        { "name": "through", "portPolicy": "Passthrough", "range": "voice" },
        { "name": "static", "portPolicy": "Static", "containerPort": 3, "hostPort": 6000, "protocol": "TCP" },
        { "name": "none", "portPolicy": "None", "containerPort": 4 },
    ]);
    site.bring_up(Server::new("all").with("spec.ports", ports)).await;

    let want = [
        ("dynamic", 1, Some(7000), "UDP"),
        ("pair-tcp", 2, Some(9100), "TCP"),
        ("through", 9000, Some(9000), "UDP"),
        ("static", 3, Some(6000), "TCP"),
        ("none", 4, None, "UDP"),
        ("pair-udp", 2, Some(9100), "UDP"),
    ];
    let published = want.map(|(name, inner, host, _)| json!({ "name": name, "port": host.unwrap_or(inner) }));
    assert_eq!(site.games.servers().await["all"]["status"]["ports"], json!(published));
    let opened = want
        .map(|(_, inner, host, protocol)| json!({ "containerPort": inner, "hostPort": host, "protocol": protocol }));
    assert_holds(&site.games.pod("all").await["spec"]["containers"][0]["ports"], json!(opened));
}

#[tokio::test]
async fn a_range_must_exist_and_have_room_and_gets_its_ports_back() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().flag("--port-range", "7000-7003").start().await;
    let lost = Server::new("lost").with("spec.ports", json!([{ "containerPort": 1, "range": "voice" }]));
    let five: Vec<_> = (1..=5).map(|port| json!({ "containerPort": port })).collect();
    games.add_servers([lost, Server::new("greedy").with("spec.ports", five)]).await;
    site.explains("lost", "Error", "no --port-range named \"voice\"").await;
    site.explains("greedy", "Error", "too small").await;

    for round in 0..8 {
        if round >= 4 {
            let oldest = format!("game-{}", round - 4);
            games.set_state(&oldest, "Shutdown").await;
            site.sees_gone(&oldest).await;
        }
        let name = format!("game-{round}");
        games.add_servers([Server::new(&name)]).await;
        games.reaches(&name, "Starting").await;
    }
    assert_eq!(host_ports(&games.servers().await), [7000, 7001, 7002, 7003]);
}

#[tokio::test]
async fn on_autopilot_the_platform_s_ports_are_published() {
    let site = Site::new().await;
    let games = &site.games;
    let _agent = site.controller().flag("--cloud-product", "gke-autopilot").start().await;
    let ports = json!([{ "name": "a", "containerPort": 9, "protocol": "TCPUDP" }, { "name": "b", "portPolicy": "Passthrough" }]);
    let spread = Server::new("spread").with("spec.scheduling", "Distributed");
    games.add_servers([Server::new("game").with("spec.ports", ports), spread]).await;
    site.explains("spread", "Error", "must be Packed on GKE Autopilot").await;

    const ASSIGNMENT: &str = "autopilot.gke.io/host-port-assignment";
    let annotations =
        json!({ ASSIGNMENT: r#"{"max":8000,"min":7000}"#, "autopilot.gke.io/primary-container": "game" });
    let want = json!({
        "metadata": { "annotations": annotations, "labels": { "agones.dev/port": "autopilot-passthrough" } },
        "spec": {
            "containers": [{ "ports": [{ "hostPort": 1 }, { "hostPort": 2 }, { "hostPort": 1 }] }],
            "securityContext": { "seccompProfile": { "type": "Unconfined" } },
        },
    });
    assert_holds(&games.pod("game").await, want);
    let assigned = json!({ "min": 7000, "max": 8000, "portsAssigned": { "1": 7500, "2": 7100 } }).to_string();
    games
        .api
        .patch(&games.pod_path("game"), &json!({ "metadata": { "annotations": { ASSIGNMENT: assigned } } }))
        .await;
    site.kubelet.start("game").await;
    let want = json!({
        "spec": { "ports": [{ "hostPort": 7500 }, { "hostPort": 7100, "containerPort": 7100 }, { "hostPort": 7500 }] },
        "status": { "ports": [{ "name": "a-tcp", "port": 7500 }, { "port": 7100 }, { "name": "a-udp", "port": 7500 }] },
    });
    assert_holds(&games.reaches("game", "Scheduled").await, want);
}
