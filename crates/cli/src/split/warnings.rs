//! What an operator should know before trusting a split or its figures.

use std::collections::BTreeSet;

use muster_model::admin_api::{PolicyStatus, Status};

use super::figures::{Figures, PolicyFigures, place, text_of};
use crate::admin_client::Replies;

pub(super) fn added(mut figures: Figures, statuses: &Replies<Status>) -> Figures {
    let missing = statuses.missing.iter().map(|why| format!("a replica's calls are not counted: {why}"));
    let skipped = figures.chosen.iter().filter_map(|it| {
        Some(format!("the gateway skips {}/{}: {}", it.namespace, it.name, it.problem.as_ref()?))
    });
    let all = missing.chain(skipped).chain(figures.policies.iter().flat_map(of_servers));
    let all = all.chain(figures.chosen.iter().flat_map(|it| other_routes(it, &statuses.replies)));
    let mut seen = BTreeSet::new();
    let all = Vec::from_iter(all.filter(|it| seen.insert(it.clone())));
    figures.warnings.extend(all);
    figures
}

pub(super) fn no_build_has_servers(policy: &PolicyFigures) -> String {
    let weighted = policy.builds.iter().filter(|it| it.has_weight());
    let labels = Vec::from_iter(weighted.map(|it| format!("{}={}", policy.label, it.value)));
    format!("no server in {} has the label {}", policy.cluster, labels.join(" or "))
}

fn of_servers(policy: &PolicyFigures) -> Vec<String> {
    let PolicyFigures { cluster, label, builds, .. } = policy;
    if builds.iter().any(|it| it.servers.is_none()) {
        return vec![format!(
            "the servers in {cluster} cannot be counted by build, and are in no total; check yourself that they have the label {label}, or no match starts there"
        )];
    }
    if policy.lacks_servers() {
        return vec![format!("{}, so no new match starts there", no_build_has_servers(policy))];
    }
    let short =
        builds.iter().filter(|it| it.has_weight() && it.servers.as_ref().is_some_and(|it| it.ready == 0));
    let short = short.map(|it| format!("{label}={} has weight, but no Ready server in {cluster}", it.value));
    let others = policy.ready_other.filter(|count| *count > 0).map(|count| {
        format!("Ready servers of none of these builds get no match unless a request names {label}: {count} in {cluster}")
    });
    short.chain(others).collect()
}

/// Policies, of any namespace or hub, that lead to the same servers and share them otherwise.
fn other_routes(policy: &PolicyStatus, statuses: &[Status]) -> Vec<String> {
    let Some(own) = policy.split.as_ref().map(text_of) else { return Vec::new() };
    let is_other = |it: &&PolicyStatus| (&it.namespace, &it.name) != (&policy.namespace, &policy.name);
    let is_route = |it: &&PolicyStatus| it.problem.is_none() && it.weight > 0 && place(it) == place(policy);
    let routes = statuses.iter().flat_map(|it| &it.policies).filter(is_other).filter(is_route);
    let warning = |it: &PolicyStatus| {
        let how = match it.split.as_ref().map(text_of) {
            None => "no split, so it gives matches to any build".into(),
            Some(theirs) if theirs == own => return None,
            Some(theirs) => format!("the split \"{theirs}\""),
        };
        Some(format!(
            "{}/{} also leads to the servers of {}, and has {how}",
            it.namespace, it.name, policy.cluster
        ))
    };
    routes.filter_map(warning).collect()
}
