//! `muster explain`, `muster status` and the status page.

use std::net::{SocketAddr, TcpListener};
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::Command;
use tokio::time::timeout;

use crate::support::{
    Authority, Caller, Launch, Muster, PATIENCE, Policy, Scratch, client_secret, eventually, request,
};

const MARKUP: &str = "<script>document.title='ran'</script><img src=x>";

/// With three servers a region.
async fn start_dev() -> Muster {
    let game = [env!("CARGO_BIN_EXE_muster"), "demo-game", "--port=$(PORT)", "--region=$(MUSTER_REGION)"];
    let pod = json!({ "spec": { "containers": [{ "name": "game", "command": game }] } });
    let server = json!({ "ports": [{ "name": "default", "containerPort": 7654 }], "template": pod });
    let spec = json!({ "replicas": 3, "template": { "spec": server } });
    let (fleet, folder) =
        (json!({ "kind": "Fleet", "metadata": { "name": "duel" }, "spec": spec }), Scratch::new());
    Launch::server("dev").flag("-f", folder.write("fleet.json", fleet.to_string())).start().await
}

/// Its one cluster is drained, and its other policy is broken. Both bear hostile text.
async fn start_drained(endpoint: SocketAddr) -> Muster {
    let policy = |name: &str, metadata: Value, weight: i32| {
        let info = json!({ "clusterName": name, "namespace": "default", "allocationEndpoints": [endpoint], "secretName": "client" });
        let mut policy = json!({
            "apiVersion": "multicluster.agones.dev/v1", "kind": "GameServerAllocationPolicy",
            "metadata": metadata, "spec": { "priority": 1, "weight": weight, "connectionInfo": info },
        });
        policy["metadata"]["name"] = name.into();
        Policy(policy)
    };
    let drain = json!({ "annotations": { "muster.dev/drain": format!("{MARKUP}\u{1b}[2J") } });
    let secret = client_secret(&Authority::usual().client())["metadata"]["name"].clone();
    let policies =
        [policy("paris", drain, 1), policy("rome", json!({ "labels": { "note": "<b>bold</b>" } }), -1)];
    Launch::gateway_for(&policies.map(|it| it.with("spec.connectionInfo.secretName", secret.clone())))
        .start()
        .await
}

fn admin(muster: &Muster) -> String {
    let log = muster.log();
    let mut entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    entries.find(|entry| entry["message"] == "listening").unwrap()["admin"].as_str().unwrap().into()
}

/// A client command, aimed at both ports of `muster`.
fn command(muster: &Muster, words: &str) -> Launch {
    let launch = Launch::new(words.split(' ')).variable("MUSTER_ADMIN", admin(muster));
    launch.variable("MUSTER_SERVER", muster.address.to_string()).variable("MUSTER_INSECURE", "true")
}

async fn output(muster: &Muster, words: &str) -> String {
    command(muster, words).run().await.success()
}

/// The first line that starts with `start`, with single spaces.
#[track_caller]
fn line(text: &str, start: &str) -> String {
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines
        .find(|line| line.starts_with(start))
        .unwrap_or_else(|| panic!("no line starts with {start:?}:\n{text}"))
}

/// The page's document, once Chromium has loaded it, and what Chromium logged.
pub(crate) async fn browse(muster: &Muster) -> (String, String) {
    let profile = Scratch::new();
    let mut chromium = Command::new("chromium");
    // Its sandbox does not start as root, which tests in a container are.
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--no-proxy-server",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]);
    chromium
        .args(["--enable-logging=stderr", "--dump-dom"])
        .arg(format!("--user-data-dir={}", profile.path().display()));
    chromium.arg(format!("http://{}/?paused", admin(muster))).stdin(Stdio::null()).kill_on_drop(true);
    let output =
        timeout(PATIENCE, chromium.output()).await.unwrap().expect("chromium, which tests/run installs");
    assert!(output.status.success(), "{output:?}");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8_lossy(&output.stderr).into())
}

#[tokio::test]
async fn a_region_that_is_down_is_named_whether_or_not_its_turn_came() {
    let dev = start_dev().await;
    output(&dev, "dev down eu-west").await;
    dev.logged("endpoint is down").await;
    for flags in ["", " --prefer region=eu-west", " --prefer region=us-east"] {
        let allocated = output(&dev, &format!("allocate{flags}")).await;
        let story = output(&dev, "explain").await;
        line(&story, &line(&allocated, "request").replace("request", "Request"));
        assert!(line(&story, "eu-west").contains("has been down since"), "{story}");
        line(&story, "us-east chosen");
        line(&story, "ap-south not needed");
    }

    let status = async || output(&dev, "status").await;
    let status = eventually("the counts", status, |it| line(it, "us-east up").ends_with(" 0 3")).await;
    for start in [
        "eu-west down",
        "eu-west: it has been down",
        "default/duel ap-south 3 0",
        "default/eu-west eu-west 1 70",
    ] {
        line(&status, start);
    }
    let (page, _) = browse(&dev).await;
    for text in
        ["2 of 3 clusters up", "has been down since", "default/duel", "Allocated duel-", "eu-west skipped"]
    {
        assert!(page.contains(text), "{text}: {page}");
    }
}

