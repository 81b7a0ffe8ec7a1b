//! A GameServer as its game sees it.

use std::collections::BTreeMap;

use muster_model::labels::RESERVED_PREFIX;
use muster_model::quantity::Quantity;
use muster_model::resources::{Amounts, GameServer, GameServerStatus, Health, Size};

use crate::generated::sdk as pb;
use crate::generated::sdk::game_server::{ObjectMeta, Spec, Status, spec, status};

pub(super) fn game_server(server: &GameServer) -> pb::GameServer {
    pb::GameServer {
        object_meta: Some(object_meta(server)),
        spec: Some(Spec { health: Some(health(server.spec.health.unwrap_or_default())) }),
        status: Some(server.status.as_ref().map(status).unwrap_or_default()),
    }
}

fn object_meta(server: &GameServer) -> ObjectMeta {
    let meta = &server.metadata;
    let annotations = meta.annotations.iter().flatten().filter(|(key, _)| !key.starts_with(RESERVED_PREFIX));
    ObjectMeta {
        name: meta.name.clone().unwrap_or_default(),
        namespace: meta.namespace.clone().unwrap_or_default(),
        uid: meta.uid.clone().unwrap_or_default(),
        resource_version: meta.resource_version.clone().unwrap_or_default(),
        generation: meta.generation.unwrap_or(0),
        creation_timestamp: meta.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second()),
        deletion_timestamp: meta.deletion_timestamp.as_ref().map_or(0, |time| time.0.as_second()),
        annotations: annotations.map(|(key, value)| (key.clone(), value.clone())).collect(),
        labels: meta.labels.clone().unwrap_or_default(),
    }
}

fn health(health: Health) -> spec::Health {
    let number = |given: Option<i64>| given.unwrap_or(0).max(0).try_into().unwrap_or(i32::MAX);
    spec::Health {
        disabled: health.disabled.unwrap_or(false),
        period_seconds: number(health.period_seconds),
        failure_threshold: number(health.failure_threshold),
        initial_delay_seconds: number(health.initial_delay_seconds),
    }
}

fn status(stored: &GameServerStatus) -> Status {
    let ports = stored.ports.iter();
    let addresses = stored.addresses.iter();
    Status {
        state: stored.state.map(|state| format!("{state:?}")).unwrap_or_default(),
        address: stored.address.clone(),
        ports: ports.map(|port| status::Port { name: port.name.clone(), port: port.port }).collect(),
        players: stored.players.as_ref().map(|players| status::PlayerStatus {
            count: players.count,
            capacity: players.capacity,
            ids: players.ids.clone(),
        }),
        counters: each(&stored.counters, |counter| status::CounterStatus {
            count: counter.count,
            capacity: counter.capacity,
        }),
        lists: each(&stored.lists, |list| status::ListStatus {
            capacity: list.capacity,
            values: list.values.clone(),
        }),
        addresses: addresses
            .map(|node| status::Address { r#type: node.kind.clone(), address: node.address.clone() })
            .collect(),
        resize: each(&stored.resize, size),
        allocated_resources: each(&stored.allocated_resources, size),
        resize_status: each(&stored.resize_status, |outcome| status::ResizeStatus {
            state: format!("{:?}", outcome.state),
            message: outcome.message.clone(),
        }),
    }
}

fn size(size: &Size) -> status::Size {
    let text = |quantity: &Option<Quantity>| quantity.as_ref().map(Quantity::to_string).unwrap_or_default();
    let amounts = |given: &Amounts| status::Amounts { cpu: text(&given.cpu), memory: text(&given.memory) };
    status::Size { requests: Some(amounts(&size.requests)), limits: Some(amounts(&size.limits)) }
}

fn each<T, U>(map: &BTreeMap<String, T>, convert: impl Fn(&T) -> U) -> BTreeMap<String, U> {
    map.iter().map(|(name, value)| (name.clone(), convert(value))).collect()
}
