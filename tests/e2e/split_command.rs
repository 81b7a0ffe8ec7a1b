//! `muster split`, against a real API server, policy files and `muster dev`.

use serde_json::{Value, json};
use tokio::net::UdpSocket;

use crate::support::{
    Authority, Caller, Cluster, ControlPlane, Launch, Muster, Namespace, Scratch, Server, client_secret,
    eventually, multi_cluster, request,
};

fn split(words: &str, gateways: &[&Muster]) -> Launch {
    let admin = Vec::from_iter(gateways.iter().map(|it| it.admin.to_string())).join(",");
    Launch::new(["split"].into_iter().chain(words.split_whitespace())).flag("--admin", admin)
}

fn split_dev(words: &str, dev: &Muster) -> Launch {
    split(words, &[dev]).flag("--server", dev.address.to_string()).argument("--insecure")
}

/// Waits for the total of the `n`th build to be accepted.
async fn total(gateways: &[&Muster], n: usize, accept: impl Fn(&Value) -> bool) -> Value {
    let read = async || {
        let figures: Value = serde_json::from_str(&split("-o json", gateways).run().await.success()).unwrap();
        figures["totals"][0]["builds"][n].clone()
    };
    eventually("a build's figures", read, accept).await
}

/// The builds 41 and 42, with servers named `old-N` and `new-N`.
async fn with_builds(old: usize, new: usize) -> Cluster {
    let cluster = Cluster::start(ControlPlane::shared().await, "east", 0).await;
    for (name, build, count) in [("old", "41", old), ("new", "42", new)] {
        let labels = json!({ "build": build, "agones.dev/fleet": name, "agones.dev/gameserverset": name });
        let servers = Server::many(name, count).map(|it| it.with("metadata.labels", labels.clone()));
        cluster.games.add_servers(servers).await;
    }
    cluster
}

async fn annotation(hub: &Namespace, policy: &str) -> Value {
    hub.api.get(&hub.policy_path(policy)).await["metadata"]["annotations"]["muster.dev/split"].clone()
}

#[tokio::test]
async fn a_canary_is_set_measured_over_replicas_rolled_back_and_removed() {
    let (plane, east) = (ControlPlane::shared().await, with_builds(8, 4).await);
    let hub = plane.namespace("hub").await;
    hub.add_policy(east.policy()).await;
    let start = || Launch::gateway(plane).flag("--watch-namespace", &hub.name).start();
    let (one, other) = tokio::join!(start(), start());
    let gateways = [&one, &other];
    let order = |words| {
        split(words, &gateways)
            .flag("--kubeconfig", plane.kubeconfig())
            .flag("--policy-namespace", &hub.name)
            .run()
    };
    for gateway in gateways {
        gateway.reports("muster_gateway_cluster_servers{state=ready}", 12).await;
    }

    let mistyped = order("set biuld 41=90 42=10").await.failure();
    assert!(mistyped.contains("label biuld=41 or biuld=42, so the change is undone"), "{mistyped}");
    assert_eq!(annotation(&hub, "east").await, Value::Null);
    let absent = order("set build 41=90 43=10").await;
    assert!(absent.stderr.contains("build=43 has weight, but no Ready server in east"), "{absent:?}");
    assert!(absent.success().contains("east: build: 41=90, 43=10 (was no split)"));

    order("set build 41=0 42=1").await.success();
    let mut matches = Vec::new();
    for gateway in gateways {
        matches.push(gateway.caller().grpc(&multi_cluster(&hub.name)).await.server().to_owned());
    }
    east.games.set_state(&matches[0], "Unhealthy").await;
    east.games.set_state(&east.games.in_state("Ready").await[0], "Unhealthy").await;
    let servers = json!({ "ready": 1, "allocated": 1, "unhealthy": 2, "unhealthyInMatch": 1 });
    assert_eq!(total(&gateways, 1, |it| it["servers"] == servers).await["served"], 2);

    order("end 41").await.success();
    assert_eq!(annotation(&hub, "east").await, "build: 41=100, 42=0");
    for gateway in gateways.repeat(3) {
        assert!(gateway.caller().grpc(&multi_cluster(&hub.name)).await.server().starts_with("old"));
    }
    assert!(order("remove").await.failure().contains("build=42 has 1 Ready and 1 Allocated"));
    for n in 0..4 {
        east.games.api.delete(&east.games.server_path(&format!("new-{n}"))).await;
    }
    eventually("the removal", async || order("remove").await, |it| it.status.success()).await;
    assert_eq!(annotation(&hub, "east").await, Value::Null);
}

