//! Objects and requests with ordinary values, to be changed where a test cares.

use std::net::SocketAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::{Authority, Identity, Namespace};

const SECRET: &str = "client";

/// A GameServer.
pub struct Server(pub Value);

impl Server {
    /// As a user writes it, with one Dynamic port.
    pub fn new(name: &str) -> Self {
        Self(json!({
            "apiVersion": "agones.dev/v1",
            "kind": "GameServer",
            "metadata": { "name": name },
            "spec": {
                "ports": [{ "name": "default", "containerPort": 7654 }],
                "template": { "spec": { "containers": [{ "name": "game", "image": "example.com/game:1" }] } },
            },
        }))
    }

    /// As a controller leaves it.
    pub fn ready(name: &str) -> Self {
        Self(json!({
            "apiVersion": "agones.dev/v1",
            "kind": "GameServer",
            "metadata": { "name": name },
            "spec": {
                "ports": [{ "name": "default", "containerPort": 7654, "hostPort": 7001 }],
                "template": { "spec": { "containers": [{ "name": "game", "image": "example.com/game:1" }] } },
            },
            "status": {
                "state": "Ready",
                "nodeName": "node-1",
                "address": "192.0.2.1",
                "addresses": [{ "type": "ExternalIP", "address": "192.0.2.1" }],
                "ports": [{ "name": "default", "port": 7001 }],
            },
        }))
    }

    /// Named `prefix-0`, `prefix-1` and so on.
    pub fn many(prefix: &str, count: usize) -> impl Iterator<Item = Self> {
        (0..count).map(move |number| Self::ready(&format!("{prefix}-{number}")))
    }

    /// Sets the field at a dotted path.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        set(&mut self.0, path, value.into());
        self
    }
}

/// A GameServerAllocationPolicy.
pub struct Policy(pub Value);

impl Policy {
    /// Of priority 1 and weight 100, with the label `region: NAME`. No endpoints means the local cluster.
    pub fn new(name: &str, endpoints: &[SocketAddr], target: &Namespace) -> Self {
        Self::to(name, endpoints, &target.name)
    }

    /// For a namespace that need not exist.
    pub fn to(name: &str, endpoints: &[SocketAddr], namespace: &str) -> Self {
        let policy = Self(json!({
            "apiVersion": "multicluster.agones.dev/v1",
            "kind": "GameServerAllocationPolicy",
            "metadata": { "name": name, "labels": { "region": name } },
            "spec": {
                "priority": 1,
                "weight": 100,
                "connectionInfo": { "clusterName": name, "namespace": namespace },
            },
        }));
        if endpoints.is_empty() {
            return policy;
        }
        policy
            .with("spec.connectionInfo.allocationEndpoints", json!(endpoints))
            .with("spec.connectionInfo.secretName", SECRET)
            .with("spec.connectionInfo.serverCa", BASE64_STANDARD.encode(Authority::usual().certificate()))
    }

    /// Sets the field at a dotted path.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        set(&mut self.0, path, value.into());
        self
    }
}

/// The Secret that a `Policy` names.
pub fn client_secret(identity: &Identity) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": SECRET },
        "data": {
            "tls.crt": BASE64_STANDARD.encode(&identity.certificate),
            "tls.key": BASE64_STANDARD.encode(&identity.key),
        },
    })
}

/// Asks for any Ready server.
pub fn request(namespace: &str) -> Value {
    json!({ "namespace": namespace })
}

/// Asks for any Ready server, by the namespace's policies.
pub fn multi_cluster(namespace: &str) -> Value {
    json!({ "namespace": namespace, "multiClusterSetting": { "enabled": true } })
}

/// Gets a server without using one up, once any has been allocated.
pub fn reusing(namespace: &str) -> Value {
    let mut request = multi_cluster(namespace);
    request["gameServerSelectors"] = json!([{ "gameServerState": "ALLOCATED" }, {}]);
    request
}

fn set(object: &mut Value, path: &str, value: Value) {
    *path.split('.').fold(object, |parent, key| &mut parent[key]) = value;
}
