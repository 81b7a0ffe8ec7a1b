//! Asks the cluster who is in charge. Each probe gives what it still waits for, or `None`.

use serde_json::{Value, json};

use super::agones::Agones;
use crate::kubernetes::{ALLOCATION_API, Cluster, Conflict, Object, items, text};

const NAME: &str = "muster-migrate-probe";

type Obstacle = anyhow::Result<Option<String>>;

pub(super) async fn is_available(cluster: &Cluster, deployment: &Object) -> Obstacle {
    let found = cluster.get(deployment).await?;
    let status = &found["status"];
    let is_current = status["observedGeneration"] == found["metadata"]["generation"]
        && status["updatedReplicas"] == status["replicas"];
    let is_ready = is_current && status["availableReplicas"].as_u64() > Some(0);
    Ok((!is_ready).then(|| format!("{deployment} is not ready")))
}

pub(super) async fn api_answers(cluster: &Cluster, api_service: &Object) -> Obstacle {
    let found = cluster.get(api_service).await?;
    let available = items(&found["status"]["conditions"]).iter().find(|it| it["type"] == "Available");
    if available.is_none_or(|it| it["status"] != "True") {
        return Ok(Some(format!(
            "{api_service} is not available: {}",
            available.map_or("", |it| text(&it["message"]))
        )));
    }
    Ok(cluster.get(&Object::new(ALLOCATION_API, "", "")).await.err().map(|error| error.to_string()))
}

/// Only Muster minds the annotation.
pub(super) async fn muster_admits(cluster: &Cluster, namespace: &str) -> Obstacle {
    let annotations = json!({ "muster.dev/follow-demand": "probe" });
    is_denied(cluster, namespace, (annotations, 1), "validate.agent.muster.dev").await
}

pub(super) async fn agones_admits(cluster: &Cluster, namespace: &str) -> Obstacle {
    is_denied(cluster, namespace, (json!({}), 2), "validations.agones.dev").await
}

/// Tries an autoscaler of at most one server, in a dry run.
async fn is_denied(
    cluster: &Cluster,
    namespace: &str,
    (annotations, buffer): (Value, u8),
    webhook: &str,
) -> Obstacle {
    let policy = json!({ "type": "Buffer", "buffer": { "bufferSize": buffer, "maxReplicas": 1 } });
    let probe = json!({
        "apiVersion": "autoscaling.agones.dev/v1", "kind": "FleetAutoscaler",
        "metadata": { "name": NAME, "annotations": annotations }, "spec": { "fleetName": NAME, "policy": policy },
    });
    let all = Object::new("fleetautoscalers", namespace, "");
    Ok(match cluster.call("create", &all, "?dryRun=All", Some(&probe)).await {
        Err(error) if error.to_string().contains(&format!("\"{webhook}\" denied")) => None,
        Err(error) => Some(error.to_string()),
        Ok(_) => Some(format!("the API server does not call {webhook} yet")),
    })
}

pub(super) fn probe_set(namespace: &str) -> Object {
    Object::new("gameserversets", namespace, NAME)
}

/// Makes a set of no servers. Only Muster's controller gives it a `labelSelector`.
pub(super) async fn muster_controls(cluster: &Cluster, namespace: &str) -> Obstacle {
    let pod = json!({ "spec": { "containers": [{ "name": "probe", "image": "probe" }] } });
    let set = json!({
        "apiVersion": "agones.dev/v1", "kind": "GameServerSet", "metadata": { "name": NAME },
        "spec": { "replicas": 0, "scheduling": "Packed", "template": { "spec": { "template": pod } } },
    });
    match cluster.save(&probe_set(namespace), &set).await {
        Err(error) if !error.is::<Conflict>() => return Err(error),
        _ => {}
    }
    let has_status = cluster.get(&probe_set(namespace)).await?["status"]["labelSelector"].is_string();
    Ok((!has_status).then(|| "Muster's controller is not at work yet".into()))
}

pub(super) async fn agones_controls(cluster: &Cluster, agones: &Agones) -> Obstacle {
    let lease = cluster.find(&agones.lease()).await?.unwrap_or_default();
    let lacks_leader = agones.elects_a_leader() && text(&lease["spec"]["holderIdentity"]).is_empty();
    let obstacle = is_available(cluster, &agones.deployment()).await?;
    Ok(obstacle.or(lacks_leader.then(|| "Agones' controller has no leader yet".into())))
}

pub(super) async fn agones_has_stopped(cluster: &Cluster, agones: &Agones) -> Obstacle {
    let pods =
        cluster.list(&agones.object("pods", ""), "agones.dev/role=controller,!muster.dev/component").await?;
    let is_running = |pod: &&Value| {
        items(&pod["status"]["containerStatuses"]).iter().any(|it| it["state"]["running"].is_object())
    };
    Ok(pods.iter().find(is_running).map(|pod| format!("{} is still running", Object::of("pods", pod))))
}
