//! What a drain leaves: the room elsewhere, and the matches still running.

use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use muster_model::insight::{ClusterStatus, FleetStock, Health, Status};
use muster_model::validation::quoted;
use tokio::time::{Instant, sleep};

use crate::admin_client::AdminArgs;

const POLL: Duration = Duration::from_millis(250);
const TIME_TO_NOTICE: Duration = Duration::from_secs(5);

/// Waits until the gateway shows the drain.
pub(super) async fn drained_status(admin: &AdminArgs, cluster: &str) -> anyhow::Result<Status> {
    let start = Instant::now();
    loop {
        let status = admin.status().await?;
        if find(&status, cluster).is_some_and(|it| it.drained.is_some()) {
            return Ok(status);
        }
        ensure!(
            start.elapsed() < TIME_TO_NOTICE,
            "the gateway at --admin does not show the drain; does it read these policies?"
        );
        sleep(POLL).await;
    }
}

/// The fleets for which the other clusters have fewer Ready servers than this one has matches.
pub(super) fn shortages(status: &Status, cluster: &str) -> Vec<String> {
    let has_weight = |it: &ClusterStatus| {
        status.policies.iter().any(|policy| policy.cluster == it.name && policy.weight > 0)
    };
    let is_open = |it: &&ClusterStatus| {
        it.name != cluster && it.drained.is_none() && it.health != Health::Down && has_weight(it)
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
        let (room, name) = (same.map(|it| it.ready).fold(0, u64::saturating_add), quoted(&fleet.name));
        let matches = fleet.allocated;
        (room < matches.max(1)).then(|| {
            format!("fleet {name} has {matches} matches here, and {room} Ready servers elsewhere{uncounted}")
        })
    };
    find(status, cluster).into_iter().flat_map(|it| it.fleets.iter().flatten()).filter_map(shortage).collect()
}

/// Returns only on a count of 0. While there is no count, it says why and goes on.
pub(super) async fn count_down(admin: &AdminArgs, cluster: &str) {
    let style = ProgressStyle::with_template("{bar:40} {msg} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let (bar, mut most) = (ProgressBar::new(0).with_style(style), 0);
    loop {
        let message = match admin.status().await.and_then(|status| matches_in(&status, cluster)) {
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
    crate::output::say(format_args!("{cluster} has no match left."));
}

fn matches_in(status: &Status, cluster: &str) -> anyhow::Result<u64> {
    let found = find(status, cluster)
        .filter(|it| it.drained.is_some())
        .context("the cluster is no longer drained")?;
    let fleets = found.fleets.as_ref().filter(|_| !found.fleets_incomplete && found.health != Health::Down);
    let fleets =
        fleets.context("the cluster is down, has no Muster agent, or has too many fleets to report")?;
    Ok(fleets.iter().map(|fleet| fleet.allocated).fold(0, u64::saturating_add))
}

fn find<'a>(status: &'a Status, cluster: &str) -> Option<&'a ClusterStatus> {
    status.clusters.iter().find(|it| it.name == cluster)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn status(here: Value, there: Value) -> Status {
        let cluster = |name, change: Value, ready, allocated| {
            let mut cluster = json!({ "name": name, "health": "up", "fleets": [{ "name": "a", "ready": ready, "allocated": allocated }] });
            change.as_object().unwrap().iter().for_each(|(key, value)| cluster[key] = value.clone());
            cluster
        };
        let clusters = [cluster("here", here, 9, 3), cluster("there", there, 3, 0)];
        serde_json::from_value(
            json!({ "clusters": clusters, "policies": [{ "cluster": "there", "weight": 1 }] }),
        )
        .unwrap()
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
            let warnings = shortages(&status(json!({}), there), "here").concat();
            assert!(warnings.contains(want) && warnings.is_empty() == want.is_empty(), "{warnings}");
        }
    }

    #[test]
    fn an_unknown_count_is_never_taken_for_none() {
        let count = |here| matches_in(&status(here, json!({})), "here").ok();
        assert_eq!(count(json!({ "drained": "why" })), Some(3));
        assert_eq!(count(json!({ "drained": "why", "fleets": null })), None);
        assert_eq!(count(json!({ "drained": "why", "fleets": [], "health": "down" })), None);
        assert_eq!(count(json!({ "fleets": [] })), None);
    }
}
