//! Builds a GameServer's Pod. It edits the template as JSON, so fields of newer Kubernetes versions survive.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use muster_model::labels::{AUTOSCALER_MAY_EVICT, COMPATIBLE_VERSION, SDK_VERSION};
use muster_model::resources::{
    Amounts, EvictionSafety, GameServer, ListLimit, Marks, PortPolicy, Scheduling, Size,
};
use muster_model::validation::Invalid;
use serde_json::{Map, Value, json};

use super::autopilot::{self, PASSTHROUGH_PORTS};
use crate::Architectures;

pub(super) const ROLE_LABEL: &str = "agones.dev/role";
pub(super) const GAME_ROLE: &str = "gameserver";
pub(super) const SIDECAR: &str = "agones-gameserver-sidecar";
/// The name of the game's container.
pub(super) const CONTAINER_ANNOTATION: &str = "agones.dev/container";
/// The chart's PodDisruptionBudget covers the Pods on which this is `false`.
const DRAIN_MAY_EVICT: &str = "agones.dev/safe-to-evict";
const TOKEN_VOLUME: &str = "muster-sdk-token";
const NO_TOKEN_VOLUME: &str = "muster-no-token";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const SDK_PORT_VARIABLES: [&str; 2] = ["AGONES_SDK_GRPC_PORT", "AGONES_SDK_HTTP_PORT"];
const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];
/// The game's liveness probe also fails while the SDK server restarts, which says nothing of the game. So the SDK
/// server judges the pings, and the kubelet kills the game only after this many seconds of failures.
const PROBE_FAILURE_SECONDS: u32 = 3600;

#[derive(Debug, Clone)]
pub struct PodSettings {
    /// An image whose entry point is `muster`.
    pub sidecar_image: String,
    pub sidecar_architectures: Architectures,
    /// Secrets of each game's namespace, with which to pull that image.
    pub sidecar_pull_secrets: Vec<String>,
    pub always_pull_sidecar: bool,
    pub sidecar_size: Size,
    pub health_port: u16,
    /// For templates that name none.
    pub service_account: String,
    pub token_hiding: TokenHiding,
    pub list_limit: ListLimit,
    /// On GKE Autopilot, the range from which it is to pick host ports.
    pub autopilot_ports: Option<RangeInclusive<u16>>,
}

/// Who is kept from the SDK's token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenHiding {
    FromGame,
    FromAllButSidecar,
}

impl PodSettings {
    pub fn new(sidecar_image: String) -> Self {
        let requests = Amounts { cpu: "30m".parse().ok(), memory: None };
        Self {
            sidecar_image,
            sidecar_architectures: Architectures::default(),
            sidecar_pull_secrets: Vec::new(),
            always_pull_sidecar: false,
            sidecar_size: Size { requests, limits: Amounts::default() },
            health_port: 8080,
            service_account: "agones-sdk".into(),
            token_hiding: TokenHiding::FromAllButSidecar,
            list_limit: ListLimit::default(),
            autopilot_ports: None,
        }
    }
}

type Fields = Map<String, Value>;

/// For a server that has its defaults and its ports.
pub(super) fn build(server: &GameServer, settings: &PodSettings) -> Result<Value, Invalid> {
    let marks = server.spec.pod_template().map_err(|fault| fault.within("spec"))?.metadata;
    let mut spec = server.spec.template["spec"].as_object().cloned().unwrap_or_default();
    let passthrough = open_ports(&mut spec, server)?;
    connect_to_sdk(&mut spec, server, settings)?;
    list(&mut spec, "initContainers")?.insert(0, sidecar(server, settings));
    choose_service_account(&mut spec, server, settings)?;
    fill(&mut spec, "hostname", json!(server.metadata.name.as_deref().unwrap_or_default().replace('.', "-")));
    fill(&mut spec, "restartPolicy", json!("Never"));
    if server.spec.scheduling.unwrap_or_default() == Scheduling::Packed {
        let term = json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": { "matchLabels": { ROLE_LABEL: GAME_ROLE } } });
        let affinity = object(object(&mut spec, "affinity")?, "podAffinity")?;
        list(affinity, "preferredDuringSchedulingIgnoredDuringExecution")?
            .push(json!({ "weight": 100, "podAffinityTerm": term }));
    }
    if let Some(fault) = settings.sidecar_architectures.fault(&server.spec.template) {
        return Err(fault.within("spec"));
    }
    // Autopilot gives amd64 Linux unless a Pod names something else, so naming arm64 would change its choice.
    if settings.autopilot_ports.is_none() {
        require_nodes(&mut spec, &settings.sidecar_architectures)?;
    }
    let metadata = metadata(server, marks, &passthrough);
    let mut pod = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec });
    if let Some(range) = &settings.autopilot_ports {
        autopilot::adapt(&mut pod, server, range);
    }
    Ok(pod)
}

