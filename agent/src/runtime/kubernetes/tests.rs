use muster_model::admission::game_server::apply_defaults;
use muster_model::resources::{ResizeState, ResizeStatus};
use serde_json::Value;

use super::pod::SIDECAR;
use super::*;
use crate::runtime::{Exit, Game};

fn merged(mut object: Value, change: &Value) -> Value {
    json_patch::merge(&mut object, change);
    object
}

fn built_with(settings: &PodSettings, spec: Value) -> Result<Value, String> {
    let containers = json!([{ "name": "game" }, { "name": "relay" }]);
    let spec =
        merged(json!({ "container": "game", "template": { "spec": { "containers": containers } } }), &spec);
    let mut server =
        serde_json::from_value(json!({ "metadata": { "name": "a.b", "uid": "1" }, "spec": spec })).unwrap();
    apply_defaults(&mut server);
    pod::build(&server, settings).map_err(|fault| fault.to_string())
}

fn built(spec: Value) -> Value {
    built_with(&PodSettings::new("muster".into()), spec).unwrap()
}

fn in_pod(spec: Value) -> Value {
    json!({ "template": { "spec": spec } })
}

#[test]
fn the_pod_goes_only_to_nodes_that_can_run_its_sdk_server() {
    let settings =
        PodSettings { sidecar_architectures: "arm64".parse().unwrap(), ..PodSettings::new("muster".into()) };
    let affinity = |terms| json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } });
    let is_in = |key, value| json!({ "key": key, "operator": "In", "values": [value] });
    let (linux, arm, pool) =
        (is_in("kubernetes.io/os", "linux"), is_in("kubernetes.io/arch", "arm64"), is_in("pool", "a"));
    let cases = [
        (Value::Null, json!([{ "matchExpressions": [linux, arm] }])),
        (
            affinity(json!([{ "matchExpressions": [pool] }, {}])),
            json!([{ "matchExpressions": [pool, linux, arm] }, {}]),
        ),
    ];
    for (own, want) in cases {
        let pod = built_with(&settings, in_pod(json!({ "affinity": own }))).unwrap();
        assert_eq!(pod["spec"]["affinity"]["nodeAffinity"], affinity(want)["nodeAffinity"]);
    }
    let on_amd = in_pod(json!({ "nodeSelector": { "kubernetes.io/arch": "amd64" } }));
    assert!(built_with(&settings, on_amd).unwrap_err().contains("only on Linux nodes of arm64"));
}

