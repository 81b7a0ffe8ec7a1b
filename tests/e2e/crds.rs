//! What an API server makes of the output of `muster crds`.

use http::{Method, Request};
use muster_model::resources::{FleetAutoscaler, GameServer};
use serde_json::{Value, json};

use crate::support::{ControlPlane, Launch, Namespace, Policy, ReservedPort, Server};

async fn namespace() -> Namespace {
    ControlPlane::shared().await.namespace("crds").await
}

/// The object as it would be stored, or the reason why not.
async fn dry_run(namespace: &Namespace, path: &str, object: &Value) -> Result<Value, String> {
    let path = format!("{path}?dryRun=All&fieldValidation=Strict");
    let answer = namespace.api.call(Method::POST, &path, object).await.unwrap();
    if answer.status.is_success() { Ok(answer.body) } else { Err(answer.body["message"].to_string()) }
}

/// The first row that `kubectl get` would print, as `column=cell`, without its age.
async fn first_row(namespace: &Namespace, path: &str) -> String {
    let request = Request::get(path).header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1");
    let table = namespace.api.send(request.body(Vec::new()).unwrap()).await.unwrap().body;
    let (age, columns) = table["columnDefinitions"].as_array().unwrap().split_last().unwrap();
    assert_eq!(age["name"], "Age");
    let cells = columns.iter().zip(table["rows"][0]["cells"].as_array().unwrap());
    let cells: Vec<_> = cells.map(|(column, cell)| format!("{}={cell}", column["name"])).collect();
    cells.join(" ").replace('"', "")
}

#[tokio::test]
async fn kubectl_shows_columns_and_selects_by_state_and_node() {
    let games = namespace().await;
    let other = Server::ready("b").with("status.state", "Allocated").with("status.nodeName", "node-2");
    games.add_servers([Server::ready("a"), other]).await;
    let row = first_row(&games, &games.server_path("")).await;
    assert_eq!(row, "Name=a State=Ready Address=192.0.2.1 Port=7001 Node=node-1");
    for selector in ["status.state=Allocated", "status.nodeName=node-2"] {
        let row = first_row(&games, &format!("{}?fieldSelector={selector}", games.server_path(""))).await;
        assert!(row.starts_with("Name=b "), "{row}");
    }

    let port = ReservedPort::new();
    games.add_policy(Policy::new("east", &[port.address], &games)).await;
    let want = format!(
        "Name=east Cluster=east Priority=1 Weight=100 Endpoint={} Target={}",
        port.address, games.name
    );
    assert_eq!(first_row(&games, &games.policy_path("")).await, want);
}

#[tokio::test]
async fn a_game_server_has_a_fixed_scale_and_no_status_subresource() {
    let games = namespace().await;
    games.add_servers([Server::ready("a")]).await;
    let path = games.server_path("a");

    let scale = games.api.get(&format!("{path}/scale")).await;
    assert_eq!([&scale["spec"]["replicas"], &scale["status"]["replicas"]], [1, 1]);
    let two = json!({ "spec": { "replicas": 2 } });
    assert_eq!(games.api.call(Method::PATCH, &format!("{path}/scale"), &two).await.unwrap().status, 422);

    assert_eq!(
        games.api.call(Method::GET, &format!("{path}/status"), &Value::Null).await.unwrap().status,
        404
    );
    let both = json!({ "metadata": { "labels": { "mode": "duel" } }, "status": { "state": "Allocated" } });
    let stored = games.api.patch(&path, &both).await;
    assert_eq!([&stored["metadata"]["labels"]["mode"], &stored["status"]["state"]], ["duel", "Allocated"]);
}

#[tokio::test]
async fn only_counts_and_replicas_get_defaults() {
    let games = namespace().await;
    let spec =
        json!({ "template": {}, "ports": [{}], "health": {}, "counters": { "a": {} }, "lists": { "a": {} } });
    let status = json!({ "ports": [{}], "players": {}, "lists": { "a": { "values": null } } });
    let server = Server::ready("a").with("spec", spec).with("status", status);
    let stored = dry_run(&games, &games.server_path(""), &server.0).await.unwrap();

    let lists = json!({ "a": { "capacity": 1000, "values": [] } });
    let want = json!({
        "template": {}, "ports": [{}], "health": {}, "counters": { "a": { "count": 0, "capacity": 1000 } },
        "lists": lists, "immutableReplicas": 1,
    });
    assert_eq!(stored["spec"], want);
    assert_eq!(
        stored["status"],
        json!({ "ports": [{}], "players": {}, "lists": lists, "immutableReplicas": 1 })
    );
}