fn metadata(server: &GameServer, marks: Marks, passthrough: &BTreeMap<&str, Vec<usize>>) -> Value {
    let Marks { mut labels, mut annotations } = marks;
    let meta = &server.metadata;
    labels.insert(ROLE_LABEL.into(), GAME_ROLE.into());
    labels.insert("agones.dev/gameserver".into(), meta.name.clone().unwrap_or_default());
    annotations.insert(CONTAINER_ANNOTATION.into(), game(server).into());
    annotations.insert(SDK_VERSION.into(), COMPATIBLE_VERSION.into());
    if !passthrough.is_empty() {
        annotations.insert(PASSTHROUGH_PORTS.into(), json!(passthrough).to_string());
    }
    let safety = server.status.as_ref().and_then(|status| status.eviction?.safe).unwrap_or_default();
    annotations.entry(AUTOSCALER_MAY_EVICT.into()).or_insert((safety == EvictionSafety::Always).to_string());
    labels.entry(DRAIN_MAY_EVICT.into()).or_insert((safety != EvictionSafety::Never).to_string());
    json!({
        "name": meta.name, "namespace": meta.namespace, "labels": labels, "annotations": annotations,
        "finalizers": server.spec.template["metadata"]["finalizers"],
        "ownerReferences": [{
            "apiVersion": "agones.dev/v1", "kind": "GameServer", "name": meta.name, "uid": meta.uid,
            "controller": true, "blockOwnerDeletion": true,
        }],
    })
}

fn sidecar(server: &GameServer, settings: &PodSettings) -> Value {
    let sdk = server.spec.sdk_server.unwrap_or_default();
    let probe = json!({ "path": "/healthz", "port": settings.health_port });
    let mut args = vec![
        "sidecar".to_owned(),
        format!("--grpc-port={}", sdk.grpc_port()),
        format!("--http-port={}", sdk.http_port()),
        format!("--health-port={}", settings.health_port),
    ];
    if settings.list_limit != ListLimit::default() {
        args.push(format!("--max-list-capacity={}", settings.list_limit));
    }
    json!({
        "name": SIDECAR,
        "image": settings.sidecar_image,
        "imagePullPolicy": if settings.always_pull_sidecar { "Always" } else { "IfNotPresent" },
        "restartPolicy": "Always",
        "args": args,
        "env": [
            { "name": "GAMESERVER_NAME", "value": server.metadata.name },
            { "name": "POD_NAMESPACE", "valueFrom": { "fieldRef": { "fieldPath": "metadata.namespace" } } },
            { "name": "LOG_LEVEL", "value": sdk.log_level.unwrap_or_default() },
        ],
        "resources": settings.sidecar_size,
        // It holds the game back until the SDK ports are open.
        "startupProbe": { "httpGet": probe, "periodSeconds": 1, "failureThreshold": 300 },
        // A restart breaks the game's health stream, so a node that is merely busy must not cause one.
        "livenessProbe": { "httpGet": probe, "periodSeconds": 10, "timeoutSeconds": 10, "failureThreshold": 6 },
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": 1000, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
            "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" },
        },
    })
}

/// A node may match any one term, so each gets the requirements.
fn require_nodes(spec: &mut Fields, architectures: &Architectures) -> Result<(), Invalid> {
    let affinity = object(object(spec, "affinity")?, "nodeAffinity")?;
    let terms =
        list(object(affinity, "requiredDuringSchedulingIgnoredDuringExecution")?, "nodeSelectorTerms")?;
    if terms.is_empty() {
        terms.push(json!({ "matchExpressions": architectures.requirements() }));
        return Ok(());
    }
    // An empty term matches no node, and must not begin to.
    let is_empty = |term: &Fields| term.values().all(|it| it.as_array().is_none_or(Vec::is_empty));
    for term in terms.iter_mut().filter_map(Value::as_object_mut).filter(|term| !is_empty(term)) {
        list(term, "matchExpressions")?.extend(architectures.requirements());
    }
    Ok(())
}

/// Returns where each container's Passthrough ports stand in its list.
fn open_ports<'a>(
    spec: &mut Fields,
    server: &'a GameServer,
) -> Result<BTreeMap<&'a str, Vec<usize>>, Invalid> {
    let mut passthrough = BTreeMap::<_, Vec<_>>::new();
    for port in server.spec.ports.iter().filter(|port| port.container_port.is_some()) {
        let name = port.container.as_deref().unwrap_or(game(server));
        let container = containers(spec).find(|container| is_named(container, name));
        let ports = list(
            container.ok_or_else(|| Invalid::new("spec.ports", "a port's container is missing"))?,
            "ports",
        )?;
        if port.policy() == PortPolicy::Passthrough {
            passthrough.entry(name).or_default().push(ports.len());
        }
        let host_port = port.host_port.filter(|_| port.policy() != PortPolicy::None);
        ports.push(
            json!({ "containerPort": port.container_port, "hostPort": host_port, "protocol": port.protocol }),
        );
    }
    Ok(passthrough)
}