#[test]
fn the_pod_follows_the_spec() {
    let game = |fields| in_pod(json!({ "containers": [merged(json!({ "name": "game" }), &fields)] }));
    let port = |port| json!({ "ports": [port] });
    let sdk_ports = json!([{ "name": "AGONES_SDK_GRPC_PORT", "value": "9357" }, { "name": "AGONES_SDK_HTTP_PORT", "value": "9358" }]);
    let cases = [
        (json!({}), "/spec/hostname", json!("a-b")),
        (json!({}), "/spec/restartPolicy", json!("Never")),
        (json!({}), "/spec/initContainers/0/restartPolicy", json!("Always")),
        (json!({}), "/spec/containers/0/livenessProbe/httpGet/path", json!("/gshealthz")),
        (json!({}), "/spec/containers/0/livenessProbe/failureThreshold", json!(720)),
        (
            json!({ "health": { "periodSeconds": 3600 } }),
            "/spec/containers/0/livenessProbe/failureThreshold",
            json!(3),
        ),
        (json!({}), "/spec/containers/1/livenessProbe", Value::Null),
        (json!({}), "/spec/containers/1/env", sdk_ports.clone()),
        (
            json!({}),
            "/spec/affinity/podAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/weight",
            json!(100),
        ),
        (json!({ "scheduling": "Distributed" }), "/spec/affinity/podAffinity", Value::Null),
        (json!({ "health": { "disabled": true } }), "/spec/containers/0/livenessProbe", Value::Null),
        (json!({ "sdkServer": { "grpcPort": 1 } }), "/spec/initContainers/0/args/1", json!("--grpc-port=1")),
        (in_pod(json!({ "novelty": 1 })), "/spec/novelty", json!(1)),
        (in_pod(json!({ "restartPolicy": "Always" })), "/spec/restartPolicy", json!("Always")),
        (
            in_pod(json!({ "initContainers": [{ "name": "setup" }] })),
            "/spec/initContainers/1/env",
            sdk_ports.clone(),
        ),
        (in_pod(json!({ "serviceAccountName": "mine" })), "/spec/volumes", Value::Null),
        (
            game(json!({ "env": [{ "name": "AGONES_SDK_HTTP_PORT", "value": "1" }] })),
            "/spec/containers/0/env",
            sdk_ports,
        ),
        (
            game(json!({ "livenessProbe": { "exec": {} } })),
            "/spec/containers/0/livenessProbe",
            json!({ "exec": {} }),
        ),
        (port(json!({ "portPolicy": "None" })), "/spec/containers/0/ports", Value::Null),
        (
            port(json!({ "portPolicy": "None", "containerPort": 1, "hostPort": 2, "container": "relay" })),
            "/spec/containers/1/ports",
            json!([{ "containerPort": 1, "hostPort": null, "protocol": "UDP" }]),
        ),
        (
            port(json!({ "portPolicy": "Passthrough", "containerPort": 2, "hostPort": 2 })),
            "/metadata/annotations/agones.dev~1container-passthrough-port-assignment",
            json!(r#"{"game":[0]}"#),
        ),
    ];
    for (spec, path, want) in cases {
        assert_eq!(built(spec.clone()).pointer(path).unwrap_or(&Value::Null), &want, "{spec} {path}");
    }
}

#[test]
fn eviction_sets_an_annotation_and_a_label_unless_the_template_has() {
    let (annotation, label) = ("cluster-autoscaler.kubernetes.io/safe-to-evict", "agones.dev/safe-to-evict");
    let cases = [
        ("Never", json!({}), ["false", "false"]),
        ("OnUpgrade", json!({}), ["false", "true"]),
        ("Always", json!({}), ["true", "true"]),
        ("Always", json!({ "labels": { label: "mine" } }), ["true", "mine"]),
        ("Always", json!({ "annotations": { annotation: "false" } }), ["false", "true"]),
        ("Never", json!({ "annotations": { annotation: "true" } }), ["true", "true"]),
    ];
    for (safe, metadata, want) in cases {
        let pod = built(json!({ "eviction": { "safe": safe }, "template": { "metadata": metadata } }));
        assert_eq!(
            [&pod["metadata"]["annotations"][annotation], &pod["metadata"]["labels"][label]],
            want,
            "{safe}"
        );
    }
}

#[test]
fn only_the_sidecar_gets_the_sdks_token() {
    use TokenHiding::*;
    let sidecar_alone = json!(["agones-sdk", false, { SIDECAR: "muster-sdk-token" }]);
    let cases = [
        (None, json!({}), sidecar_alone.clone()),
        (None, json!({ "automountServiceAccountToken": true }), sidecar_alone.clone()),
        (None, json!({ "serviceAccountName": "agones-sdk" }), sidecar_alone.clone()),
        (Some(FromAllButSidecar), json!({ "serviceAccount": "agones-sdk" }), sidecar_alone),
        (None, json!({ "serviceAccountName": "mine" }), json!(["mine", null, {}])),
        (Some(FromGame), json!({}), json!(["agones-sdk", null, { "game": "muster-no-token" }])),
        (Some(FromGame), json!({ "serviceAccountName": "agones-sdk" }), json!(["agones-sdk", null, {}])),
    ];
    for (hiding, template, want) in cases {
        let mut settings = PodSettings::new("muster".into());
        settings.token_hiding = hiding.unwrap_or(settings.token_hiding);
        let template = merged(template, &json!({ "initContainers": [{ "name": "maps" }] }));
        let spec = &built_with(&settings, in_pod(template.clone())).unwrap()["spec"];
        let mut mounts = json!({});
        for container in ["containers", "initContainers"].iter().flat_map(|it| spec[it].as_array().unwrap()) {
            if let Some(volume) = container.pointer("/volumeMounts/0/name") {
                assert_eq!(&spec["volumes"][0]["name"], volume);
                mounts[container["name"].as_str().unwrap()] = volume.clone();
            }
        }
        let seen = json!([spec["serviceAccountName"], spec["automountServiceAccountToken"], mounts]);
        assert_eq!(seen, want, "{hiding:?} {template}");
    }
}

#[test]
fn a_misshapen_template_is_refused() {
    for (field, value) in [("affinity", json!([])), ("volumes", json!({})), ("initContainers", json!(1))] {
        let refusal =
            built_with(&PodSettings::new("muster".into()), in_pod(json!({ field: value }))).unwrap_err();
        assert!(refusal.contains(field), "{refusal}");
    }
}

fn observed(status: Value) -> Workload {
    let metadata = json!({ "generation": 3, "annotations": { "agones.dev/container": "game" } });
    observe::workload(
        &serde_json::from_str(&json!({ "metadata": metadata, "status": status }).to_string()).unwrap(),
    )
}

fn with_game(state: Value) -> Value {
    json!({ "containerStatuses": [merged(json!({ "name": "game", "containerID": "id" }), &state)] })
}

#[test]
fn a_pod_that_kubernetes_ended_is_told_from_one_that_crashed() {
    let target = |status| json!({ "conditions": [{ "type": "DisruptionTarget", "status": status }] });
    let cases = [
        (json!({ "phase": "Failed" }), false),
        (json!({ "phase": "Failed", "reason": "Terminated" }), true),
        (target("True"), true),
        (target("False"), false),
    ];
    for (status, want) in cases {
        assert_eq!(observed(status.clone()).is_disrupted, want, "{status}");
    }
}

#[test]
fn a_pod_tells_how_its_game_fares() {
    let killed = json!({ "terminated": { "exitCode": 137, "reason": "OOMKilled" } });
    let failure = Exit::Failure("container game exited with code 137: OOMKilled".into());
    let game = |state| observed(with_game(state)).game;
    assert_eq!(game(json!({ "state": { "running": {} }, "lastState": killed })), Game::Running("id".into()));
    assert_eq!(
        game(json!({ "state": { "waiting": {} }, "lastState": killed })),
        Game::Ended(failure.clone())
    );
    assert_eq!(game(json!({ "state": { "terminated": { "exitCode": 0 } } })), Game::Ended(Exit::Success));

    let failed = merged(with_game(json!({ "state": killed })), &json!({ "phase": "Failed" }));
    assert_eq!(observed(failed).exit, Some(failure));
    let evicted = observed(json!({ "reason": "Evicted", "message": "low on memory" }));
    assert_eq!(evicted.exit, Some(Exit::Failure("the Pod failed: Evicted: low on memory".into())));

    let obstacle =
        |reason| observed(with_game(json!({ "state": { "waiting": { "reason": reason } } }))).obstacle;
    assert_eq!(obstacle("PodInitializing"), None);
    assert_eq!(obstacle("ErrImagePull").as_deref(), Some("container game: ErrImagePull"));
}

#[test]
fn a_pod_is_not_taken_to_say_more_than_it_knows() {
    let assumed = json!({ "terminated": { "exitCode": 137, "reason": "ContainerStatusUnknown" } });
    assert_eq!(observed(with_game(json!({ "state": assumed }))).game, Game::Unknown);
    assert_eq!(observed(with_game(json!({ "lastState": assumed }))).game, Game::Unknown);

    let running = with_game(json!({ "state": { "running": {} } }));
    for reason in ["Evicted", "NodeLost"] {
        assert_eq!(observed(merged(running.clone(), &json!({ "reason": reason }))).exit, None);
    }
    let exit = json!({ "terminated": { "exitCode": 1 } });
    for (state, last, want) in
        [("waiting", &exit, true), ("running", &exit, false), ("waiting", &json!({}), false)]
    {
        let sidecar = json!({ "name": SIDECAR, "state": { state: {} }, "lastState": last });
        assert_eq!(observed(json!({ "initContainerStatuses": [sidecar] })).is_sidecar_down, want);
    }
}

#[test]
fn a_node_is_ready_and_schedulable_unless_it_says_otherwise() {
    let condition =
        |kind, status| json!({ "status": { "conditions": [{ "type": kind, "status": status }] } });
    let cases = [
        (json!({ "spec": { "taints": [{ "key": "node.kubernetes.io/not-ready" }] } }), (false, false)),
        (json!({ "spec": { "unschedulable": true } }), (true, false)),
        (condition("Ready", "True"), (false, false)),
        (condition("Ready", "Unknown"), (false, true)),
        (condition("DiskPressure", "False"), (false, false)),
    ];
    for (fields, want) in cases {
        let object = merged(json!({ "metadata": {} }), &fields).to_string();
        let node = Node::read(&serde_json::from_str(&object).unwrap());
        assert_eq!((node.is_cordoned, node.is_not_ready), want, "{fields}");
    }
}

#[test]
fn only_an_answer_to_the_latest_resize_counts() {
    let cases = [
        ("PodResizePending", "Infeasible", Some(3), Some(ResizeState::Infeasible)),
        ("PodResizePending", "Infeasible", Some(2), None),
        ("PodResizePending", "Deferred", None, Some(ResizeState::Deferred)),
        ("PodResizeInProgress", "", Some(2), Some(ResizeState::InProgress)),
    ];
    for (kind, reason, seen, want) in cases {
        let condition = json!({ "type": kind, "status": "True", "reason": reason, "message": "why", "observedGeneration": seen });
        let want = want.map(|state| ResizeStatus { state, message: "why".into() });
        assert_eq!(observed(json!({ "conditions": [condition] })).resizing, want);
    }
}

#[test]
fn a_size_beyond_the_node_is_told_from_other_refusals() {
    let forbidden = |message| {
        classify(kube::Error::Api(kube::core::Status::failure(message, "Forbidden").with_code(403).boxed()))
    };
    let beyond = "node didn't have enough allocatable resources: cpu, requested: 64000, allocatable: 4000";
    assert_eq!(forbidden(beyond), RuntimeError::TooLarge(beyond.into()));
    assert_eq!(forbidden("exceeded quota"), RuntimeError::Refused("exceeded quota".into()));
}
