//! `muster dev`, with its real games.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::support::{
    Caller, Launch, Muster, PATIENCE, Protocol, Reply, Scratch, eventually, multi_cluster, request,
};

const REGIONS: [&str; 3] = ["eu-west", "us-east", "ap-south"];

fn in_region(namespace: &str, region: &str) -> Value {
    let mut request = multi_cluster(namespace);
    request["multiClusterSetting"]["policySelector"] = json!({ "matchLabels": { "region": region } });
    request
}

async fn tell(game: &Reply, text: &str) -> String {
    assert!(game.is_allocated(), "{game:?}");
    let address = format!("{}:{}", game.body["address"].as_str().unwrap(), game.body["ports"][0]["port"]);
    say_to(&address, text).await
}

async fn say_to(address: &str, text: &str) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let mut answer = Vec::with_capacity(1500);
    socket.connect(address).await.unwrap();
    socket.send(text.as_bytes()).await.unwrap();
    timeout(PATIENCE, socket.recv_buf(&mut answer)).await.unwrap().unwrap();
    String::from_utf8(answer).unwrap()
}

/// Of one server a region.
fn fleet(command: &[&str]) -> Value {
    let pod = json!({ "spec": { "containers": [{ "name": "game", "command": command }] } });
    let server = json!({ "ports": [{ "name": "default", "containerPort": 7654 }], "template": pod });
    json!({ "kind": "Fleet", "metadata": { "name": "mine" }, "spec": { "replicas": 1, "template": { "spec": server } } })
}

async fn start_with(manifest: &Value) -> Muster {
    let folder = Scratch::new();
    Launch::server("dev").flag("-f", folder.write("game.json", manifest.to_string())).start().await
}

/// The demo's game, at three servers in place of ninety.
async fn start_small(idle: &str) -> Muster {
    let game = [env!("CARGO_BIN_EXE_muster"), "demo-game", "--port=$(PORT)", "--region=$(MUSTER_REGION)"];
    start_with(&fleet(&[&game[..], &["--idle", idle]].concat())).await
}

/// The arguments of the welcome text's command that starts with `words`.
fn printed(dev: &Muster, words: &str) -> Launch {
    let welcome = dev.stdout();
    let command =
        welcome.lines().find_map(|line| line.split_once("/muster ").filter(|it| it.1.starts_with(words)));
    Launch::new(command.unwrap().1.split(' '))
}

async fn next_server(caller: &Caller, request: &Value) -> Reply {
    eventually("a server", async || caller.rest(request).await, Reply::is_allocated).await
}

#[tokio::test]
async fn forty_allocations_in_a_row_each_give_a_game_that_answers() {
    let dev = Launch::server("dev").start().await;
    let caller = Caller::plaintext(dev.address);
    let mut games = Vec::new();
    for _ in 0..30 {
        games.push(caller.rest(&in_region("default", "ap-south")).await);
    }
    for protocol in Protocol::BOTH.repeat(20) {
        games.push(caller.call(protocol, &request("default")).await);
    }
    // One more than the Fleet began with.
    games.push(next_server(&caller, &in_region("default", "ap-south")).await);
    let mut answers = BTreeSet::new();
    for game in &games {
        let answer = tell(game, "hi").await;
        assert!(answer.contains(&format!("{} in {}", game.server(), game.cluster())), "{answer}");
        answers.insert(answer);
    }
    assert_eq!(answers.len(), games.len());
}

#[tokio::test]
async fn exit_ends_a_match_and_the_fleet_refills() {
    let dev = start_small("1h").await;
    let caller = Caller::plaintext(dev.address);
    let request = in_region("default", "us-east");
    let first = caller.rest(&request).await;
    assert!(!caller.rest(&request).await.is_allocated());
    assert!(tell(&first, "Exit\r\n").await.starts_with("Goodbye"));
    let second = next_server(&caller, &request).await;
    assert_ne!(second.server(), first.server());
    assert!(tell(&second, "").await.starts_with("Hello"));
}