fn connect_to_sdk(spec: &mut Fields, server: &GameServer, settings: &PodSettings) -> Result<(), Invalid> {
    let sdk = server.spec.sdk_server.unwrap_or_default();
    let timing = server.spec.health.unwrap_or_default().timing();
    for container in containers(spec) {
        let variables = list(container, "env")?;
        variables.retain(|variable| SDK_PORT_VARIABLES.iter().all(|name| variable["name"] != *name));
        let ours = SDK_PORT_VARIABLES.iter().zip([sdk.grpc_port(), sdk.http_port()]);
        variables.extend(ours.map(|(name, port)| json!({ "name": name, "value": port.to_string() })));
        if let Some(timing) = timing.filter(|_| is_named(container, game(server))) {
            let failures = PROBE_FAILURE_SECONDS.div_ceil(timing.period_seconds.unsigned_abs().max(1));
            let probe = json!({
                "httpGet": { "path": "/gshealthz", "port": settings.health_port },
                "initialDelaySeconds": timing.initial_delay_seconds,
                "periodSeconds": timing.period_seconds,
                "failureThreshold": failures.max(timing.failure_threshold.unsigned_abs()),
            });
            fill(container, "livenessProbe", probe);
        }
    }
    Ok(())
}

/// A template that names an account of its own wants its containers to have that token.
fn choose_service_account(
    spec: &mut Fields,
    server: &GameServer,
    settings: &PodSettings,
) -> Result<(), Invalid> {
    let field = ["serviceAccountName", "serviceAccount"].into_iter().find(|field| is_set(spec, field));
    let named = field.and_then(|field| spec.get(field));
    let (volume, container) = match (settings.token_hiding, named) {
        (TokenHiding::FromGame, None) => (json!({ "name": NO_TOKEN_VOLUME, "emptyDir": {} }), game(server)),
        (TokenHiding::FromAllButSidecar, named) if named.is_none_or(|it| *it == settings.service_account) => {
            // This also covers the containers that admission webhooks add.
            spec.insert("automountServiceAccountToken".into(), json!(false));
            (token_volume(), SIDECAR)
        }
        _ => return Ok(()),
    };
    spec.insert("serviceAccountName".into(), json!(settings.service_account));
    if let Some(container) = containers(spec).find(|it| is_named(it, container)) {
        let mounts = list(container, "volumeMounts")?;
        if mounts.iter().all(|mount| mount["mountPath"] != TOKEN_PATH) {
            mounts.push(json!({ "name": volume["name"], "mountPath": TOKEN_PATH, "readOnly": true }));
        }
    }
    list(spec, "volumes")?.push(volume);
    Ok(())
}

/// What Kubernetes would mount. API servers let a token of just this lifetime outlast a late renewal.
fn token_volume() -> Value {
    let namespace = json!({ "path": "namespace", "fieldRef": { "fieldPath": "metadata.namespace" } });
    let sources = json!([
        { "serviceAccountToken": { "path": "token", "expirationSeconds": 3607 } },
        { "configMap": { "name": "kube-root-ca.crt", "items": [{ "key": "ca.crt", "path": "ca.crt" }] } },
        { "downwardAPI": { "items": [namespace] } },
    ]);
    json!({ "name": TOKEN_VOLUME, "projected": { "sources": sources } })
}

fn game(server: &GameServer) -> &str {
    server.spec.container.as_deref().unwrap_or_default()
}

fn containers(spec: &mut Fields) -> impl Iterator<Item = &mut Fields> {
    let lists = spec.iter_mut().filter(|(field, _)| CONTAINER_LISTS.contains(&field.as_str()));
    lists.filter_map(|(_, list)| list.as_array_mut()).flatten().filter_map(Value::as_object_mut)
}

fn is_named(container: &Fields, name: &str) -> bool {
    container.get("name").is_some_and(|given| given == name)
}

fn is_set(fields: &Fields, name: &str) -> bool {
    fields.get(name).is_some_and(|value| !value.is_null() && value != "")
}

fn fill<'a>(fields: &'a mut Fields, name: &str, default: Value) -> &'a mut Value {
    if !is_set(fields, name) {
        fields.remove(name);
    }
    fields.entry(name).or_insert(default)
}

fn list<'a>(fields: &'a mut Fields, name: &str) -> Result<&'a mut Vec<Value>, Invalid> {
    fill(fields, name, json!([])).as_array_mut().ok_or_else(|| misshapen(name, "a list"))
}

fn object<'a>(fields: &'a mut Fields, name: &str) -> Result<&'a mut Fields, Invalid> {
    fill(fields, name, json!({})).as_object_mut().ok_or_else(|| misshapen(name, "an object"))
}

fn misshapen(name: &str, shape: &str) -> Invalid {
    Invalid::new("spec.template", format_args!("{name} must be {shape}"))
}