#[tokio::test]
async fn a_clusters_second_policy_is_split_too_and_another_teams_is_only_named() {
    let (east, folder) = (with_builds(1, 1).await, Scratch::new());
    let secret = client_secret(&Authority::usual().client());
    let second = east.fallback().with("metadata.name", "second").0;
    let mut chess = vec![east.policy().0, secret.clone()];
    chess.iter_mut().for_each(|item| item["metadata"]["namespace"] = "chess".into());
    let items = [vec![east.policy().0, second, secret], chess].concat();
    let text = json!({ "kind": "List", "items": items }).to_string();
    let file = folder.write("policies.json", &text);
    let gateway = Launch::gateway_with_files(&file).start().await;
    gateway.reports("muster_gateway_cluster_servers{state=ready}", 2).await;
    let order = |words| split(words, &[&gateway]).flag("--policies", &file).run();

    assert!(order("set build 41=9 42=1").await.failure().contains("--policy-namespace"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), text);
    let set = order("set build 41=9 42=1 --cluster east --policy-namespace default").await;
    assert!(set.stderr.contains("chess/east also leads to the servers of"), "{set:?}");
    assert!(set.success().contains("default/second: build: 41=9, 42=1"));
    assert_eq!(std::fs::read_to_string(&file).unwrap().matches("muster.dev/split").count(), 2);
    assert_eq!(total(&[&gateway], 0, Value::is_object).await["servers"]["ready"], 1);
}

#[tokio::test]
async fn the_demos_canary_gets_matches_only_where_it_is_given_weight_and_its_crash_shows() {
    let dev = Launch::server("dev").argument("--canary").start().await;
    let caller = Caller::plaintext(dev.address);
    for _ in 0..10 {
        assert!(caller.rest(&request("default")).await.server().starts_with("demo"));
    }
    split_dev("set build 1=0 2=1 --policy-labels region=ap-south", &dev).run().await.success();
    assert!(caller.rest(&request("default")).await.server().starts_with("demo"));
    let mut south = multi_cluster("default");
    south["multiClusterSetting"]["policySelector"] = json!({ "matchLabels": { "region": "ap-south" } });
    let game = caller.rest(&south).await;
    assert!(game.server().starts_with("canary"), "{game:?}");

    let address = format!("127.0.0.1:{}", game.body["ports"][0]["port"]);
    UdpSocket::bind("127.0.0.1:0").await.unwrap().send_to(b"crash\n", address).await.unwrap();
    assert_eq!(total(&[&dev], 1, |it| it["servers"]["unhealthyInMatch"] == 1).await["served"], 1);
    split_dev("end 1", &dev).run().await.success();
    assert!(caller.rest(&south).await.server().starts_with("demo"));
}

#[tokio::test]
async fn a_build_that_exits_before_it_is_ready_counts_as_unhealthy_whatever_its_code() {
    let folder = Scratch::new();
    for code in ["0", "7"] {
        let game = json!({ "name": "game", "command": ["/bin/sh", "-c", format!("exit {code}")] });
        let server = json!({ "ports": [{ "name": "default", "containerPort": 7654 }], "template": { "spec": { "containers": [game] } } });
        let template = json!({ "metadata": { "labels": { "build": code } }, "spec": server });
        let metadata = json!({ "name": format!("exits-{code}") });
        let fleet =
            json!({ "kind": "Fleet", "metadata": metadata, "spec": { "replicas": 1, "template": template } });
        folder.write(&format!("{code}.json"), fleet.to_string());
    }
    let dev = Launch::server("dev").flag("-f", folder.path()).start().await;
    let set = split_dev("set build 0=1 7=1", &dev).run().await;
    assert!(set.status.success() && set.stderr.contains("no new match starts there"), "{set:?}");
    for n in 0..2 {
        let build = total(&[&dev], n, |it| it["servers"]["unhealthy"].as_u64() >= Some(3)).await;
        assert_eq!(build["servers"]["unhealthyInMatch"], 0);
    }
}
