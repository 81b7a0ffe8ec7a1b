//! The GameServerAllocationPolicy resource: one cluster that a gateway may allocate from.

#![allow(clippy::duplicated_attributes, reason = "it mistakes columns of one type for repeats")]

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{is_default, null_as_default};

/// When to try the cluster, and how to reach it.
#[derive(CustomResource, Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "multicluster.agones.dev",
    version = "v1",
    kind = "GameServerAllocationPolicy",
    plural = "gameserverallocationpolicies",
    shortname = "gsap",
    namespaced,
    doc = "A cluster to which allocation requests for this namespace may be sent.",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.connectionInfo.clusterName"),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight"),
    printcolumn(
        name = "Endpoint",
        type_ = "string",
        json_path = ".spec.connectionInfo.allocationEndpoints[0]"
    ),
    printcolumn(name = "Target", type_ = "string", json_path = ".spec.connectionInfo.namespace"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct PolicySpec {
    /// Lower goes first. Every cluster of one priority is tried before any of the next.
    #[schemars(range(min = 0))]
    pub priority: i32,
    /// The cluster's share of requests among those of its priority. With 0 it is never tried.
    #[schemars(range(min = 0))]
    pub weight: i64,
    /// Where the cluster's allocator is, and the credentials for it.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub connection_info: ConnectionInfo,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConnectionInfo {
    /// The cluster's name; the policy's own unless given. A request tries each name once.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub cluster_name: String,
    /// The namespace of the game servers in that cluster.
    pub namespace: String,
    /// The allocator's addresses, as `host` (port 443) or `host:port`. Absent for the local cluster.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub allocation_endpoints: Vec<String>,
    /// A Secret in the policy's namespace: the client certificate in `tls.crt` and `tls.key`, and
    /// optionally a CA to trust in `ca.crt`.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "String::is_empty")]
    pub secret_name: String,
    /// Base64 of PEM certificates, trusted for the allocator together with `ca.crt`. With neither,
    /// the system's roots are trusted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "byte"))]
    pub server_ca: Option<String>,
}
