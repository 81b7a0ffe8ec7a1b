//! What the allocator and the controller read from a Node.

use k8s_openapi::api::core::v1::{NodeCondition, NodeSpec};
use muster_model::resources::{NodeAddress, null_as_default};
use serde::Deserialize;

use super::Object;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Node {
    pub(crate) addresses: Vec<NodeAddress>,
    pub(crate) is_terminating: bool,
    pub(crate) is_cordoned: bool,
    /// It has a Ready condition, and that is not True.
    pub(crate) is_not_ready: bool,
}

#[derive(Default, Deserialize)]
struct NodeStatus {
    #[serde(default, deserialize_with = "null_as_default")]
    addresses: Vec<NodeAddress>,
    #[serde(default, deserialize_with = "null_as_default")]
    conditions: Vec<NodeCondition>,
}

impl Node {
    pub(crate) fn read(node: &Object) -> Self {
        let status = node.status::<NodeStatus>().unwrap_or_default();
        Self {
            addresses: status.addresses,
            is_terminating: node.is_terminating(),
            is_cordoned: node.spec::<NodeSpec>().is_ok_and(|spec| spec.unschedulable == Some(true)),
            is_not_ready: status.conditions.iter().any(|it| it.type_ == "Ready" && it.status != "True"),
        }
    }
}
