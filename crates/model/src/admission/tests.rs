use serde_json::{Value, json};

use super::{fleet, game_server};
use crate::resources::GameServer;

/// A minimal valid server, with `change` merged in.
fn server(change: Value) -> GameServer {
    let mut object = json!({
        "metadata": { "name": "a" },
        "spec": { "template": { "spec": { "containers": [{ "name": "game" }] } } },
    });
    json_patch::merge(&mut object, &change);
    serde_json::from_value(object).unwrap()
}

fn defaulted(change: Value) -> Value {
    let mut server = server(change);
    game_server::apply_defaults(&mut server);
    let once = json!(server);
    game_server::apply_defaults(&mut server);
    assert_eq!(json!(server), once);
    once
}

#[test]
fn a_bare_server_gets_every_default() {
    let server = defaulted(json!({ "spec": { "container": "other", "ports": [{ "containerPort": 7654 }] } }));
    let want = json!({
        "template": { "spec": { "containers": [{ "name": "game" }] } },
        "container": "game",
        "ports": [{
            "portPolicy": "Dynamic", "protocol": "UDP", "range": "default", "container": "game", "containerPort": 7654,
        }],
        "health": { "initialDelaySeconds": 5, "periodSeconds": 5, "failureThreshold": 3 },
        "scheduling": "Packed",
        "sdkServer": { "logLevel": "Info", "grpcPort": 9357, "httpPort": 9358 },
        "eviction": { "safe": "Never" },
        "immutableReplicas": 1,
    });
    assert_eq!(server["spec"], want);
    assert_eq!(
        server["status"],
        json!({
            "state": "PortAllocation", "eviction": { "safe": "Never" }, "immutableReplicas": 1,
            "players": { "count": 0, "capacity": 0, "ids": [] },
        })
    );
    assert_eq!(server["metadata"]["finalizers"], json!(["agones.dev/controller"]));
}

#[test]
fn defaults_follow_other_fields() {
    let may_evict = json!({ "annotations": { "cluster-autoscaler.kubernetes.io/safe-to-evict": "true" } });
    let cases = [
        (json!({}), "/status/state", json!("Creating")),
        (json!({ "status": { "state": "Ready" } }), "/status/state", json!("Ready")),
        (json!({ "spec": { "health": { "disabled": true } } }), "/spec/health", json!({ "disabled": true })),
        (json!({ "spec": { "health": { "periodSeconds": 0 } } }), "/spec/health/periodSeconds", json!(5)),
        (
            json!({ "spec": { "template": { "metadata": may_evict } } }),
            "/status/eviction/safe",
            json!("Always"),
        ),
        (json!({ "spec": { "players": { "initialCapacity": 8 } } }), "/status/players/capacity", json!(8)),
        (
            json!({ "spec": { "counters": { "a": { "count": 5, "capacity": 2 } } } }),
            "/status/counters/a/count",
            json!(2),
        ),
        (
            json!({ "spec": { "lists": { "a": { "values": ["x", "y"], "capacity": 1 } } } }),
            "/status/lists/a/values",
            json!(["x"]),
        ),
    ];
    for (change, path, want) in cases {
        assert_eq!(defaulted(change.clone()).pointer(path), Some(&want), "{change}");
    }
}

