use serde_json::{Value, json};

use super::object::Kind;
use super::validate::Rules;
use super::{annotations, mutate, pod_fields};
use crate::CloudProduct;

fn server_spec(port: Value) -> Value {
    let game = json!({ "name": "game", "resources": { "limits": { "cpu": 0.5 } }, "ports": [{ "hostPort": 0, "protocol": "" }] });
    json!({ "ports": [port], "template": { "spec": { "containers": [game] } } })
}

fn object(kind: Kind, spec: Value) -> Value {
    json!({ "apiVersion": "agones.dev/v1", "kind": format!("{kind:?}"), "metadata": { "name": "a" }, "spec": spec })
}

fn fleet(kind: Kind, port: Value) -> Value {
    object(kind, json!({ "replicas": 1, "template": { "spec": server_spec(port) } }))
}

fn patched(kind: Kind, sent: &Value) -> Value {
    let mut object = sent.clone();
    json_patch::patch(&mut object, &mutate::patch(kind, sent)).unwrap();
    object
}

#[test]
fn a_patch_fills_blanks_and_absent_parents_and_touches_nothing_else() {
    let port = json!({ "containerPort": 1, "hostPort": 0, "portPolicy": "", "newer": "" });
    let mut sent = object(Kind::GameServer, server_spec(port));
    sent["metadata"]["labels"] = json!({ "state": "" });
    sent["metadata"]["annotations"] = Value::Null;
    sent["spec"]["health"] = Value::Null;
    sent["spec"]["lists"] = Value::Null;
    sent["status"] = json!({ "state": "", "ports": null, "address": "" });

    let server = patched(Kind::GameServer, &sent);
    let port = json!({ "containerPort": 1, "portPolicy": "Dynamic", "protocol": "UDP", "range": "default", "container": "game", "newer": "" });
    assert_eq!(server["spec"]["ports"], json!([port]));
    assert_eq!(server["spec"]["health"]["periodSeconds"], 5);
    assert_eq!(server["status"]["state"], "PortAllocation");
    for kept in
        ["/metadata/labels", "/spec/template", "/spec/lists", "/spec/immutableReplicas", "/status/address"]
    {
        assert_eq!(server.pointer(kept), sent.pointer(kept), "{kept}");
    }
    assert!(mutate::patch(Kind::GameServer, &server).is_empty());
}

#[test]
fn a_fleets_template_and_spelling_are_kept() {
    let mut sent = fleet(Kind::Fleet, json!({ "containerPort": 1 }));
    sent["spec"]["strategy"] = json!({ "type": "", "rollingUpdate": { "maxSurge": "10" } });
    let fleet = patched(Kind::Fleet, &sent);
    let steps = json!({ "maxSurge": "10", "maxUnavailable": "25%" });
    assert_eq!(fleet["spec"]["strategy"], json!({ "type": "RollingUpdate", "rollingUpdate": steps }));
    assert_eq!(fleet["spec"]["template"], sent["spec"]["template"]);
}

#[test]
fn only_a_set_s_server_may_come_with_drawn_ports() {
    let passthrough = json!({ "portPolicy": "Passthrough", "containerPort": 7000, "hostPort": 7000 });
    let dynamic = json!({ "containerPort": 1, "hostPort": 7000 });
    for port in [passthrough, dynamic] {
        for (owner, state, is_allowed) in [
            ("GameServerSet", "Creating", true),
            ("GameServerSet", "Ready", false),
            ("Job", "Creating", false),
        ] {
            let mut server = object(Kind::GameServer, server_spec(port.clone()));
            server["metadata"]["ownerReferences"] =
                json!([{ "apiVersion": "agones.dev/v1", "kind": owner, "name": "a", "uid": "1" }]);
            server["status"] = json!({ "state": state });
            let faults = Rules::default().new_faults(Kind::GameServer, &server, None);
            assert_eq!(faults.is_empty(), is_allowed, "{owner} {state} {faults:?}");
        }
    }
}

#[test]
fn an_update_answers_only_for_the_faults_that_it_adds() {
    let rules = Rules { range_names: vec!["voice".into()], ..Rules::default() };
    let in_range = |name| json!({ "containerPort": 1, "range": name });
    let (good, bad, unreadable) = (in_range("voice"), in_range("video"), json!({ "containerPort": "x" }));
    let (range, number) = ("spec.template.spec.ports[0].range", "spec.template.spec.ports[0].containerPort");
    let cases: [(_, _, _, &[&str]); 9] = [
        (Kind::Fleet, None, &good, &[]),
        (Kind::Fleet, None, &bad, &[range]),
        (Kind::Fleet, None, &unreadable, &[number]),
        (Kind::Fleet, Some(&good), &bad, &[range]),
        (Kind::Fleet, Some(&bad), &bad, &[]),
        (Kind::Fleet, Some(&unreadable), &unreadable, &[]),
        (Kind::GameServerSet, None, &bad, &[range]),
        (Kind::GameServerSet, Some(&bad), &bad, &[]),
        (Kind::GameServerSet, Some(&bad), &good, &["spec.template"]),
    ];
    for (kind, old, new, expected) in cases {
        let old = old.map(|port| fleet(kind, port.clone()));
        let faults = rules.new_faults(kind, &fleet(kind, new.clone()), old.as_ref());
        assert_eq!(
            faults.iter().map(|fault| &fault.field).collect::<Vec<_>>(),
            expected,
            "{kind:?} {old:?} {new}"
        );
    }
}

