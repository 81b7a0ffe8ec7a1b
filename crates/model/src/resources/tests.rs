use serde_json::{Value, json};

use super::*;

/// Every field under `schema`, by its dotted path.
fn fields<'a>(path: &str, schema: &'a Value) -> Vec<(String, &'a Value)> {
    let mut found = Vec::new();
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        found.extend(fields(&path, field));
        found.push((path, field));
    }
    for inner in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
        found.extend(fields(path, inner));
    }
    found
}

fn schemas() -> Vec<Value> {
    let schema = |crd| json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    crds().into_iter().map(schema).collect()
}

#[test]
fn every_field_is_described() {
    for schema in schemas() {
        for (path, field) in fields("", &schema) {
            assert!(field["description"].is_string(), "{path}");
        }
    }
}

#[test]
fn no_enum_is_nullable() {
    for schema in schemas() {
        for (path, field) in fields("", &schema) {
            assert!(field["enum"].is_null() || field["nullable"].is_null(), "{path}");
        }
    }
}

#[test]
fn the_api_server_fills_in_only_a_servers_counts_and_replicas() {
    let schemas = schemas();
    let fields = fields("", &schemas[0]).into_iter();
    let defaults: Value =
        fields.filter_map(|(path, field)| Some((path, field.get("default")?.clone()))).collect();
    let want = json!({
        ".spec.counters.count": 0, ".spec.counters.capacity": 1000,
        ".spec.lists.values": [], ".spec.lists.capacity": 1000, ".spec.immutableReplicas": 1,
        ".status.counters.count": 0, ".status.counters.capacity": 1000,
        ".status.lists.values": [], ".status.lists.capacity": 1000, ".status.immutableReplicas": 1,
    });
    assert_eq!(defaults, want);
}

#[test]
fn a_game_server_from_a_go_client_is_read() {
    let server: GameServer = serde_json::from_value(json!({
        "metadata": { "name": "a", "creationTimestamp": null },
        "spec": { "template": {}, "ports": null, "counters": null, "lists": null, "players": null },
        "status": {
            "state": "Ready", "ports": null, "addresses": null, "reservedUntil": null, "counters": null,
            "lists": { "rooms": { "values": null } }, "players": { "count": 1, "capacity": 2, "ids": null },
        },
    }))
    .unwrap();
    let status = server.status.unwrap();
    assert_eq!(status.state, Some(State::Ready));
    assert_eq!(status.lists["rooms"], List { capacity: 1000, values: Vec::new() });
    assert_eq!(status.players, Some(PlayersStatus { count: 1, capacity: 2, ids: Vec::new() }));
}

#[test]
fn a_policy_needs_only_a_namespace_to_connect() {
    let nulls = json!({
        "namespace": "games", "clusterName": null, "allocationEndpoints": null, "secretName": null,
        "serverCa": null,
    });
    for info in [json!({ "namespace": "games" }), nulls] {
        let want = ConnectionInfo { namespace: "games".into(), ..ConnectionInfo::default() };
        assert_eq!(serde_json::from_value::<ConnectionInfo>(info).unwrap(), want);
    }
}
