//! The CPU and memory of a container, and what a game may change them to.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::null_as_default;
use crate::quantity::Quantity;

/// The resources of one container that can change while it runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Size {
    /// What is set aside for the container.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Amounts::is_empty")]
    pub requests: Amounts,
    /// The most that it may use.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Amounts {
    /// Cores, such as 2 or 500m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Quantity")]
    pub cpu: Option<Quantity>,
    /// Bytes, such as 512Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Quantity")]
    pub memory: Option<Quantity>,
}

impl Amounts {
    pub fn is_empty(&self) -> bool {
        self.cpu.is_none() && self.memory.is_none()
    }

    /// This, with what `change` sets put in its place.
    #[must_use]
    pub fn with(&self, change: &Self) -> Self {
        Self {
            cpu: change.cpu.as_ref().or(self.cpu.as_ref()).cloned(),
            memory: change.memory.as_ref().or(self.memory.as_ref()).cloned(),
        }
    }
}

impl Size {
    /// This, with what `change` sets put in its place.
    #[must_use]
    pub fn with(&self, change: &Self) -> Self {
        Self { requests: self.requests.with(&change.requests), limits: self.limits.with(&change.limits) }
    }
}

/// What the game may do to its own Pod.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ServerPolicy {
    /// The sizes that the SDK's Resize may ask for. A container named in neither map cannot be resized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resize: Option<ResizePolicy>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ResizePolicy {
    /// The least, by container.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub min: BTreeMap<String, Size>,
    /// The most, by container.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub max: BTreeMap<String, Size>,
}

/// How a container's latest resize has gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ResizeStatus {
    /// InProgress, or Deferred until the node has room; then Granted, Infeasible on this node, or Refused.
    pub state: ResizeState,
    /// The reason, if there is one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ResizeState {
    InProgress,
    Deferred,
    Granted,
    Infeasible,
    Refused,
}
