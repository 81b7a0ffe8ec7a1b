//! Where a GameServer is in its life, and where players reach it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::defaults::without_defaults;
use super::{Counter, Eviction, ImmutableReplicas, List, ResizeStatus, Size, null_as_default};

/// The server as it is now. It is written together with the rest of the object.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GameServerStatus {
    /// Where the server is in its life. Only Ready and Allocated servers can be allocated.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "State")]
    pub state: Option<State>,
    /// Why the server cannot start, or is Unhealthy.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The ports that players connect to, in the order of the spec.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub ports: Vec<StatusPort>,
    /// The address that players connect to.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub address: String,
    /// Every address of the node, then those of the Pod.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub addresses: Vec<NodeAddress>,
    /// The node that runs the Pod.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub node_name: String,
    /// When a Reserved server becomes Ready again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved_until: Option<Time>,
    /// The live counters, by name.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("nullable" = true, "maxProperties" = 1000))]
    pub counters: BTreeMap<String, Counter>,
    /// The live lists, by name.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("nullable" = true, "maxProperties" = 1000))]
    pub lists: BTreeMap<String, List>,
    /// The connected players, if the server tracks them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub players: Option<PlayersStatus>,
    /// The eviction setting in force.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
    /// The sizes that the game has asked for and not yet got, by container.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub resize: BTreeMap<String, Size>,
    /// How the latest resize has gone, by container.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub resize_status: BTreeMap<String, ResizeStatus>,
    /// The sizes in force, for each container that the game has asked to resize.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub allocated_resources: BTreeMap<String, Size>,
    #[serde(default)]
    pub immutable_replicas: ImmutableReplicas,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum State {
    PortAllocation,
    Creating,
    Starting,
    Scheduled,
    RequestReady,
    Ready,
    Reserved,
    Allocated,
    Unhealthy,
    Error,
    Shutdown,
}

impl State {
    pub const ALL: [Self; 11] = [
        Self::PortAllocation,
        Self::Creating,
        Self::Starting,
        Self::Scheduled,
        Self::RequestReady,
        Self::Ready,
        Self::Reserved,
        Self::Allocated,
        Self::Unhealthy,
        Self::Error,
        Self::Shutdown,
    ];

    pub fn is_before_ready(self) -> bool {
        self < Self::Ready
    }

    /// Players are on it, or on their way.
    pub fn is_busy(self) -> bool {
        matches!(self, Self::Reserved | Self::Allocated)
    }
}

/// A port that players connect to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = without_defaults)]
pub struct StatusPort {
    /// The port's name in the spec.
    pub name: String,
    /// The host port, or the container port under the policy None.
    pub port: i32,
}

/// An address of the server's node or Pod.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = without_defaults)]
pub struct NodeAddress {
    /// A node address type such as ExternalIP, or PodIP.
    #[serde(rename = "type")]
    pub kind: String,
    /// An IP address or a DNS name.
    pub address: String,
}

impl NodeAddress {
    /// The type of a Pod's own address.
    pub const POD_IP: &str = "PodIP";
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = without_defaults)]
pub struct PlayersStatus {
    /// How many players are connected.
    pub count: i64,
    /// How many players there is room for.
    pub capacity: i64,
    /// The connected players' ids.
    #[serde(deserialize_with = "null_as_default")]
    #[schemars(extend("nullable" = true))]
    pub ids: Vec<String>,
}
