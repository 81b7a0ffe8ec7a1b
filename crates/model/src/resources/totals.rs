//! What a Fleet or a GameServerSet has, summed over its servers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::defaults::{null_as_default, without_defaults};

/// The sums over all of the Fleet's sets.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct FleetStatus {
    #[serde(flatten)]
    pub totals: Totals,
    /// How many servers have been seen to become Allocated.
    pub allocations: i64,
    /// Selects the Fleet's GameServers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// Why servers are not starting, or a rollout has stalled.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// The sums over the set's servers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct SetStatus {
    #[serde(flatten)]
    pub totals: Totals,
    /// The servers that are being deleted.
    pub shutdown_replicas: i32,
    /// Selects the set's GameServers.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// Why servers are not starting.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    /// The servers that are not being deleted.
    pub replicas: i32,
    /// Those of them that are Ready.
    pub ready_replicas: i32,
    /// Those that are Reserved.
    pub reserved_replicas: i32,
    /// Those that are Allocated.
    pub allocated_replicas: i32,
    /// The sums of each counter.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub counters: BTreeMap<String, Sums>,
    /// The sums of each list's length and capacity.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub lists: BTreeMap<String, Sums>,
    /// The players of the Ready, Reserved and Allocated servers, if they track them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub players: Option<PlayerSums>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = without_defaults)]
pub struct Sums {
    /// The count, over all servers.
    pub count: i64,
    /// The capacity, over all servers.
    pub capacity: i64,
    /// The count, over the Allocated servers.
    pub allocated_count: i64,
    /// The capacity, over the Allocated servers.
    pub allocated_capacity: i64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = without_defaults)]
pub struct PlayerSums {
    /// How many are connected.
    pub count: i64,
    /// How many there is room for.
    pub capacity: i64,
}
