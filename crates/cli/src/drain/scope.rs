//! Which policies a drain covers: those that name the cluster, and those that lead to the same agent.

use std::collections::BTreeSet;

use anyhow::ensure;
use muster_model::admin_api::{PolicyStatus, Status};
use muster_model::validation::quoted;

use crate::output::printable;
use crate::policies::{StoredPolicy, Uptake, leading_to};

#[derive(Clone, Copy)]
pub(super) enum DrainChange<'a> {
    Drain(&'a str),
    /// `only` is the reason of the drains to lift.
    Undrain {
        only: Option<&'a str>,
    },
}

pub(super) struct DrainScope {
    pub(super) cluster: String,
    policies: Vec<StoredPolicy>,
    /// False if it is limited to one namespace of policies.
    pub(super) is_whole_cluster: bool,
    /// Those to write.
    pub(super) changed: Vec<StoredPolicy>,
    /// Those whose drain an undrain leaves, in words.
    pub(super) others_drained: Vec<String>,
    /// Those that stay drained, and may lead to the same agent.
    pub(super) perhaps_drained: Vec<String>,
}

impl<'a> DrainChange<'a> {
    /// The annotation's new value.
    pub(super) fn reason(self) -> Option<&'a str> {
        match self {
            Self::Drain(reason) => Some(reason),
            Self::Undrain { .. } => None,
        }
    }
}

fn describe(policy: &StoredPolicy) -> String {
    let drain = policy.drain.as_deref().map_or("not drained".into(), quoted);
    format!("{} ({drain})", policy.full_name())
}

impl DrainScope {
    /// `status` tells which of `all` lead to one agent.
    pub(super) fn choose(
        cluster: &str,
        all: &[StoredPolicy],
        change: DrainChange<'_>,
        status: Option<&Status>,
    ) -> anyhow::Result<Self> {
        let policies = leading_to(cluster, all, status)?;
        // Each namespace may be another team's, with a drain of its own.
        let has_teams = policies.iter().any(|it| it.namespace != policies[0].namespace);
        let is_changed = |policy: &&StoredPolicy| match change {
            DrainChange::Drain(_) => !has_teams || policy.drain.is_none(),
            DrainChange::Undrain { only } => {
                only.is_none_or(|only| policy.drain.as_deref() == Some(only.trim()))
            }
        };
        let (changed, left): (Vec<_>, Vec<_>) = policies.iter().partition(is_changed);
        if let DrainChange::Undrain { only } = change {
            let all = Vec::from_iter(policies.iter().map(describe)).join(", ");
            ensure!(!changed.is_empty(), "no drain of {cluster} has that reason: {all}");
            ensure!(
                !has_teams || only.is_some() || policies.iter().all(|it| it.drain == policies[0].drain),
                "the drains of {cluster} differ by namespace: {all}; say which to lift, with --policy-namespace or --reason"
            );
        }
        // Without a gateway's status, others with the same reason may be the rest of this drain.
        let is_suspect = |it: &&StoredPolicy| {
            status.is_none()
                && it.drain.is_some()
                && !policies.contains(it)
                && changed.iter().any(|own| own.drain == it.drain)
        };
        Ok(Self {
            perhaps_drained: all.iter().filter(is_suspect).map(describe).collect(),
            cluster: cluster.into(),
            changed: changed.into_iter().cloned().collect(),
            others_drained: left.into_iter().filter(|it| it.drain.is_some()).map(describe).collect(),
            is_whole_cluster: true,
            policies,
        })
    }

    /// Its policies as a gateway shows them.
    pub(super) fn within<'a>(&'a self, status: &'a Status) -> impl Iterator<Item = &'a PolicyStatus> + Clone {
        status.policies.iter().filter(|shown| self.policies.iter().any(|policy| policy.is(shown)))
    }

    pub(super) fn uptake(&self, status: &Status) -> Uptake {
        Uptake::of(self.within(status).map(|it| it.drained.is_some() || it.problem.is_some()))
    }

    /// The policies, at any of these gateways, through which matches still start at its agents.
    pub(super) fn open_policies(&self, statuses: &[Status]) -> Vec<String> {
        let agents: BTreeSet<_> =
            statuses.iter().flat_map(|it| self.within(it)).filter_map(|it| it.agent.as_ref()).collect();
        let is_open = |it: &&PolicyStatus| it.drained.is_none() && it.problem.is_none() && it.weight > 0;
        let leads_there = |it: &&PolicyStatus| {
            it.agent.as_ref().map_or(it.cluster == self.cluster, |it| agents.contains(it))
        };
        let open = statuses.iter().flat_map(|it| &it.policies).filter(is_open).filter(leads_there);
        let names: BTreeSet<_> = open.map(|it| printable(&format!("{}/{}", it.namespace, it.name))).collect();
        names.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use muster_model::admin_api::DRAIN_ANNOTATION;
    use serde_json::json;

    use super::*;

    /// Chess calls the agent `us`, racing calls it `america`, and `eu` is another.
    fn choose(drains: [Option<&str>; 2], change: DrainChange<'_>) -> Result<String, String> {
        let all = [("chess", "us", drains[0]), ("racing", "america", drains[1]), ("racing", "eu", None)];
        let shown = all.map(|(namespace, name, _)| json!({ "namespace": namespace, "name": name, "agent": (name == "eu").to_string() }));
        let status = serde_json::from_value(json!({ "policies": shown })).unwrap();
        let all = all.map(|(namespace, name, drain)| {
            StoredPolicy::of(&json!({ "metadata": { "namespace": namespace, "name": name, "annotations": { DRAIN_ANNOTATION: drain } } }))
        });
        let scope =
            DrainScope::choose("us", &all, change, Some(&status)).map_err(|error| error.to_string())?;
        Ok(Vec::from_iter(scope.changed.into_iter().map(|it| it.name)).join(" "))
    }

    #[test]
    fn a_drain_covers_the_agent_and_no_team_lifts_anothers() {
        let undrain = |only| DrainChange::Undrain { only };
        let cases = [
            ([None, None], DrainChange::Drain("kernel"), Ok("us america")),
            ([Some("false"), Some("bug")], DrainChange::Drain("kernel"), Ok("us")),
            ([Some("kernel"), Some("kernel")], undrain(None), Ok("us america")),
            ([Some("kernel"), Some("bug")], undrain(Some("kernel")), Ok("us")),
            ([Some("kernel"), Some("bug")], undrain(None), Err("differ by namespace")),
            ([None, Some("bug")], undrain(None), Err("differ by namespace")),
            ([None, Some("bug")], undrain(Some("kernel")), Err("has that reason")),
        ];
        for (drains, change, want) in cases {
            match (choose(drains, change), want) {
                (Err(message), Err(part)) => assert!(message.contains(part), "{message}"),
                (got, want) => assert_eq!(got.as_deref().ok(), want.ok(), "{drains:?}"),
            }
        }
    }
}