#[tokio::test]
async fn every_field_is_kept_by_the_api_server_and_by_the_rust_type() {
    let games = namespace().await;
    let counters = json!({ "seats": { "count": i64::MAX, "capacity": 0 } });
    let lists = json!({ "mods": { "values": ["fog", ""], "capacity": 1 } });
    let spec = json!({
        "template": { "metadata": { "labels": { "a": "b" } }, "spec": { "containers": [], "novelty": 1 } },
        "container": "game",
        "ports": [{
            "name": "voice", "range": "wide", "portPolicy": "None", "protocol": "TCPUDP", "container": "relay",
            "containerPort": 1, "hostPort": 65535,
        }],
        "health": { "disabled": false, "initialDelaySeconds": 0, "periodSeconds": 1_i64 << 31, "failureThreshold": 1 },
        "scheduling": "Distributed",
        "sdkServer": { "logLevel": "Trace", "grpcPort": 1, "httpPort": 2 },
        "eviction": { "safe": "OnUpgrade" },
        "players": { "initialCapacity": 8 },
        "counters": counters, "lists": lists, "immutableReplicas": 1,
    });
    let server = Server::ready("a")
        .with("spec", spec)
        .with("status.reservedUntil", "2030-01-02T03:04:05Z")
        .with("status.players", json!({ "count": 1, "capacity": 8, "ids": ["ada"] }))
        .with("status.eviction.safe", "Always")
        .with("status.counters", counters)
        .with("status.lists", lists)
        .with("status.immutableReplicas", 1);

    let stored = dry_run(&games, &games.server_path(""), &server.0).await.unwrap();
    let typed = json!(serde_json::from_value::<GameServer>(stored.clone()).unwrap());
    for part in ["spec", "status"] {
        assert_eq!(stored[part], server.0[part]);
        assert_eq!(typed[part], server.0[part]);
    }
}

#[tokio::test]
async fn the_nulls_of_go_clients_are_accepted() {
    let games = namespace().await;
    let in_spec =
        ["ports", "counters", "lists", "players", "eviction", "scheduling"].map(|it| format!("spec.{it}"));
    let in_status = ["ports", "addresses", "reservedUntil", "counters", "lists", "players.ids"]
        .map(|it| format!("status.{it}"));
    let server =
        in_spec.iter().chain(&in_status).fold(Server::ready("a"), |server, path| server.with(path, ()));
    let stored = dry_run(&games, &games.server_path(""), &server.0).await.unwrap();
    assert!(serde_json::from_value::<GameServer>(stored).unwrap().spec.ports.is_empty());
}

#[tokio::test]
async fn values_outside_the_schema_are_refused() {
    let games = namespace().await;
    let too_many: Value = (0..=1000).map(|number| (format!("key-{number}"), json!({}))).collect();
    let servers = [
        ("spec", Value::Null),
        ("spec.template", Value::Null),
        ("spec.container", json!("Not_A_Label")),
        ("spec.container", json!("a".repeat(64))),
        ("spec.ports", json!([{ "containerPort": 0 }])),
        ("spec.ports", json!([{ "hostPort": 65536 }])),
        ("spec.ports", json!([{ "portPolicy": "dynamic" }])),
        ("spec.ports", json!([{ "protocol": "SCTP" }])),
        ("spec.health.failureThreshold", json!(0)),
        ("spec.health.periodSeconds", json!((1_i64 << 31) + 1)),
        ("spec.scheduling", json!("Spread")),
        ("spec.sdkServer.logLevel", json!("Loud")),
        ("spec.eviction.safe", json!("Sometimes")),
        ("spec.players.initialCapacity", json!(-1)),
        ("spec.counters", too_many),
        ("spec.immutableReplicas", json!(2)),
        ("spec.misspelt", json!(1)),
        ("status.state", json!("Busy")),
        ("status.reservedUntil", json!("tomorrow")),
        ("status.counters.seats.count", json!(-1)),
        ("status.lists.mods.capacity", json!(1001)),
        ("status.lists.mods.values", json!(["fog", "fog"])),
    ]
    .map(|(field, value)| (games.server_path(""), field, Server::ready("a").with(field, value).0));
    let policies = [
        ("spec.priority", json!(-1)),
        ("spec.weight", json!(-1)),
        ("spec.weight", Value::Null),
        ("spec.connectionInfo.namespace", Value::Null),
        ("spec.connectionInfo.allocationEndpoints", json!([])),
        ("spec.connectionInfo.serverCa", json!("not base64")),
    ]
    .map(|(field, value)| (games.policy_path(""), field, Policy::new("a", &[], &games).with(field, value).0));

    for (path, field, object) in servers.into_iter().chain(policies) {
        let refusal = dry_run(&games, &path, &object).await.expect_err(field);
        // Some messages put a map's key in brackets.
        assert!(refusal.replace('[', ".").replace(']', "").contains(field), "{field}: {refusal}");
    }
}

#[tokio::test]
async fn a_scaler_s_service_needs_no_namespace() {
    let games = namespace().await;
    let policy = json!({ "type": "Webhook", "webhook": { "service": { "name": "sizer", "path": "/size" } } });
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler", "metadata": { "name": "game" },
        "spec": { "fleetName": "game", "policy": policy },
    });
    let path = format!("/apis/autoscaling.agones.dev/v1/namespaces/{}/fleetautoscalers", games.name);
    let stored: FleetAutoscaler =
        serde_json::from_value(dry_run(&games, &path, &autoscaler).await.unwrap()).unwrap();
    assert_eq!(
        stored.spec.policy.step.rule.webhook.unwrap().uri().unwrap(),
        "http://sizer.default.svc:8000/size"
    );
}

#[tokio::test]
async fn only_the_bounds_of_lists_follow_the_flag() {
    let print = async |limit| Launch::new(["crds", "--max-list-capacity", limit]).run().await.success();
    // The agent's chart makes these two replacements itself.
    let want = print("1000")
        .await
        .replace("maximum: 1000.0\n", "maximum: 5000.0\n")
        .replace("maxItems: 1000\n", "maxItems: 5000\n");
    assert!(print("5000").await == want && want.matches(": 5000").count() == 8);
}
