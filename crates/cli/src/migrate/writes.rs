//! Writes that Helm 4, which tracks who set each field, will not later take for a conflict.

use serde_json::Value;

use super::agent::Manifest;
use crate::kubernetes::{Cluster, Conflict, Object};

const MANAGER: &str = "muster-migrate";
const TRIES: usize = 10;

/// Changes someone else's object, and then gives up the fields that it changed.
pub(super) async fn edit(
    cluster: &Cluster,
    object: &Object,
    change: impl Fn(&mut Value),
) -> anyhow::Result<()> {
    update(cluster, object, change).await?;
    update(cluster, object, |body| {
        if let Some(managers) = body["metadata"]["managedFields"].as_array_mut() {
            managers.retain(|entry| entry["manager"] != MANAGER);
        }
    })
    .await
}

/// As the agent's release would.
pub(super) async fn apply(cluster: &Cluster, manifest: &Manifest) -> anyhow::Result<()> {
    cluster.call("apply", &manifest.id, "?fieldManager=helm&force=true", Some(&manifest.body)).await.map(drop)
}

async fn update(cluster: &Cluster, object: &Object, change: impl Fn(&mut Value)) -> anyhow::Result<()> {
    for tries_left in (0..TRIES).rev() {
        let stored = cluster.get(object).await?;
        let mut changed = stored.clone();
        change(&mut changed);
        if changed == stored {
            break;
        }
        match cluster.call("update", object, &format!("?fieldManager={MANAGER}"), Some(&changed)).await {
            Err(error) if error.is::<Conflict>() && tries_left > 0 => {}
            outcome => return outcome.map(drop),
        }
    }
    Ok(())
}