#[tokio::test]
async fn a_decision_is_found_by_id_key_or_server_on_any_replica() {
    let (idle, busy) = tokio::join!(start_dev(), start_dev());
    let reply = Caller::plaintext(busy.address).with_key("ticket-7").rest(&request("default")).await;
    output(&busy, "allocate").await;
    // It never accepts, and so never answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (silent_address, both) =
        (silent.local_addr().unwrap().to_string(), [admin(&idle), admin(&busy)].join(","));
    for text in [reply.header("muster-request-id"), "ticket-7", reply.server()] {
        let story = Launch::new(["explain", text, "--admin", &both]).run().await.success();
        line(&story, &format!("Allocated {} in {}", reply.server(), reply.cluster()));
    }

    let partial =
        Launch::new(["explain", "ticket-7", "-o", "json", "--admin", &silent_address, "--admin", &both])
            .run()
            .await;
    assert!(partial.stderr.contains(&format!("did not answer: {silent_address}")), "{partial:?}");
    assert_eq!(serde_json::from_str::<Value>(&partial.success()).unwrap()[0]["server"], reply.server());
    assert!(command(&idle, "explain ticket-7").run().await.failure().contains("last 10,000 decisions"));
    let wrong_port = Launch::new(["status", "--admin", &idle.address.to_string()]).run().await.failure();
    assert!(wrong_port.contains("--admin-listen"), "{wrong_port}");
}

#[tokio::test]
async fn a_dry_run_allocates_nothing() {
    let dev = start_dev().await;
    line(&output(&dev, "explain --dry-run").await, "It would go to");
    let story = output(&dev, "explain --fleet duel --require region!=eu-west --prefer region=ap-south").await;
    line(&story, "It would go to ap-south");
    line(&story, "eu-west ruled out");
    line(&output(&dev, "explain --require region=mars").await, "It would get no server");
    let others = json!({ "matchExpressions": [{ "key": "region", "operator": "NotIn", "values": ["eu-west", "us-east"] }] });
    let spec = json!({ "multiClusterSetting": { "enabled": true, "policySelector": others } });
    let folder = Scratch::new();
    let file =
        folder.write("request.json", json!({ "kind": "GameServerAllocation", "spec": spec }).to_string());
    line(&command(&dev, "explain").flag("-f", file).run().await.success(), "It would go to ap-south");
    for (words, why) in
        [("explain --prefer mars", "muster-prefer"), ("explain some-id --fleet duel", "not both")]
    {
        assert!(command(&dev, words).run().await.failure().contains(why), "{words}");
    }

    let latest = command(&dev, "explain").variable("MUSTER_NAMESPACE", "default").run().await.failure();
    assert!(latest.contains("no decision yet"), "{latest}");
    let status: Value = serde_json::from_str(&output(&dev, "status -o json").await).unwrap();
    assert_eq!([0, 1, 2].map(|at| status["clusters"][at]["fleets"][0]["allocated"].as_u64()), [Some(0); 3]);
    for _ in 0..3 {
        line(&output(&dev, "allocate --require region=ap-south").await, "cluster ap-south");
    }
    let full = command(&dev, "allocate --require region=ap-south").run().await.failure();
    line(&output(&dev, full.split("`muster ").nth(1).unwrap().split('`').next().unwrap()).await, "No server");
}

#[tokio::test]
async fn reasons_and_labels_stay_text_in_the_browser_and_the_terminal() {
    let dev = start_dev().await;
    let gateway = start_drained(dev.address).await;
    assert!(!gateway.caller().rest(&request("default")).await.is_allocated());
    for words in ["status", "explain", "explain --dry-run"] {
        let text = output(&gateway, words).await;
        assert!(text.contains(MARKUP) && !text.contains('\u{1b}'), "{text:?}");
    }
    assert!(line(&output(&gateway, "status").await, "default/rome").contains("skipped: "));

    let (page, log) = browse(&gateway).await;
    assert!(page.contains("&lt;script&gt;document.title") && page.contains("&lt;b&gt;bold"), "{page}");
    assert!(["<script", "<img", "<b>"].iter().all(|tag| !page.contains(tag)), "{page}");
    assert!(!log.contains("Content Security Policy"), "{log}");
}

#[tokio::test]
async fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Launch::new(["completions", shell]).run().await.success();
        assert!(script.contains("explain") && script.contains("dry-run"), "{shell}");
    }
}
