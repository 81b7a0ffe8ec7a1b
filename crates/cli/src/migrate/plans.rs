//! The order of the steps. One side's part is on before the other's goes off, so a plan can stop anywhere.

use anyhow::bail;
use serde_json::Value;

use super::agent::{Agent, Manifest};
use super::agones::{Agones, GAME_BUDGET};
use super::helm;
use super::steps::Step;
use super::switches::Switch::{Off, On};
use crate::kubernetes::{ADMISSION, Cluster, Object, text};

pub(super) fn takeover() -> Vec<Step<'static>> {
    vec![
        Step::AwaitAgent,
        Step::KeepCopy,
        Step::ExtendDefinitions,
        Step::RegisterAgent,
        Step::AgonesWebhooks(Off),
        Step::AgonesApi(Off),
        Step::AgonesController(Off),
        Step::VerifyTakeover,
    ]
}

pub(super) fn undo(agent: &Agent) -> Vec<Step<'static>> {
    vec![
        Step::AwaitExtensions,
        Step::AgonesApi(On),
        Step::AgonesWebhooks(On),
        Step::UnregisterAgent,
        Step::AgonesController(On),
        Step::Delete(agent.copy.id.clone()),
    ]
}

/// Secrets stay, since policies and matchmakers may use them. So do the SDK's account and its rights, and a budget
/// for games that nothing replaces.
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
    steps.extend(helm::records(cluster, agones).await?.into_iter().map(Step::Delete));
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
        let replaces = |it: &Manifest| {
            it.body["kind"] == "PodDisruptionBudget" && it.id.namespace == object["metadata"]["namespace"]
        };
        let is_the_only_budget = name == GAME_BUDGET && !agent.for_games.iter().any(replaces);
        is_the_only_budget
            || name == agones.sdk_account()
            || object["roleRef"]["name"] == agones.sdk_account()
    };
    let is_controller = |resource, object: &Value| {
        resource == "deployments" && object["metadata"]["uid"] == agones.controller["metadata"]["uid"]
    };
    for (resource, namespace) in places {
        let all = cluster.list_if_known(&Object::new(resource, namespace, "")).await?;
        let doomed = all.iter().filter(|it| agones.owns(it) && !stays(it) && !is_controller(resource, it));
        steps.extend(doomed.map(|object| Step::Delete(Object::of(resource, object))));
    }
    // Last, since a second run finds the rest through it.
    steps.extend([
        Step::Delete(agones.lease()),
        Step::VerifyTakeover,
        Step::Delete(agent.copy.id.clone()),
        Step::Delete(agones.deployment()),
    ]);
    Ok(steps)
}