#[test]
fn each_fault_names_its_field() {
    let port = |port| json!({ "spec": { "ports": [port] } });
    let pod = |pod| json!({ "spec": { "template": { "spec": pod } } });
    let resources = |resources| pod(json!({ "containers": [{ "name": "game", "resources": resources }] }));
    let dev = |address, port| json!({ "metadata": { "annotations": { "agones.dev/dev-address": address } }, "spec": { "ports": [port] } });
    let bounds = |min, max| json!({ "spec": { "policy": { "resize": { "min": min, "max": max } } } });
    let cpu = |cpu| json!({ "game": { "limits": { "cpu": cpu } } });
    let cases: &[(Value, &[&str])] = &[
        (port(json!({ "portPolicy": "None" })), &[]),
        (port(json!({ "portPolicy": "None", "hostPort": 1 })), &[]),
        (port(json!({ "portPolicy": "Passthrough" })), &[]),
        (dev("::1", json!({ "portPolicy": "Static", "hostPort": 1 })), &[]),
        (resources(json!({ "requests": { "cpu": 0.5 }, "limits": { "cpu": "500m" } })), &[]),
        (json!({ "metadata": { "name": "a".repeat(64) } }), &["metadata.name"]),
        (port(json!({ "hostPort": 1 })), &["spec.ports[0].containerPort", "spec.ports[0].hostPort"]),
        (port(json!({ "portPolicy": "Static", "containerPort": 1 })), &["spec.ports[0].hostPort"]),
        (port(json!({ "portPolicy": "Passthrough", "containerPort": 1 })), &["spec.ports[0].containerPort"]),
        (port(json!({ "containerPort": 1, "container": "other" })), &["spec.ports[0].container"]),
        (pod(json!({ "containers": [] })), &["spec.template.spec.containers"]),
        (pod(json!({ "containers": "game" })), &["spec.template.spec.containers"]),
        (
            pod(json!({ "containers": [{ "name": "a" }, { "name": "b" }] })),
            &["spec.container", "spec.container"],
        ),
        (pod(json!({ "nodeSelector": { "gpu": true } })), &[r#"spec.template.spec.nodeSelector["gpu"]"#]),
        (resources(json!({ "limits": { "cpu": null, "memory": "1Gi" } })), &[]),
        (
            resources(json!({ "requests": { "cpu": "2" }, "limits": { "cpu": "1" } })),
            &["spec.template.spec.containers[0].resources.requests"],
        ),
        (
            resources(json!({ "limits": { "memory": "-1" } })),
            &["spec.template.spec.containers[0].resources.limits[memory]"],
        ),
        (
            resources(json!({ "limits": { "memory": "1GB" } })),
            &[r#"spec.template.spec.containers[0].resources.limits["memory"]"#],
        ),
        (
            json!({ "spec": { "template": { "metadata": { "labels": { "a": "b c" } } } } }),
            &["spec.template.metadata.labels"],
        ),
        (
            dev("localhost", json!({})),
            &[
                "metadata.annotations.agones.dev/dev-address",
                "spec.ports[0].hostPort",
                "spec.ports[0].portPolicy",
            ],
        ),
        (bounds(json!({}), json!({ "gmae": {} })), &[r#"spec.policy.resize.max["gmae"]"#]),
        (bounds(cpu("2"), cpu("1")), &[r#"spec.policy.resize.min["game"].limits.cpu"#]),
    ];
    for (change, want) in cases {
        let errors = game_server::validate(&server(change.clone()));
        assert_eq!(errors.iter().map(|error| error.field.as_str()).collect::<Vec<_>>(), *want, "{change}");
    }
}

#[test]
fn causes_have_the_types_and_the_words_that_clients_look_for() {
    let two = json!({ "spec": { "containers": [{ "name": "a" }, { "name": "b" }] } });
    let resources = json!({ "requests": { "cpu": "30m" }, "limits": { "cpu": "-50m" } });
    let cases: &[(Value, &[&str])] = &[
        (json!({ "metadata": { "name": "a".repeat(64) } }), &["FieldValueTooLong Too long"]),
        (
            json!({ "spec": { "template": two } }),
            &[
                "FieldValueRequired Required value: Container is required",
                r#"FieldValueInvalid Invalid value: "": Could not find"#,
            ],
        ),
        (
            json!({ "spec": { "template": two, "container": "c", "ports": [{ "containerPort": 1, "hostPort": 1 }] } }),
            &[
                r#"FieldValueInvalid Invalid value: "c": Could not find a container named c"#,
                "FieldValueForbidden Forbidden: HostPort cannot",
                r#"FieldValueInvalid Invalid value: "c": Container must be"#,
            ],
        ),
        (
            json!({ "spec": { "template": { "spec": { "containers": [{ "name": "a", "resources": resources }] } } } }),
            &[
                r#"FieldValueInvalid Invalid value: "-50m": must be greater than or equal to 0"#,
                r#"FieldValueInvalid Invalid value: "30m": must be less than or equal to cpu limit of -50m"#,
            ],
        ),
    ];
    for (change, openings) in cases {
        let errors = game_server::validate(&server(change.clone()));
        let seen = Vec::from_iter(errors.iter().map(|it| format!("{} {}", it.cause.reason(), it.message())));
        let agree = seen.iter().zip(*openings).all(|(seen, opening)| seen.starts_with(opening));
        assert!(agree && seen.len() == openings.len(), "{seen:?}");
    }
}

fn fleet(spec: Value) -> Value {
    let mut object =
        json!({ "metadata": { "name": "a" }, "spec": { "replicas": 1, "template": server(json!({})) } });
    json_patch::merge(&mut object["spec"], &spec);
    object
}

#[test]
fn a_fleet_gets_a_strategy_and_keeps_its_template() {
    let defaulted = |spec| {
        let mut object = serde_json::from_value(fleet(spec)).unwrap();
        fleet::apply_defaults(&mut object);
        assert_eq!(object.spec.template.spec, server(json!({})).spec);
        json!(object.spec.strategy)
    };
    let steps = json!({ "maxSurge": 2, "maxUnavailable": "25%" });
    let surge = json!({ "strategy": { "rollingUpdate": { "maxSurge": 2 } } });
    assert_eq!(defaulted(surge), json!({ "type": "RollingUpdate", "rollingUpdate": steps }));
    assert_eq!(defaulted(json!({ "strategy": { "type": "Recreate" } })), json!({ "type": "Recreate" }));
}

#[test]
fn each_fault_of_a_fleet_names_its_field() {
    let surge = |surge| json!({ "strategy": { "rollingUpdate": { "maxSurge": surge } } });
    let cases = [
        (surge(json!("30")), None),
        (surge(json!(0)), Some("spec.strategy.rollingUpdate.maxSurge")),
        (surge(json!("100%")), Some("spec.strategy.rollingUpdate.maxSurge")),
        (
            json!({ "template": { "spec": { "ports": [{}] } } }),
            Some("spec.template.spec.ports[0].containerPort"),
        ),
        (json!({ "allocationOverflow": { "labels": { "-": "" } } }), Some("spec.allocationOverflow.labels")),
        (json!({ "priorities": [{ "type": "List" }] }), None),
    ];
    for (spec, want) in cases {
        let errors = fleet::validate(&serde_json::from_value(fleet(spec)).unwrap());
        assert_eq!(Vec::from_iter(errors.iter().map(|error| error.field.as_str())), Vec::from_iter(want));
    }
}

#[test]
fn a_set_can_be_scaled_but_its_template_cannot_change() {
    let set = |spec| serde_json::from_value(fleet(spec)).unwrap();
    let errors = |spec| fleet::validate_set(&set(spec), Some(&set(json!({})))).len();
    assert_eq!(errors(json!({ "replicas": 5 })), 0);
    assert_eq!(errors(json!({ "template": { "metadata": { "labels": { "a": "b" } } } })), 1);
}
