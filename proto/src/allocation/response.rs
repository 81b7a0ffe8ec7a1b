//! An allocation to and from its response message. Warnings travel in headers.

use muster_model::allocation::Allocation;
use muster_model::resources::{Counter, List, NodeAddress, StatusPort};

use crate::generated::allocation::AllocationResponse;
use crate::generated::allocation::allocation_response::{
    CounterStatus, GameServerMetadata, GameServerStatusAddress, GameServerStatusPort, ListStatus,
};

pub(super) fn to_message(allocation: Allocation) -> AllocationResponse {
    let port = |StatusPort { name, port }| GameServerStatusPort { name, port };
    let address = |NodeAddress { kind, address }| GameServerStatusAddress { r#type: kind, address };
    let counter =
        |Counter { count, capacity }| CounterStatus { count: Some(count), capacity: Some(capacity) };
    let list = |List { values, capacity }| ListStatus { values, capacity: Some(capacity) };
    AllocationResponse {
        game_server_name: allocation.name,
        ports: allocation.ports.into_iter().map(port).collect(),
        address: allocation.address,
        addresses: allocation.addresses.into_iter().map(address).collect(),
        node_name: allocation.node_name,
        source: allocation.source,
        metadata: Some(GameServerMetadata { labels: allocation.labels, annotations: allocation.annotations }),
        counters: allocation.counters.into_iter().map(|(key, value)| (key, counter(value))).collect(),
        lists: allocation.lists.into_iter().map(|(key, value)| (key, list(value))).collect(),
    }
}

pub(super) fn from_message(message: AllocationResponse, warnings: Vec<String>) -> Allocation {
    let port = |GameServerStatusPort { name, port }| StatusPort { name, port };
    let address = |GameServerStatusAddress { r#type: kind, address }| NodeAddress { kind, address };
    let counter = |CounterStatus { count, capacity }| Counter {
        count: count.unwrap_or_default(),
        capacity: capacity.unwrap_or_default(),
    };
    let list = |ListStatus { values, capacity }| List { values, capacity: capacity.unwrap_or_default() };
    let GameServerMetadata { labels, annotations } = message.metadata.unwrap_or_default();
    Allocation {
        name: message.game_server_name,
        ports: message.ports.into_iter().map(port).collect(),
        address: message.address,
        addresses: message.addresses.into_iter().map(address).collect(),
        node_name: message.node_name,
        source: message.source,
        labels,
        annotations,
        counters: message.counters.into_iter().map(|(key, value)| (key, counter(value))).collect(),
        lists: message.lists.into_iter().map(|(key, value)| (key, list(value))).collect(),
        warnings,
    }
}
