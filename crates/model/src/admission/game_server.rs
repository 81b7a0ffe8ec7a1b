//! What a GameServer gets, and must have, when it is created.

use std::net::IpAddr;

use super::ErrorList;
use crate::labels::{AUTOSCALER_MAY_EVICT, COMPATIBLE_VERSION, DEV_ADDRESS, FINALIZER, SDK_VERSION};
use crate::resources::{
    Eviction, EvictionSafety, GameServer, GameServerSpec, GameServerStatus, PlayersStatus, PodOutline, Port,
    PortPolicy, State,
};
use crate::validation::{Invalid, entry, quoted};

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
    if spec.players.is_some() {
        status.players.get_or_insert(PlayersStatus { capacity, ..PlayersStatus::default() });
    }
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
        errors.add(entry("metadata.annotations", DEV_ADDRESS), "must be an IP address");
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
        if port.policy() != PortPolicy::Static {
            errors.add(format_args!("ports[{index}].portPolicy"), "must be Static for a development server");
        }
        if port.host_port.is_none() {
            errors.add(format_args!("ports[{index}].hostPort"), "is required for a development server");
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
    match (pod.game(spec.container.as_deref()), &spec.container) {
        (Some(_), _) => {}
        _ if pod.containers.is_empty() => errors.add("template.spec.containers", "must have a container"),
        (None, None) => errors.add("container", "must name the game, since there are several containers"),
        (None, Some(name)) => errors.add("container", format_args!("there is no container {}", quoted(name))),
    }
    for (index, port) in spec.ports.iter().enumerate() {
        errors.add_within(&format!("ports[{index}]"), validate_port(port, pod));
    }
    check_resources(&mut errors, pod);
    errors.check_marks("template.metadata", &template.metadata);
    errors.add_within("policy.resize", crate::resize::validate_policy(spec, pod));
    errors.0
}

fn validate_port(port: &Port, pod: &PodOutline) -> Vec<Invalid> {
    let mut errors = ErrorList::default();
    let policy = port.policy();
    match (policy, port.container_port) {
        (PortPolicy::Dynamic | PortPolicy::Static, None) => {
            errors.add("containerPort", format_args!("is required with the policy {policy:?}"));
        }
        (PortPolicy::Passthrough, Some(_)) => {
            errors.add("containerPort", "must be left out with the policy Passthrough");
        }
        _ => {}
    }
    match port.host_port {
        Some(_) if port.is_drawn() => {
            errors.add("hostPort", format_args!("must be left out with the policy {policy:?}"));
        }
        None if policy == PortPolicy::Static => errors.add("hostPort", "is required with the policy Static"),
        _ => {}
    }
    let named = port.container.as_deref().filter(|name| !name.is_empty());
    if let Some(name) = named.filter(|name| pod.lasting().all(|container| container.name != *name)) {
        errors.add("container", format_args!("there is no container or native sidecar {}", quoted(name)));
    }
    errors.0
}

fn check_resources(errors: &mut ErrorList, pod: &PodOutline) {
    for (list, containers) in [("containers", &pod.containers), ("initContainers", &pod.init_containers)] {
        for (index, container) in containers.iter().enumerate() {
            let (requests, limits) = (&container.resources.requests, &container.resources.limits);
            let path = |part, name| entry(&format!("template.spec.{list}[{index}].resources.{part}"), name);
            for (part, amounts) in [("requests", requests), ("limits", limits)] {
                for (name, _) in amounts.iter().filter(|(_, amount)| amount.is_negative()) {
                    errors.add(path(part, name), "must not be negative");
                }
            }
            for (name, request) in requests {
                if let Some(limit) = limits.get(name).filter(|limit| request > limit) {
                    errors
                        .add(path("requests", name), format_args!("{request} is above the limit of {limit}"));
                }
            }
        }
    }
}
