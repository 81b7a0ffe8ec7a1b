//! The Role and RoleBinding that let a gateway read one Secret.

use serde_json::{Value, json};

use super::installation::Installation;
use crate::kubernetes::{Cluster, Object};

const RBAC: &str = "rbac.authorization.k8s.io";

/// None if the gateway's Service names no account: its access is then somebody else's to grant.
pub(super) fn objects(gateway: &Installation, secret: &Object) -> Vec<(Object, Value)> {
    let Some(account) = gateway.annotation("service-account") else { return Vec::new() };
    // Names of namespaces and Services have no dots, so no two gateways or Secrets share this name.
    let name = format!("{}.{}.{}", secret.name, gateway.id.name, gateway.id.namespace);
    let version = format!("{RBAC}/v1");
    let metadata = json!({ "name": name, "namespace": secret.namespace });
    let role = json!({
        "apiVersion": version,
        "kind": "Role",
        "metadata": metadata,
        "rules": [{
            "apiGroups": [""],
            "resources": ["secrets"],
            "resourceNames": [secret.name],
            "verbs": ["list", "watch"],
        }],
    });
    let binding = json!({
        "apiVersion": version,
        "kind": "RoleBinding",
        "metadata": metadata,
        "roleRef": { "apiGroup": RBAC, "kind": "Role", "name": name },
        "subjects": [{ "kind": "ServiceAccount", "name": account, "namespace": gateway.id.namespace }],
    });
    let id = |resource| Object::new(resource, &secret.namespace, &name);
    vec![(id("roles"), role), (id("rolebindings"), binding)]
}

/// Writes only what differs, so that a later run needs no right to change RBAC.
pub(super) async fn grant(cluster: &Cluster, objects: &[(Object, Value)]) -> anyhow::Result<()> {
    for (id, wanted) in objects {
        let existing = cluster.find(id).await?;
        let mut object = wanted.clone();
        if let Some(existing) = &existing {
            object["metadata"] = existing["metadata"].clone();
        }
        if existing.as_ref() != Some(&object) {
            cluster.save(id, &object).await?;
        }
    }
    Ok(())
}
