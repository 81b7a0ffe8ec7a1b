//! The order of the steps. One side's part is on before the other's goes off, so a plan can stop anywhere.

use anyhow::bail;
use serde_json::Value;

use super::agent::Agent;
use super::agones::Agones;
use super::steps::Step;
use super::switches::Switch::{Off, On};
use crate::kubernetes::{ADMISSION, Cluster, NotFound, Object, text};

pub(super) fn takeover() -> Vec<Step<'static>> {
    vec![
        Step::AwaitAgent,
        Step::ExtendDefinitions,
        Step::RegisterAgent,
        Step::AgonesWebhooks(Off),
        Step::AgonesApi(Off),
        Step::AgonesController(Off),
        Step::VerifyTakeover,
    ]
}

pub(super) fn undo() -> Vec<Step<'static>> {
    vec![
        Step::AwaitExtensions,
        Step::AgonesApi(On),
        Step::AgonesWebhooks(On),
        Step::UnregisterAgent,
        Step::AgonesController(On),
    ]
}

/// Secrets stay, since policies and matchmakers may use them. So do the SDK's account and its rights.
pub(super) async fn finish<'a>(
    cluster: &Cluster,
    agones: &Agones,
    agent: &'a Agent,
) -> anyhow::Result<Vec<Step<'a>>> {
    let ping_of_agones = format!("{}/agones-ping-", agones.namespace);
    if let Some(service) = agent.settings.ping_services.iter().find(|it| it.starts_with(&ping_of_agones)) {
        bail!(
            "the agent gives players the address of {service}, which would go; use ping.enabled in its place"
        );
    }
    let mut steps = vec![Step::VerifyTakeover];
    // Without its records, no `helm uninstall` can delete the definitions, and with them every match.
    if let Some(release) = agones.helm_release() {
        for resource in ["secrets", "configmaps"] {
            let records =
                cluster.list(&agones.object(resource, ""), &format!("owner=helm,name={release}")).await?;
            steps.extend(records.iter().map(|record| Step::Delete(Object::of(resource, record))));
        }
    }
    steps.extend(
        agent.definitions.iter().chain([&agent.api_service]).chain(&agent.for_games).map(Step::Adopt),
    );

    let everywhere = [
        ADMISSION[0],
        ADMISSION[1],
        "poddisruptionbudgets",
        "rolebindings",
        "clusterrolebindings",
        "clusterroles",
    ];
    let at_home = ["servicemonitors", "services", "roles", "serviceaccounts", "deployments"];
    let places =
        everywhere.map(|it| (it, "")).into_iter().chain(at_home.map(|it| (it, agones.namespace.as_str())));
    let stays = |object: &Value| {
        let name = text(&object["metadata"]["name"]);
        name == agones.sdk_account() || object["roleRef"]["name"] == agones.sdk_account()
    };
    let is_controller = |resource, object: &Value| {
        resource == "deployments" && object["metadata"]["uid"] == agones.controller["metadata"]["uid"]
    };
    for (resource, namespace) in places {
        let all = match cluster.list(&Object::new(resource, namespace, ""), "").await {
            Err(error) if error.is::<NotFound>() => Vec::new(),
            all => all?,
        };
        let doomed = all.iter().filter(|it| agones.owns(it) && !stays(it) && !is_controller(resource, it));
        steps.extend(doomed.map(|object| Step::Delete(Object::of(resource, object))));
    }
    // Last, since a second run finds the rest through it.
    steps.extend([Step::Delete(agones.lease()), Step::VerifyTakeover, Step::Delete(agones.deployment())]);
    Ok(steps)
}
