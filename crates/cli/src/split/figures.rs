//! How each build fares, summed over a gateway's replicas. This is also the JSON of `muster split`.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use muster_model::admin_api::{BuildServers, PolicyStatus, SplitStatus, Status};
use serde::Serialize;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Figures {
    pub(super) policies: Vec<PolicyFigures>,
    /// For each namespace of policies and each label.
    pub(super) totals: Vec<Total>,
    pub(super) warnings: Vec<String>,
    /// Every policy that was asked for, split or not, as the first replica shows it.
    #[serde(skip)]
    pub(super) chosen: Vec<PolicyStatus>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PolicyFigures {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) cluster: String,
    pub(super) label: String,
    /// When the first replica loaded these weights.
    pub(super) since: Timestamp,
    pub(super) builds: Vec<BuildFigures>,
    pub(super) served_other: u64,
    /// Ready servers that belong to none of the builds, if that is known.
    pub(super) ready_other: Option<u64>,
    #[serde(skip)]
    place: Place,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Total {
    pub(super) namespace: String,
    pub(super) label: String,
    pub(super) builds: Vec<BuildFigures>,
    pub(super) served_other: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct BuildFigures {
    pub(super) value: String,
    /// Its part of the weights, from 0 to 1. A total has none if its policies differ.
    pub(super) weight_share: Option<f64>,
    pub(super) served: u64,
    /// Its part of the calls that all the builds served, if they served any.
    pub(super) served_share: Option<f64>,
    /// A total covers the clusters for which they are known.
    pub(super) servers: Option<BuildServers>,
}

/// An agent or else a cluster's name, and a namespace there. Policies with the same one lead to the same servers.
pub(super) type Place = (String, String);

pub(super) fn place(policy: &PolicyStatus) -> Place {
    (policy.agent.as_ref().unwrap_or(&policy.cluster).clone(), policy.target_namespace.clone())
}

impl Figures {
    pub(super) fn of(statuses: &[Status], is_chosen: impl Fn(&PolicyStatus) -> bool) -> Self {
        let mut views = BTreeMap::<_, Vec<_>>::new();
        for status in statuses {
            for policy in status.policies.iter().filter(|it| is_chosen(it)) {
                views.entry((&policy.namespace, &policy.name)).or_default().push((status, policy));
            }
        }
        let mut figures = Self::default();
        for ((namespace, name), views) in views {
            let text = |policy: &PolicyStatus| policy.split.as_ref().map(text_of);
            let (status, first) = views[0];
            let agreeing = Vec::from_iter(views.iter().map(|it| it.1).filter(|it| text(it) == text(first)));
            if agreeing.len() < views.len() {
                let warning =
                    format!("replicas differ on the split of {namespace}/{name}, so some are left out");
                figures.warnings.push(warning);
            }
            let splits = Vec::from_iter(agreeing.iter().filter_map(|it| it.split.as_ref()));
            figures.policies.extend(PolicyFigures::of(status, first, &splits));
            figures.chosen.push(first.clone());
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for policy in &figures.policies {
            groups.entry((&policy.namespace, &policy.label)).or_default().push(policy);
        }
        figures.totals = groups.values().map(|policies| Total::of(policies)).collect();
        figures
    }
}

impl PolicyFigures {
    /// `splits` has the same builds from each replica, and the first is from `status`.
    fn of(status: &Status, policy: &PolicyStatus, splits: &[&SplitStatus]) -> Option<Self> {
        let first = splits.first()?;
        let weights = sum(first.builds.iter().map(|it| it.weight.into()));
        let builds = first.builds.iter().enumerate().map(|(n, build)| {
            let replicas = splits.iter().filter_map(|it| it.builds.get(n));
            BuildFigures {
                value: build.value.clone(),
                weight_share: share(build.weight.into(), weights),
                served: sum(replicas.clone().map(|it| it.served)),
                served_share: None,
                // Replicas see the same servers, but one may hear from an agent that has only just started.
                servers: replicas.filter_map(|it| it.servers.clone()).max_by_key(|it| it.unhealthy),
            }
        });
        Some(Self {
            namespace: policy.namespace.clone(),
            name: policy.name.clone(),
            cluster: policy.cluster.clone(),
            label: first.label.clone(),
            since: splits.iter().map(|it| it.since).min()?,
            builds: with_shares(builds.collect()),
            served_other: sum(splits.iter().map(|it| it.served_other)),
            ready_other: ready_other(status, policy, first),
            place: place(policy),
        })
    }

    /// No build with weight has a server, Ready or in a match.
    pub(super) fn lacks_servers(&self) -> bool {
        let mut weighted = self.builds.iter().filter(|it| it.has_weight());
        weighted.all(|it| it.servers.as_ref().is_some_and(|it| it.ready == 0 && it.allocated == 0))
    }

    /// It lacks servers, though the cluster has Ready ones.
    pub(super) fn stops_all_matches(&self) -> bool {
        let ready = self.builds.iter().filter_map(|it| it.servers.as_ref()).map(|it| it.ready);
        self.lacks_servers() && sum(ready.chain(self.ready_other)) > 0
    }
}

impl BuildFigures {
    pub(super) fn has_weight(&self) -> bool {
        self.weight_share.is_some_and(|it| it > 0.0)
    }
}

impl Total {
    fn of(policies: &[&PolicyFigures]) -> Self {
        let mut seen = BTreeSet::new();
        let values =
            policies.iter().flat_map(|it| &it.builds).map(|it| &it.value).filter(|it| seen.insert(*it));
        let builds = values.map(|value| {
            let parts = policies
                .iter()
                .filter_map(|it| Some((&it.place, it.builds.iter().find(|it| it.value == *value)?)));
            let parts = Vec::from_iter(parts);
            let places = parts.iter().filter_map(|(place, it)| Some((*place, it.servers.clone()?)));
            let weight_share = parts[0].1.weight_share;
            let is_even =
                parts.len() == policies.len() && parts.iter().all(|it| it.1.weight_share == weight_share);
            BuildFigures {
                value: value.clone(),
                weight_share: weight_share.filter(|_| is_even),
                served: sum(parts.iter().map(|it| it.1.served)),
                served_share: None,
                servers: BTreeMap::from_iter(places).into_values().reduce(added),
            }
        });
        Self {
            namespace: policies[0].namespace.clone(),
            label: policies[0].label.clone(),
            builds: with_shares(builds.collect()),
            served_other: sum(policies.iter().map(|it| it.served_other)),
        }
    }
}

/// As [`Split`] writes it.
pub(super) fn text_of(split: &SplitStatus) -> String {
    let builds = Vec::from_iter(split.builds.iter().map(|it| format!("{}={}", it.value, it.weight)));
    format!("{}: {}", split.label, builds.join(", "))
}

pub(super) fn ready_other(status: &Status, policy: &PolicyStatus, split: &SplitStatus) -> Option<u64> {
    let fleets = status.clusters.iter().find(|it| it.name == policy.cluster)?.fleets.as_ref()?;
    let ready = fleets.iter().filter(|it| it.namespace == policy.target_namespace).map(|it| it.ready);
    split.builds.iter().try_fold(sum(ready), |left, it| Some(left.saturating_sub(it.servers.as_ref()?.ready)))
}

fn with_shares(mut builds: Vec<BuildFigures>) -> Vec<BuildFigures> {
    let served = sum(builds.iter().map(|it| it.served));
    builds.iter_mut().for_each(|it| it.served_share = share(it.served, served));
    builds
}

fn added(a: BuildServers, b: BuildServers) -> BuildServers {
    let known = |a: Option<u64>, b| a.into_iter().chain(b).reduce(u64::saturating_add);
    BuildServers {
        ready: a.ready.saturating_add(b.ready),
        allocated: a.allocated.saturating_add(b.allocated),
        unhealthy: known(a.unhealthy, b.unhealthy),
        unhealthy_in_match: known(a.unhealthy_in_match, b.unhealthy_in_match),
    }
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}
