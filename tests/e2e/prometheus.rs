//! The dashboard and alerts in `deploy/monitoring`, against a real Prometheus.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use crate::fleets::support::Fleet;
use crate::support::{
    Caller, Cluster, ControlPlane, Launch, Muster, Policy, Prometheus, Reply, Scratch, Server, eventually,
    multi_cluster, promtool, request,
};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/monitoring")
}

fn read(file: &str) -> String {
    fs::read_to_string(folder().join(file)).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

fn rules() -> Vec<Value> {
    let file: Value = serde_saphyr::from_str(&read("alerts.yaml")).unwrap();
    items(&file["groups"]).flat_map(|group| items(&group["rules"])).cloned().collect()
}

/// Each panel's title with each of its queries, as Grafana would send them.
fn dashboard_queries() -> Vec<(String, String)> {
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    let fill = |query: String| query.replace("$__rate_interval", "5m").replace("$cluster", ".*");
    let targets = items(&dashboard["panels"]).flat_map(|it| items(&it["targets"]).map(move |to| (it, to)));
    targets.map(|(panel, target)| (text(&panel["title"]), fill(text(&target["expr"])))).collect()
}

fn metrics_in(source: &str) -> impl Iterator<Item = String> {
    let words = source.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("muster_") || word.starts_with("agones_")).map(str::to_owned)
}

/// The names inherited from Agones break Prometheus' conventions, and cannot change.
async fn lint(server: &Muster) {
    let page = server.metrics_page().await;
    let is_inherited = |line: &&str| metrics_in(line).next().is_some_and(|name| name.starts_with("agones_"));
    let own: String = page.split_inclusive('\n').filter(|line| !is_inherited(line)).collect();
    assert!(own.contains("muster_"), "{page}");
    promtool(&folder(), &["check", "metrics"], &own);
}

#[test]
fn every_alert_passes_its_tests() {
    promtool(&folder(), &["check", "rules", "--lint-fatal", "alerts.yaml"], "");
    promtool(&folder(), &["test", "rules", "alerts.test.yaml"], "");

    let tests = read("alerts.test.yaml");
    for alert in rules().iter().map(|rule| text(&rule["alert"])) {
        assert!(tests.contains(&format!("alertname=\"{alert}\"")), "no test makes {alert} fire");
    }
}

#[tokio::test]
async fn the_dashboard_and_the_alerts_have_data_and_the_generated_page_of_metrics_is_fresh() {
    let plane = ControlPlane::shared().await;
    let (east, west) =
        tokio::join!(Cluster::start(plane, "east", 1), Fleet::stocked(json!({ "replicas": 3 })));
    let buffer =
        json!({ "type": "Buffer", "buffer": { "bufferSize": 2, "minReplicas": 3, "maxReplicas": 3 } });
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": { "name": "arena" },
        "spec": { "fleetName": "arena", "policy": buffer },
    });
    let autoscalers =
        format!("/apis/autoscaling.agones.dev/v1/namespaces/{}/fleetautoscalers", west.games.name);
    west.games.api.create(&autoscalers, &autoscaler).await;

    let page = west.agent.metrics_page().await;
    let name = page.split("{cluster=\"").nth(1).unwrap().split('"').next().unwrap();
    let standby = Launch::controller(plane, &west.games).flag("--cluster-name", name).start().await;
    let split = json!({ "muster.dev/split": "agones.dev/fleet: arena=1" });
    let second = Policy::new(name, &[west.agent.address], &west.games).with("metadata.annotations", split);
    let policies = [east.policy(), second.with("spec.priority", 2)];
    let files = Scratch::new();
    let callers = files.write("callers.yaml", "callers: [{name: client, namespaces: '*'}]");
    let (one, two) = tokio::join!(
        Launch::gateway_for(&policies).start(),
        Launch::gateway_for(&policies).flag("--callers", &callers).start()
    );
    let hub = plane.namespace("hub").await;
    let third =
        Launch::gateway(plane).flag("--watch-namespace", &hub.name).flag("--ca-store", "cas").start().await;
    let servers = [&one, &two, &third, &east.agent, &west.agent, &standby];
    let prometheus = Prometheus::scraping(&servers).await;

    assert_eq!(one.caller().grpc(&multi_cluster("default")).await.cluster(), "east");
    assert_eq!(two.caller().grpc(&multi_cluster("default")).await.cluster(), name);
    let waiter =
        one.caller().with_header((HeaderName::from_static("muster-wait"), HeaderValue::from_static("100ms")));
    let mut nowhere = multi_cluster("default");
    nowhere["gameServerSelectors"] = json!([{ "matchLabels": { "mode": "none" } }]);
    assert!(!waiter.grpc(&nowhere).await.is_allocated());

    // Only a Fleet that fails has a series of that.
    let failed = Server::ready("failed").with("metadata.labels", json!({ "agones.dev/fleet": "broken" }));
    crate::problems::add_fleet(&east.games, "broken", 1).await;
    east.games.add_servers([failed.with("status.state", "Error")]).await;

    let queries = dashboard_queries();
    let named = BTreeSet::from_iter(metrics_in(&(read("alerts.yaml") + &read("dashboard.json"))));
    for query in queries.iter().map(|(_, query)| query).chain(&named) {
        let has_data = |answer: &Result<Vec<f64>, _>| answer.as_ref().is_ok_and(|it| !it.is_empty());
        eventually(query, async || prometheus.query(query).await, has_data).await.unwrap();
    }
    // Replicas report the same facts, which must not be added up.
    for (title, total) in [
        ("Ready servers", 2.0),
        ("Allocated servers", 2.0),
        ("First choice", 0.5),
        ("Ready by fleet", 2.0),
        ("Allocated by fleet", 1.0),
    ] {
        let (_, query) = queries.iter().find(|(panel, _)| panel == title).unwrap();
        let sum = async || prometheus.query(query).await.unwrap().iter().sum::<f64>();
        eventually(title, sum, |sum| (sum - total).abs() < 0.1).await;
    }
    let (dev, listing) =
        tokio::join!(dev_with_a_match(), Launch::agent(plane).flag("--callers", &callers).start());
    listing.caller().grpc(&request(&hub.name)).await.refusal(tonic::Code::ResourceExhausted);
    let servers = [&servers[..], &[&dev, &listing]].concat();
    for server in &servers {
        lint(server).await;
    }
    crate::metrics_page::check(&servers).await;
}

async fn dev_with_a_match() -> Muster {
    let game = [env!("CARGO_BIN_EXE_muster"), "demo-game", "--port=$(PORT)", "--region=$(MUSTER_REGION)"];
    let server =
        Server::new("").with("spec.template.spec.containers", json!([{ "name": "game", "command": game }]));
    let room = json!({ "seats": { "capacity": 2 } });
    let server = server.with("spec.counters", room.clone()).with("spec.lists", room);
    let spec = json!({ "replicas": 1, "template": { "spec": server.0["spec"] } });
    let (files, fleet) =
        (Scratch::new(), json!({ "kind": "Fleet", "metadata": { "name": "a" }, "spec": spec }));
    let dev = Launch::server("dev").flag("-f", files.write("fleet.json", fleet.to_string())).start().await;
    let (caller, request) = (Caller::plaintext(dev.address), multi_cluster("default"));
    eventually("a server", async || caller.rest(&request).await, Reply::is_allocated).await;
    dev
}
