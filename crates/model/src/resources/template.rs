//! The parts of a Pod template that Muster reads. The template itself stays as it was written.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Amounts, Size, null_as_default};
use crate::labels::{Annotations, Labels};
use crate::quantity::Quantity;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct PodTemplate {
    #[serde(default, deserialize_with = "null_as_default")]
    pub metadata: Marks,
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: PodOutline,
}

/// Labels and annotations.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Marks {
    /// The labels to set.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
    /// The annotations to set.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: Annotations,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodOutline {
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub init_containers: Vec<Container>,
    pub restart_policy: Option<RestartPolicy>,
    pub node_name: Option<String>,
    pub termination_grace_period_seconds: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum RestartPolicy {
    Always,
    OnFailure,
    Never,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    #[serde(deserialize_with = "null_as_default")]
    pub command: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub args: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub env: Vec<Variable>,
    pub working_dir: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub resources: Resources,
    #[serde(deserialize_with = "null_as_default")]
    pub resize_policy: Vec<ResizeRule>,
    pub restart_policy: Option<RestartPolicy>,
    pub liveness_probe: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: Option<String>,
    pub value_from: Option<serde_json::Value>,
}

/// By resource name.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    #[serde(deserialize_with = "null_as_default")]
    pub requests: BTreeMap<String, Quantity>,
    #[serde(deserialize_with = "null_as_default")]
    pub limits: BTreeMap<String, Quantity>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ResizeRule {
    pub resource_name: String,
    pub restart_policy: String,
}

impl PodOutline {
    pub fn all(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(&self.init_containers)
    }

    /// The regular containers and the native sidecars.
    pub(crate) fn lasting(&self) -> impl Iterator<Item = &Container> {
        let is_sidecar = |container: &&Container| container.restart_policy == Some(RestartPolicy::Always);
        self.containers.iter().chain(self.init_containers.iter().filter(is_sidecar))
    }

    /// The container that `spec.container` names. A sole container is the game, whatever it says.
    pub fn game(&self, named: Option<&str>) -> Option<&Container> {
        match self.containers.as_slice() {
            [only] => Some(only),
            several => several.iter().find(|container| Some(container.name.as_str()) == named),
        }
    }
}

impl Resources {
    /// As in a Pod, a limit stands in for a missing request.
    pub fn size(&self) -> Size {
        let pick = |all: &BTreeMap<String, Quantity>| Amounts {
            cpu: all.get("cpu").cloned(),
            memory: all.get("memory").cloned(),
        };
        let limits = pick(&self.limits);
        Size { requests: limits.with(&pick(&self.requests)), limits }
    }
}