#[tokio::test]
async fn an_idle_match_ends_by_itself() {
    let dev = start_small("500ms").await;
    let caller = Caller::plaintext(dev.address);
    let request = in_region("default", "us-east");
    let first = caller.rest(&request).await;
    assert_ne!(next_server(&caller, &request).await.server(), first.server());
}

#[tokio::test]
async fn a_region_that_is_down_is_passed_over_and_its_matches_go_on() {
    let dev = start_small("1h").await;
    let caller = Caller::plaintext(dev.address);
    let west = in_region("default", "eu-west");
    let game = caller.rest(&west).await;

    assert!(printed(&dev, "dev down").run().await.success().contains("eu-west is down"));
    assert!(tell(&game, "EXIT").await.contains("eu-west"));
    dev.logged("endpoint is down").await;
    for region in ["us-east", "ap-south"] {
        assert_eq!(caller.rest(&request("default")).await.cluster(), region);
    }

    printed(&dev, "dev up").run().await.success();
    assert_eq!(next_server(&caller, &west).await.cluster(), "eu-west");
}

#[tokio::test]
async fn the_region_with_a_link_goes_down_and_comes_back() {
    const IS_UP: &str = "muster_gateway_cluster_up{cluster=ap-south}";
    let dev = start_small("1h").await;
    assert!(dev.stdout().contains("link://ap-south"), "{}", dev.stdout());
    for (state, is_up) in [("down", 0), ("up", 1)] {
        let outage = Launch::new(["dev", state, "ap-south", "--insecure"]);
        outage.flag("--server", dev.address.to_string()).run().await.success();
        dev.reports(IS_UP, is_up).await;
    }
    let (caller, south) = (Caller::plaintext(dev.address), in_region("default", "ap-south"));
    assert_eq!(next_server(&caller, &south).await.cluster(), "ap-south");
}

#[tokio::test]
async fn a_script_runs_in_each_region_and_no_signal_leaves_it_running() {
    let script = r#"sleep 600 & echo $$ $! > "$0/$MUSTER_REGION"
        curl -sf --noproxy '*' -o /dev/null -d '{}' "127.0.0.1:$AGONES_SDK_HTTP_PORT/ready"; wait"#;
    for signal in ["INT", "TERM", "KILL"] {
        let folder = Scratch::new();
        let mut fleet =
            fleet(&["/bin/sh", "-c", &script.replace("$$", "$$$$"), folder.path().to_str().unwrap()]);
        fleet["metadata"]["namespace"] = "games".into();
        folder.write("fleet.YAML", format!("\u{feff}---\r\nkind: ConfigMap\r\n---\r\n{fleet}\r\n---\r\n"));
        let launch = Launch::server("dev").variable("PATH", std::env::var_os("PATH").unwrap());
        let mut dev = launch.variable("MUSTER_FILE", folder.path()).start().await;
        assert!(dev.stdout().contains("line 2: ConfigMap"), "{}", dev.stdout());
        for region in REGIONS {
            assert_eq!(
                Caller::plaintext(dev.address).rest(&in_region("games", region)).await.cluster(),
                region
            );
        }

        let ids = REGIONS.map(|region| std::fs::read_to_string(folder.path().join(region)).unwrap()).concat();
        let ids = ids.split_whitespace().collect::<Vec<_>>().join(",");
        // A zombie has ended, though nothing may reap it in a container.
        let running = async || {
            let states = Command::new("ps").args(["-o", "stat=", "-p", &ids]).output().unwrap().stdout;
            String::from_utf8(states).unwrap().lines().filter(|state| !state.contains('Z')).count()
        };
        assert_eq!(running().await, 6);
        dev.signal(signal);
        assert_eq!(dev.exited().await.success(), signal != "KILL");
        eventually("the games to end", running, |count| *count == 0).await;
    }
}

