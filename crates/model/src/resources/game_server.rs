//! The GameServer resource and its spec.
//!
//! An absent field stays absent in the API server. Its documented default is applied by whoever
//! acts on it, since some defaults depend on other fields.
//!
//! An optional enum takes the plain enum's schema: an API server drops a null from such a field,
//! but refuses it in a nullable one.

#![allow(clippy::duplicated_attributes, reason = "it mistakes columns of one type for repeats")]

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::defaults::without_null_fields;
use super::eviction::{Eviction, ImmutableReplicas};
use super::{Counter, GameServerStatus, List, PodTemplate, Scheduling, ServerPolicy, State, null_as_default};
use crate::labels::DEV_ADDRESS;
use crate::validation::Invalid;

/// How to run the game server.
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agones.dev",
    version = "v1",
    kind = "GameServer",
    shortname = "gs",
    namespaced,
    doc = "One game server process, the Pod that runs it, and its place in the allocation life cycle.",
    derive = "PartialEq",
    status = "GameServerStatus",
    scale(
        spec_replicas_path = ".spec.immutableReplicas",
        status_replicas_path = ".status.immutableReplicas"
    ),
    selectable = ".status.state",
    selectable = ".status.nodeName",
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Address", type_ = "string", json_path = ".status.address"),
    printcolumn(name = "Port", type_ = "string", json_path = ".status.ports[0].port"),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct GameServerSpec {
    /// The Pod to run, as a Pod template. It is stored as written, less its nulls.
    #[serde(deserialize_with = "without_null_fields")]
    #[schemars(schema_with = "any_object")]
    pub template: Value,
    /// Which of the template's containers is the game. Needed when there are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub container: Option<String>,
    /// The ports that players connect to.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub ports: Vec<Port>,
    /// When missed health pings make the server Unhealthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<Health>,
    /// Packed (the default) prefers nodes that already run game servers; Distributed does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Scheduling")]
    pub scheduling: Option<Scheduling>,
    /// Settings of the SDK server that runs beside the game.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sdk_server: Option<SdkServer>,
    /// Whether Kubernetes may evict the Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub eviction: Option<Eviction>,
    /// The counters that the server starts with, by name. The live values are in the status.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("nullable" = true, "maxProperties" = 1000))]
    pub counters: BTreeMap<String, Counter>,
    /// The lists that the server starts with, by name. The live values are in the status.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("nullable" = true, "maxProperties" = 1000))]
    pub lists: BTreeMap<String, List>,
    /// Settings of player tracking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub players: Option<PlayersSpec>,
    /// What the game may do to its own Pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<ServerPolicy>,
    #[serde(default)]
    pub immutable_replicas: ImmutableReplicas,
}

impl GameServer {
    pub fn state(&self) -> Option<State> {
        self.status.as_ref()?.state
    }

    /// Where a development server runs. It has no Pod.
    pub fn dev_address(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(DEV_ADDRESS).map(String::as_str)
    }
}

impl GameServerSpec {
    pub fn pod_template(&self) -> Result<PodTemplate, Invalid> {
        serde_path_to_error::deserialize(&self.template)
            .map_err(|error| Invalid::new(error.path(), error.inner()).within("template"))
    }
}

/// One port of the game, and how it is exposed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Port {
    /// The name under which the status and allocation replies give this port.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Dynamic (the default) picks a host port from the range. Passthrough also uses that number
    /// as the container port. Static uses `hostPort`. None opens no host port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "PortPolicy")]
    pub port_policy: Option<PortPolicy>,
    /// UDP (the default), TCP, or TCPUDP for both on one number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Protocol")]
    pub protocol: Option<Protocol>,
    /// The named range from which the host port is picked; `default` unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<String>,
    /// The container that listens; the game's unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    /// The port on which the container listens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub container_port: Option<i32>,
    /// The port on the node. Give it only with the Static policy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub host_port: Option<i32>,
}

impl Port {
    pub const DEFAULT_RANGE: &str = "default";

    pub fn policy(&self) -> PortPolicy {
        self.port_policy.unwrap_or_default()
    }

    pub fn set_drawn(&mut self, number: i32) {
        self.host_port = Some(number);
        if self.policy() == PortPolicy::Passthrough {
            self.container_port = self.host_port;
        }
    }

    /// Whether its host port comes from a range.
    pub fn is_drawn(&self) -> bool {
        matches!(self.policy(), PortPolicy::Dynamic | PortPolicy::Passthrough)
    }

    pub fn range(&self) -> &str {
        self.range.as_deref().filter(|name| !name.is_empty()).unwrap_or(Self::DEFAULT_RANGE)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PortPolicy {
    #[default]
    Dynamic,
    Static,
    Passthrough,
    None,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Udp,
    Tcp,
    TcpUdp,
}

// The maxima are one past i32::MAX, as in Agones' schema.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    /// Turns health checking off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disabled: Option<bool>,
    /// Seconds before the first ping is due; 5 when absent or 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_147_483_648_i64))]
    pub initial_delay_seconds: Option<i64>,
    /// Seconds allowed between pings; 5 when absent or 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 2_147_483_648_i64))]
    pub period_seconds: Option<i64>,
    /// How many periods in a row may pass without a ping; 3 when absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 2_147_483_648_i64))]
    pub failure_threshold: Option<i64>,
}

/// With the defaults applied, so each is at least 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HealthTiming {
    pub initial_delay_seconds: i32,
    pub period_seconds: i32,
    pub failure_threshold: i32,
}

impl Health {
    /// `None` when checking is off.
    pub fn timing(&self) -> Option<HealthTiming> {
        let or = |given: Option<i64>, default| {
            given.filter(|number| *number > 0).map_or(default, |number| number.try_into().unwrap_or(i32::MAX))
        };
        (self.disabled != Some(true)).then(|| HealthTiming {
            initial_delay_seconds: or(self.initial_delay_seconds, 5),
            period_seconds: or(self.period_seconds, 5),
            failure_threshold: or(self.failure_threshold, 3),
        })
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SdkServer {
    /// How much the SDK server logs; Info unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "LogLevel")]
    pub log_level: Option<LogLevel>,
    /// The local port of its gRPC API; 9357 unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub grpc_port: Option<i32>,
    /// The local port of its REST API; 9358 unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub http_port: Option<i32>,
}

impl SdkServer {
    pub fn grpc_port(&self) -> i32 {
        self.grpc_port.unwrap_or(9357)
    }

    pub fn http_port(&self) -> i32 {
        self.http_port.unwrap_or(9358)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum LogLevel {
    Error,
    #[default]
    Info,
    Debug,
    Trace,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlayersSpec {
    /// How many players the server starts with room for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub initial_capacity: Option<i64>,
}

/// A typed Pod template would drop the fields of newer Kubernetes versions.
fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true })
}