#[test]
fn a_chart_s_unset_values_leave_a_pod_template() {
    let mut sent = fleet(Kind::Fleet, json!({ "containerPort": 1 }));
    let pod = "/spec/template/spec/template/spec";
    let game = json!({ "name": "game", "resources": { "limits": { "cpu": null, "memory": "1Gi" } } });
    *sent.pointer_mut(pod).unwrap() = json!({ "nodeSelector": { "pool": null }, "containers": [game] });
    assert_eq!(Rules::default().faults_of(&sent), []);
    let game = json!({ "name": "game", "resources": { "limits": { "memory": "1Gi" } } });
    assert_eq!(
        patched(Kind::Fleet, &sent).pointer(pod),
        Some(&json!({ "nodeSelector": {}, "containers": [game] }))
    );
}

#[test]
fn a_wrong_type_is_refused_wherever_the_definitions_would_store_it() {
    let fields = |faults: Vec<muster_model::validation::Invalid>| {
        Vec::from_iter(faults.into_iter().map(|it| it.field))
    };
    let mut fleet = fleet(Kind::Fleet, json!({ "containerPort": 1 }));
    fleet["spec"]["template"]["metadata"] = json!({ "name": 5 });
    assert_eq!(fields(Rules::default().faults_of(&fleet)), ["spec.template.metadata.name"]);

    let old = object(Kind::GameServer, server_spec(json!({ "containerPort": 1, "hostPort": 7000 })));
    let mut edited = old.clone();
    edited["spec"]["template"]["spec"]["hostNetwork"] = "true".into();
    let faults = Rules::default().new_faults(Kind::GameServer, &edited, Some(&old));
    assert_eq!(fields(faults), ["spec.template.spec.hostNetwork"]);
}

#[test]
fn autopilot_allows_only_packed_servers_with_ports_that_it_can_pick() {
    let rules = Rules {
        cloud_product: CloudProduct::GkeAutopilot,
        range_names: vec!["voice".into()],
        ..Rules::default()
    };
    for (port, scheduling, want) in [
        (json!({ "portPolicy": "Passthrough" }), "Packed", ""),
        (json!({ "portPolicy": "None", "range": "voice" }), "Packed", ""),
        (json!({ "containerPort": 1 }), "Distributed", "spec.scheduling"),
        (json!({ "containerPort": 1, "range": "voice" }), "Packed", "spec.template.spec.ports[0].range"),
        (
            json!({ "portPolicy": "Static", "containerPort": 1, "hostPort": 1 }),
            "Packed",
            "spec.template.spec.ports[0].portPolicy",
        ),
    ] {
        let mut fleet = fleet(Kind::Fleet, port);
        fleet["spec"]["scheduling"] = scheduling.into();
        assert_eq!(String::from_iter(rules.faults_of(&fleet).into_iter().map(|it| it.field)), want);
    }
}

#[test]
fn unknown_pod_fields_are_named_up_to_a_limit() {
    let mut server = object(Kind::GameServer, server_spec(json!({})));
    server["spec"]["template"]["spec"]["containers"][0]["resources"]["limts"] = json!({});
    let warning = r#"unknown field "spec.template.spec.containers[0].resources.limts""#;
    assert_eq!(pod_fields::warnings(Kind::GameServer, &server, None), [warning]);
    assert!(pod_fields::warnings(Kind::GameServer, &server, Some(&server)).is_empty());

    (0..50).for_each(|number| server["spec"]["template"][format!("x{number}")] = json!(1));
    assert_eq!(pod_fields::warnings(Kind::GameServer, &server, None).len(), pod_fields::MAX_WARNINGS);
}

#[test]
fn annotations_that_muster_does_not_know_are_named_when_added() {
    let cases = [
        (Kind::Fleet, "metadata", "muster.dev/drain", true),
        (Kind::Fleet, "metadata", "Muster.dev/drain", true),
        (Kind::Fleet, "metadata", "example.com/drain", false),
        (Kind::Fleet, "spec.template.metadata", "muster.dev/receipt", true),
        (Kind::Fleet, "spec.allocationOverflow", "muster.dev/old", true),
        (Kind::FleetAutoscaler, "metadata", "muster.dev/superseded", true),
        (Kind::FleetAutoscaler, "metadata", "muster.dev/follow-demand", false),
        (Kind::Fleet, "metadata", "muster.dev/follow-demand", true),
        (Kind::GameServerSet, "metadata", "muster.dev/superseded", false),
        (Kind::GameServer, "metadata", "muster.dev/receipt", false),
        (Kind::GameServer, "metadata", "muster.dev/sdk-write", false),
        (Kind::GameServer, "spec.template.metadata", "muster.dev/port", true),
    ];
    for (kind, place, key, is_named) in cases {
        let object =
            place.rsplit('.').fold(json!({ "annotations": { key: "" } }), |it, name| json!({ name: it }));
        let want = is_named.then(|| format!("unknown annotation {key:?} in {place} has no effect"));
        assert_eq!(annotations::warnings(kind, &object, None), Vec::from_iter(want));
        assert!(annotations::warnings(kind, &object, Some(&object)).is_empty());
    }
}
