//! `muster allocate` and `muster load`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Authority, Cluster, ControlPlane, Launch, ReservedPort, Scratch, Server, eventually};

fn calling(command: &str, cluster: &Cluster, folder: &Scratch) -> Launch {
    let client = Authority::usual().client();
    Launch::new([command, "--server", &cluster.agent.address.to_string()])
        .flag("--namespace", &cluster.games.name)
        .flag("--tls-cert", folder.write("client.crt", client.certificate))
        .flag("--tls-key", folder.write("client.key", client.key))
        .flag("--server-ca", folder.write("ca.crt", Authority::usual().certificate()))
}

async fn test_fleet(servers: usize) -> Cluster {
    let plane = ControlPlane::shared().await;
    let games = plane.namespace("east").await;
    let labelled = |server: Server| server.with("metadata.labels", json!({ "use": "test" }));
    games.add_servers(Server::many("east", servers).map(labelled)).await;
    Cluster { name: "east", games, agent: Launch::agent(plane).start().await }
}

fn loading(cluster: &Cluster, folder: &Scratch) -> Launch {
    calling("load", cluster, folder).flag("--selector", "use=test").flag("--output", "json")
}

#[tokio::test]
async fn allocate_calls_an_agent_over_mutual_tls() {
    let east = Cluster::start(ControlPlane::shared().await, "east", 1).await;
    let folder = Scratch::new();
    let allocate = calling("allocate", &east, &folder);
    assert_eq!(allocate.run().await.success(), "server   east-0\naddress  192.0.2.1:7001\n");
    assert_eq!(east.games.allocated().await, ["east-0"]);
}

#[tokio::test]
async fn allocate_says_which_server_it_could_not_reach() {
    let port = ReservedPort::new();
    let address = port.address.to_string();
    let message = Launch::new(["allocate", "--insecure", "--server", &address]).run().await.failure();
    assert!(message.contains(&address) && message.contains("refused"), "{message}");
}

#[tokio::test]
async fn load_counts_every_call_in_either_loop() {
    for pace in [["--callers", "3"], ["--rate", "500"]] {
        let east = test_fleet(8).await;
        let folder = Scratch::new();
        let load = || loading(&east, &folder).flag(pace[0], pace[1]).argument("--keep");
        let summary: Value =
            serde_json::from_str(&load().flag("--count", "6").run().await.success()).unwrap();
        assert_eq!([&summary["sent"], &summary["allocated"], &summary["distinct"]], [6, 6, 6], "{summary}");
        assert!(summary["p50Ms"].as_f64() <= summary["p999Ms"].as_f64() && summary["p50Ms"].is_number());

        let finished = load().flag("--count", "5").run().await;
        let summary: Value = serde_json::from_str(&finished.stdout).unwrap();
        assert_eq!(
            (finished.status.code(), &summary["errors"]),
            (Some(1), &json!({ "RESOURCE_EXHAUSTED": 3 }))
        );
        assert_eq!(east.games.allocated().await.len(), 8);

        let (_, run) = summary["cleanup"].as_str().unwrap().split_once("--selector muster-load=").unwrap();
        let servers = east.games.servers().await;
        let of_run = servers.values().filter(|server| server["metadata"]["labels"]["muster-load"] == run);
        assert_eq!((of_run.count(), &summary["leftAllocated"]), (2, &json!(2)));
    }
}

#[tokio::test]
async fn load_needs_a_selector_and_gives_back_what_it_took() {
    let east = test_fleet(8).await;
    let folder = Scratch::new();
    let message = calling("load", &east, &folder).flag("--callers", "1").run().await.failure();
    assert!(message.contains("--fleet"), "{message}");

    let load =
        loading(&east, &folder).flag("--callers", "3").flag("--count", "6").argument("--idempotency-keys");
    let summary: Value = serde_json::from_str(&load.run().await.success()).unwrap();
    assert_eq!(
        [&summary["givenBack"], &summary["leftAllocated"], &summary["inDoubt"]],
        [6, 0, 0],
        "{summary}"
    );
    assert_eq!(
        [east.games.in_state("Shutdown").await.len(), east.games.in_state("Ready").await.len()],
        [6, 2]
    );
}

#[tokio::test]
async fn an_interrupted_load_gives_back_the_servers_that_it_holds() {
    let east = test_fleet(4).await;
    let folder = Scratch::new();
    let load = loading(&east, &folder).flag("--rate", "50").flag("--duration", "5m").flag("--hold", "5m");
    let mut load = load.spawn();
    eventually("four servers", async || east.games.allocated().await, |names| names.len() == 4).await;
    load.signal("INT");
    load.exited().await;
    let summary: Value = serde_json::from_str(&load.stdout()).unwrap();
    assert_eq!([&summary["givenBack"], &summary["leftAllocated"]], [4, 0], "{summary}");
    assert_eq!(east.games.in_state("Shutdown").await.len(), 4);
}

#[tokio::test]
async fn load_claims_no_more_than_its_rate_and_starts_no_call_after_its_duration() {
    let east = test_fleet(2).await;
    let folder = Scratch::new();
    let load = || loading(&east, &folder);
    let summary = async |load: Launch| serde_json::from_str::<Value>(&load.run().await.success()).unwrap();

    let open = summary(load().flag("--rate", "2").flag("--count", "1")).await;
    assert!(open["rate"].as_f64().unwrap() <= 2.0, "{open}");
    let paused = summary(load().flag("--callers", "1").flag("--pause", "3s").flag("--duration", "1s")).await;
    assert_eq!(paused["sent"], 0);
}

#[tokio::test]
async fn a_key_given_in_place_of_its_path_is_not_printed() {
    let client = Authority::usual().client();
    let port = ReservedPort::new();
    let folder = Scratch::new();
    let certificate = folder.write("tls.crt", &client.certificate);
    let allocate = || Launch::new(["allocate", "--server", &port.address.to_string()]);
    let gateway = || Launch::server("gateway").flag("--policies", "p.yaml").flag("--client-ca", &certificate);
    for key in [client.key.clone(), BASE64_STANDARD.encode(&client.key)] {
        let secret = &key[30..80];
        for command in [&allocate as &dyn Fn() -> Launch, &gateway] {
            let command = || command().flag("--tls-cert", &certificate);
            let in_variable = || command().variable("MUSTER_TLS_KEY", &key);
            for launch in [command().flag("--tls-key", &key), in_variable()] {
                let message = launch.run().await.failure();
                assert!(message.contains("not its PEM text") && !message.contains(secret), "{message}");
            }
            assert!(!in_variable().argument("--help").run().await.success().contains(secret));
        }
    }
}
