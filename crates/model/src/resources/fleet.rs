//! Fleets, and the GameServerSets that hold each version of their template.

#![allow(clippy::duplicated_attributes, reason = "it mistakes columns of one type for repeats")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FleetStatus, GameServerSpec, Marks, Priority, Scheduling, SetStatus, Share, null_as_default};

/// How many servers to keep, and what they run.
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agones.dev",
    version = "v1",
    kind = "Fleet",
    shortname = "flt",
    namespaced,
    doc = "A number of like game servers, kept in stock and replaced when their template changes.",
    derive = "PartialEq",
    status = "FleetStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.labelSelector"
    ),
    printcolumn(name = "Scheduling", type_ = "string", json_path = ".spec.scheduling"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Allocated", type_ = "integer", json_path = ".status.allocatedReplicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct FleetSpec {
    /// How many servers to have, counting Allocated and Reserved ones.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// The servers to make. A change starts a rollout.
    pub template: ServerTemplate,
    /// Packed fills few nodes, and empties the least used first. Distributed removes the oldest servers first.
    #[serde(default)]
    pub scheduling: Scheduling,
    /// How idle servers are replaced when the template changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// Marks for Allocated servers that a scale-down or a rollout would have removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation_overflow: Option<Marks>,
    /// Which servers a scale-down removes first, by the room left in their counters and lists.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub priorities: Vec<Priority>,
}

/// How many servers of one template to keep.
#[derive(CustomResource, Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "agones.dev",
    version = "v1",
    kind = "GameServerSet",
    shortname = "gss",
    shortname = "gsset",
    namespaced,
    doc = "A number of game servers of one unchanging template. A Fleet makes one for each of its templates.",
    derive = "PartialEq",
    status = "SetStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.labelSelector"
    ),
    printcolumn(name = "Scheduling", type_ = "string", json_path = ".spec.scheduling"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Current", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Allocated", type_ = "integer", json_path = ".status.allocatedReplicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct SetSpec {
    /// How many servers to have, counting Allocated and Reserved ones.
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// The servers to make. It cannot be changed.
    pub template: ServerTemplate,
    /// As in a Fleet. Without it, the oldest servers are removed first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Scheduling")]
    pub scheduling: Option<Scheduling>,
    /// Marks for the Allocated servers beyond `replicas`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocation_overflow: Option<Marks>,
    /// Which servers a scale-down removes first, by the room left in their counters and lists.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("nullable" = true))]
    pub priorities: Vec<Priority>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerTemplate {
    /// Each server's labels and annotations. Other fields are accepted and ignored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    pub metadata: Option<Marks>,
    /// Each server's spec.
    pub spec: GameServerSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Strategy {
    /// RollingUpdate (the default) replaces idle servers in steps, and Recreate all at once.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "StrategyKind")]
    pub kind: Option<StrategyKind>,
    /// The size of the steps.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StrategyKind {
    #[default]
    RollingUpdate,
    Recreate,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RollingUpdate {
    /// How many servers there may be beyond `replicas`: a number, or a percentage of it. 25% unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Share")]
    pub max_surge: Option<Share>,
    /// How many of the servers not in use may be other than Ready: a number or a percentage. 25% unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Share")]
    pub max_unavailable: Option<Share>,
}

impl RollingUpdate {
    pub const DEFAULT_STEP: Share = Share::Percent(25);
}
