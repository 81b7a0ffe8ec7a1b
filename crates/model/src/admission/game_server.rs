//! What a GameServer gets, and must have, when it is created.

use std::net::IpAddr;

use super::{ErrorList, types};
use crate::labels::{AUTOSCALER_MAY_EVICT, COMPATIBLE_VERSION, DEV_ADDRESS, FINALIZER, SDK_VERSION};
use crate::resources::{
    Eviction, EvictionSafety, GameServer, GameServerSpec, GameServerStatus, PlayersStatus, PodOutline, Port,
    PortPolicy, State,
};
use crate::validation::{Cause, Invalid, quoted};

// Agones' Go package has these four as constants, and clients look for them in a refusal.
const CONTAINER_REQUIRED: &str = "Container is required when using multiple containers in the pod template";
const CONTAINER_NOT_FOUND: &str = "Could not find a container named";
const PORT_CONTAINER: &str = "Container must be empty or the name of a container in the pod template";
const HOST_PORT: &str = "HostPort cannot be specified with a Dynamic or Passthrough PortPolicy";

/// Fills in what is absent. A second call changes nothing.
pub fn apply_defaults(server: &mut GameServer) {
    let template = server.spec.pod_template().unwrap_or_default();
    default_spec(&mut server.spec, &template.spec);

    let finalizers = server.metadata.finalizers.get_or_insert_default();
    if !finalizers.iter().any(|name| name == FINALIZER) {
        finalizers.push(FINALIZER.into());
    }
    let annotations = server.metadata.annotations.get_or_insert_default();
    annotations.insert(SDK_VERSION.into(), COMPATIBLE_VERSION.into());

    let status = server.status.get_or_insert_default();
    default_status(status, &server.spec);
    if template.metadata.annotations.get(AUTOSCALER_MAY_EVICT).is_some_and(|value| value == "true") {
        status.eviction = Some(Eviction { safe: Some(EvictionSafety::Always) });
    }
}

fn default_spec(spec: &mut GameServerSpec, pod: &PodOutline) {
    if let Some(game) = pod.game(spec.container.as_deref()) {
        spec.container = Some(game.name.clone());
    }
    for port in &mut spec.ports {
        port.port_policy.get_or_insert_default();
        port.protocol.get_or_insert_default();
        port.range = Some(port.range().into());
        port.container = port.container.take().filter(|name| !name.is_empty()).or(spec.container.clone());
    }
    let health = spec.health.get_or_insert_default();
    if let Some(timing) = health.timing() {
        health.initial_delay_seconds = Some(timing.initial_delay_seconds.into());
        health.period_seconds = Some(timing.period_seconds.into());
        health.failure_threshold = Some(timing.failure_threshold.into());
    }
    spec.scheduling.get_or_insert_default();
    spec.eviction.get_or_insert_default().safe.get_or_insert_default();
    let sdk = spec.sdk_server.get_or_insert_default();
    sdk.log_level.get_or_insert_default();
    (sdk.grpc_port, sdk.http_port) = (Some(sdk.grpc_port()), Some(sdk.http_port()));
}

fn default_status(status: &mut GameServerStatus, spec: &GameServerSpec) {
    let needs_ports = spec.ports.iter().any(Port::is_drawn);
    status.state.get_or_insert(if needs_ports { State::PortAllocation } else { State::Creating });
    status.eviction = spec.eviction;
    // Manifests with a count above the capacity exist, so they are clamped and not refused.
    for (name, counter) in &spec.counters {
        let live = status.counters.entry(name.clone()).or_insert(*counter);
        live.set_capacity(live.capacity);
    }
    for (name, list) in &spec.lists {
        let live = status.lists.entry(name.clone()).or_insert_with(|| list.clone());
        live.set_capacity(live.capacity);
    }
    let capacity = spec.players.and_then(|players| players.initial_capacity).unwrap_or_default();
    // Go clients that track players read it without a check.
    status.players.get_or_insert(PlayersStatus { capacity, ..PlayersStatus::default() });
}

/// For a new server, with or without defaults. The controller later writes port numbers that this refuses.
pub fn validate(server: &GameServer) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    errors.check_name(server.metadata.name.as_deref());
    errors.0.extend(validate_with(&server.spec, server.dev_address()));
    errors.0
}