#[tokio::test]
async fn a_game_that_cannot_come_up_is_explained() {
    for (command, why) in
        [(&["/no/such/game"][..], "cannot run"), (&["/bin/sh", "-c", "exit 7"], "status: 7")]
    {
        let welcome = start_with(&fleet(command)).await.stdout();
        assert!(welcome.contains("0 Ready") && welcome.contains(why), "{welcome}");
    }
    let folder = Scratch::new();
    let file = folder.write("game.yaml", format!("# No command\n{}", fleet(&[])));
    let message = Launch::server("dev").flag("-f", file).run().await.failure();
    assert!(message.contains("game.yaml: line 2") && message.contains("needs a command"), "{message}");
}

#[tokio::test]
async fn the_command_that_dev_prints_gets_servers_for_people_and_scripts() {
    let dev = start_small("1h").await;
    let allocate = || printed(&dev, "allocate");

    let text = allocate().flag("--policy-selector", "region=us-east").run().await.success();
    assert!(text.contains("cluster  us-east") && text.contains("address  127.0.0.1:"), "{text}");

    let folder = Scratch::new();
    let file = folder.write("request.yaml", "\u{feff}metadata:\r\n  labels:\r\n    mode: duel\r\n");
    let json = allocate().flag("-f", file).flag("-o", "json").run().await.success();
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["metadata"]["labels"]["mode"], "duel");

    let none = allocate().flag("--fleet", "no-such-fleet").flag("-o", "json").run().await;
    assert_eq!(none.status.code(), Some(3), "{none:#?}");
    assert_eq!(serde_json::from_str::<Value>(&none.stdout).unwrap()["code"], 8);
}

/// Aimed at `dev` by variables alone, so that the words stay as people type them.
fn typed(dev: &Muster, words: &str) -> Launch {
    Launch::new(words.split_whitespace())
        .variable("MUSTER_SERVER", dev.address.to_string())
        .variable("MUSTER_INSECURE", "true")
        .variable("MUSTER_ADMIN", dev.admin.to_string())
}

#[tokio::test]
async fn the_example_fleet_runs_and_a_key_gets_its_server_again() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/examples/fleet.yaml");
    let dev = Launch::server("dev").flag("-f", example).start().await;
    let game = Caller::plaintext(dev.address).rest(&in_region("default", "us-east")).await;
    assert!(tell(&game, "hi").await.contains("in us-east"));

    let allocate = |key| {
        // That value of the variable is meant for `muster get`.
        let launch = typed(&dev, "allocate -o json --wait 60s").variable("MUSTER_STATE", "unhealthy,error");
        launch.flag("-l", "agones.dev/fleet in (demo, duel)").flag("--idempotency-key", key).run()
    };
    let mut servers = Vec::new();
    for key in ["-secret 1", "-secret 1", "-secret 2"] {
        servers.push(
            serde_json::from_str::<Value>(&allocate(key).await.success()).unwrap()["gameServerName"].take(),
        );
    }
    assert!(servers[0] == servers[1] && servers[1] != servers[2], "{servers:?}");
    let refused = allocate("secret\n3").await;
    assert!(refused.stdout.contains("--idempotency-key must be one line"), "{refused:#?}");
    let help = typed(&dev, "allocate --help").variable("MUSTER_IDEMPOTENCY_KEY", "secret").run().await;
    assert!(!format!("{refused:?}{help:?}{}", dev.log()).contains("secret"));
}

#[tokio::test]
async fn each_line_of_a_game_names_its_region_and_server() {
    let script = "printf 'half '; echo line; echo oops >&2; printf 'last words'; exit 7";
    let dev = start_with(&fleet(&["/bin/sh", "-c", script])).await;
    for region in REGIONS {
        let has = |text: &str, end: &str| {
            text.lines().any(|line| line.starts_with(&format!("[{region} mine-")) && line.ends_with(end))
        };
        let all = |(out, log): &(String, String)| {
            has(out, "] half line") && has(out, "] last words") && has(log, "] oops")
        };
        eventually("the game's lines", async || (dev.stdout(), dev.log()), all).await;
    }
}
