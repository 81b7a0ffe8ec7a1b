//! What a drain leaves: the room elsewhere, and the matches still running.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use muster_model::admin_api::{ClusterStatus, FleetStock, Health, Status};
use muster_model::validation::quoted;
use tokio::time::sleep;

use super::scope::DrainScope;
use crate::admin_client::AdminArgs;
use crate::policies::Uptake;

const POLL: Duration = Duration::from_millis(250);

/// The fleets for which the other clusters have fewer Ready servers than this one has matches.
pub(super) fn shortages(status: &Status, drain: &DrainScope) -> Vec<String> {
    let has_weight = |it: &ClusterStatus| {
        status.policies.iter().any(|policy| policy.cluster == it.name && policy.weight > 0)
    };
    let is_open = |it: &&ClusterStatus| {
        it.same_as.is_none() && it.drained.is_none() && it.health != Health::Down && has_weight(it)
    };
    let others: Vec<_> = status.clusters.iter().filter(is_open).collect();
    if others.is_empty() {
        return vec!["no other cluster is up and open, so no new match can start".into()];
    }
    let uncounted = if others.iter().any(|it| it.fleets.is_none()) {
        ", not counting clusters without an agent"
    } else {
        ""
    };
    let shortage = |fleet: &FleetStock| {
        let same = others.iter().flat_map(|it| it.fleets.iter().flatten()).filter(|it| it.name == fleet.name);
        let room = same.map(|it| it.ready).fold(0, u64::saturating_add);
        let name = quoted(&fleet.name);
        let matches = fleet.allocated;
        (room < matches.max(1)).then(|| {
            format!("fleet {name} has {matches} matches here, and {room} Ready servers elsewhere{uncounted}")
        })
    };
    fleets(status, drain).unwrap_or_default().into_iter().filter_map(shortage).collect()
}

/// Returns only on a count of 0. While there is no count, it says why and goes on.
pub(super) async fn count_down(admin: &AdminArgs, drain: &DrainScope) {
    let style = ProgressStyle::with_template("{bar:40} {msg} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0).with_style(style);
    let mut most = 0;
    loop {
        let message = match admin.ask_all("/v1/status").await.and_then(|all| matches_in(&all.replies, drain))
        {
            Ok(0) => break,
            Ok(left) => {
                most = left.max(most);
                bar.set_length(most);
                bar.set_position(most - left);
                format!("{left} {} left", if left == 1 { "match" } else { "matches" })
            }
            Err(error) => format!("cannot count: {error:#}"),
        };
        if bar.is_hidden() && bar.message() != message {
            eprintln!("{message}");
        }
        bar.set_message(message);
        sleep(POLL).await;
    }
    bar.finish_and_clear();
    let part = if drain.is_whole_cluster { "" } else { " in the namespaces that these policies lead to" };
    crate::output::say(format_args!("{} has no match left{part}.", drain.cluster));
}

/// A Reserved server counts, since its game has asked to be left alone.
fn matches_in(statuses: &[Status], drain: &DrainScope) -> anyhow::Result<u64> {
    let status = statuses
        .iter()
        .find(|it| drain.uptake(it) == Uptake::Shown)
        .context("the cluster is no longer drained")?;
    let fleets = fleets(status, drain)
        .context("the cluster is down, has no Muster agent, or has too many fleets to report")?;
    let routed =
        fleets.iter().flat_map(|fleet| [fleet.allocated, fleet.reserved]).fold(0, u64::saturating_add);
    // Another hub, or a caller of the agent itself, may have matches in other namespaces.
    let clusters =
        status.clusters.iter().filter(|it| drain.within(status).any(|policy| policy.cluster == it.name));
    let everywhere =
        clusters.filter_map(|it| it.matches_in_all_namespaces).filter(|_| drain.is_whole_cluster);
    Ok(everywhere.fold(routed, u64::max))
}

/// Those that the drained policies lead to, each once. `None` unless all are known.
fn fleets<'a>(status: &'a Status, drain: &'a DrainScope) -> Option<Vec<&'a FleetStock>> {
    let mut usable = drain.within(status).filter(|policy| policy.problem.is_none()).peekable();
    usable.peek()?;
    let mut fleets = BTreeMap::new();
    for policy in usable {
        let cluster = status.clusters.iter().find(|it| it.name == policy.cluster)?;
        let all = cluster
            .fleets
            .as_ref()
            .filter(|_| !cluster.fleets_incomplete && cluster.health != Health::Down)?;
        let theirs = all.iter().filter(|it| [&it.namespace, ""].contains(&&*policy.target_namespace));
        let place = policy.agent.as_ref().unwrap_or(&policy.cluster);
        fleets.extend(theirs.map(|fleet| ((place, &fleet.namespace, &fleet.name), fleet)));
    }
    Some(fleets.into_values().collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::drain::scope::DrainChange;
    use crate::policies::StoredPolicy;

    fn here_drained() -> DrainScope {
        let policy = StoredPolicy::of(&json!({ "metadata": { "name": "here" } }));
        DrainScope::choose("here", &[policy], DrainChange::Drain("why"), None).unwrap()
    }

    fn status(here: Value, there: Value) -> Status {
        let cluster = |name, change: Value, ready, allocated| {
            let mut cluster = json!({ "name": name, "health": "up", "fleets": [{ "name": "a", "ready": ready, "allocated": allocated }] });
            change.as_object().unwrap().iter().for_each(|(key, value)| cluster[key] = value.clone());
            cluster
        };
        let clusters = [cluster("here", here, 9, 3), cluster("there", there, 3, 0)];
        let policies = clusters
            .clone()
            .map(|it| json!({ "namespace": "default", "name": it["name"], "cluster": it["name"], "weight": 1, "drained": it["drained"] }));
        serde_json::from_value(json!({ "clusters": clusters, "policies": policies })).unwrap()
    }

    #[test]
    fn too_little_room_elsewhere_is_a_warning() {
        let cases = [
            (json!({}), ""),
            (
                json!({ "fleets": [{ "name": "a", "ready": 2 }, { "name": "b", "ready": 9 }] }),
                "3 matches here, and 2 Ready",
            ),
            (json!({ "fleets": null }), "without an agent"),
            (json!({ "drained": "too" }), "no other cluster"),
            (json!({ "health": "down" }), "no other cluster"),
        ];
        for (there, want) in cases {
            let warnings = shortages(&status(json!({ "drained": "why" }), there), &here_drained()).concat();
            assert!(warnings.contains(want) && warnings.is_empty() == want.is_empty(), "{warnings}");
        }
    }

    #[test]
    fn an_unknown_count_is_never_taken_for_none() {
        let count = |here| matches_in(&[status(here, json!({}))], &here_drained()).ok();
        assert_eq!(count(json!({ "drained": "why" })), Some(3));
        assert_eq!(count(json!({ "drained": "why", "fleets": [{ "reserved": 2 }] })), Some(2));
        assert_eq!(count(json!({ "drained": "why", "matchesInAllNamespaces": 9 })), Some(9));
        assert_eq!(count(json!({ "drained": "why", "fleets": null })), None);
        assert_eq!(count(json!({ "drained": "why", "fleets": [], "health": "down" })), None);
        assert_eq!(count(json!({ "fleets": [] })), None);
    }
}