pub(super) fn validate_with(spec: &GameServerSpec, dev_address: Option<&str>) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    if dev_address.is_some_and(|address| address.parse::<IpAddr>().is_err()) {
        errors.add(format_args!("metadata.annotations.{DEV_ADDRESS}"), "must be an IP address");
    }
    let mistyped = types::check_pod_template(&spec.template);
    if !mistyped.is_empty() {
        errors.add_within("spec", mistyped);
        return errors.0;
    }
    errors.add_within(
        "spec",
        if dev_address.is_some() { validate_dev_spec(spec) } else { validate_spec(spec) },
    );
    errors.0
}

fn validate_dev_spec(spec: &GameServerSpec) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    for (index, port) in spec.ports.iter().enumerate() {
        let mut require =
            |field, reason| errors.add_as(Cause::Required, format_args!("ports[{index}].{field}"), reason);
        if port.host_port.is_none() {
            require("hostPort", "is required for a development server");
        }
        if port.policy() != PortPolicy::Static {
            require("portPolicy", "must be Static for a development server");
        }
    }
    errors.0
}

fn validate_spec(spec: &GameServerSpec) -> Vec<Invalid> {
    let template = match spec.pod_template() {
        Ok(template) => template,
        Err(error) => return vec![error],
    };
    let mut errors = ErrorList::default();
    let pod = &template.spec;
    let game = match pod.game(spec.container.as_deref()) {
        Some(game) => Some(game.name.as_str()),
        None if pod.containers.is_empty() => {
            errors.add_as(Cause::Required, "template.spec.containers", "must have a container");
            None
        }
        None => {
            let named = spec.container.as_deref();
            if named.is_none() {
                errors.add_as(Cause::Required, "container", CONTAINER_REQUIRED);
            }
            let name = named.unwrap_or_default();
            errors.add(
                "container",
                format_args!(
                    "{}: {CONTAINER_NOT_FOUND} {:.63}",
                    quoted(name),
                    name.escape_debug().to_string()
                ),
            );
            named
        }
    };
    for (index, port) in spec.ports.iter().enumerate() {
        errors.add_within(&format!("ports[{index}]"), validate_port(port, pod, game));
    }
    check_resources(&mut errors, pod);
    errors.check_marks("template.metadata", &template.metadata);
    errors.add_within("policy.resize", crate::resize::validate_policy(spec, pod));
    errors.0
}

fn validate_port(port: &Port, pod: &PodOutline, game: Option<&str>) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    let policy = port.policy();
    match (policy, port.container_port) {
        (PortPolicy::Dynamic | PortPolicy::Static, None) => {
            errors.add_as(
                Cause::Required,
                "containerPort",
                format_args!("is required with the policy {policy:?}"),
            );
        }
        // Agones gives this cause too.
        (PortPolicy::Passthrough, Some(_)) => {
            errors.add_as(Cause::Required, "containerPort", "must be left out with the policy Passthrough");
        }
        _ => {}
    }
    match port.host_port {
        Some(_) if port.is_drawn() => errors.add_as(Cause::Forbidden, "hostPort", HOST_PORT),
        None if policy == PortPolicy::Static => {
            errors.add_as(Cause::Required, "hostPort", "is required with the policy Static")
        }
        _ => {}
    }
    let named = port.container.as_deref().filter(|name| !name.is_empty()).or(game);
    if let Some(name) = named.filter(|name| pod.lasting().all(|container| container.name != *name)) {
        errors.add("container", format_args!("{}: {PORT_CONTAINER}", quoted(name)));
    }
    errors.0
}

/// With the paths, the order and the words of Kubernetes' own check of a Pod.
fn check_resources(errors: &mut ErrorList, pod: &PodOutline) {
    for (list, containers) in [("initContainers", &pod.init_containers), ("containers", &pod.containers)] {
        for (index, container) in containers.iter().enumerate() {
            let (requests, limits) = (&container.resources.requests, &container.resources.limits);
            let path = format!("template.spec.{list}[{index}].resources");
            let plain = |name: &str| format!("{:.253}", name.escape_debug().to_string());
            for (part, amounts) in [("limits", limits), ("requests", requests)] {
                for (name, amount) in amounts.iter().filter(|(_, amount)| amount.is_negative()) {
                    let reason = format_args!("\"{amount}\": must be greater than or equal to 0");
                    errors.add(format_args!("{path}.{part}[{}]", plain(name)), reason);
                }
            }
            for (name, request) in requests {
                if let Some(limit) = limits.get(name).filter(|limit| request > limit) {
                    let reason = format!(
                        "\"{request}\": must be less than or equal to {} limit of {limit}",
                        plain(name)
                    );
                    errors.add(format_args!("{path}.requests"), reason);
                }
            }
        }
    }
}
