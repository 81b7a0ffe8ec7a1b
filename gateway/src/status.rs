//! The clusters and policies as the gateway sees them now.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::capacity::Summary;
use muster_model::insight::{ClusterStatus, FleetStock, Health, PolicyStatus};
use muster_model::labels::FLEET_LABEL;
use muster_model::request::WantedState;

use crate::table::{Route, Table};

pub(crate) fn clusters(table: &Table) -> Vec<ClusterStatus> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    table.routes().for_each(|route| by_name.entry(&route.cluster).or_default().push(route));
    by_name.into_iter().map(|(name, routes)| cluster(name, &routes)).collect()
}

pub(crate) fn policies(table: &Table) -> Vec<PolicyStatus> {
    let mut all = Vec::new();
    for (namespace, policies) in &table.namespaces {
        all.extend(policies.routes.iter().map(|route| PolicyStatus {
            namespace: namespace.clone(),
            name: route.policy.clone().unwrap_or_default(),
            labels: route.labels.clone(),
            cluster: route.cluster.clone(),
            priority: route.priority,
            weight: route.weight,
            drained: route.drain.clone(),
            problem: None,
        }));
        all.extend(policies.broken.iter().map(|broken| PolicyStatus {
            namespace: namespace.clone(),
            name: broken.name.clone(),
            labels: broken.labels.clone(),
            problem: Some(broken.problem.clone()),
            ..PolicyStatus::default()
        }));
    }
    all
}

fn cluster(name: &str, routes: &[&Route]) -> ClusterStatus {
    let known = routes.iter().flat_map(|route| &route.endpoints).map(|endpoint| &endpoint.knowledge);
    let mut endpoints: Vec<_> = known.clone().map(|knowledge| knowledge.status()).collect();
    endpoints.sort_by(|a, b| (&a.address, a.health).cmp(&(&b.address, b.health)));
    endpoints.dedup_by(|a, b| a.address == b.address);
    // Every endpoint leads to the same servers.
    let summary = known.filter_map(|knowledge| knowledge.capacity()).next();
    let namespaces: Option<BTreeSet<_>> = routes.iter().map(|route| route.namespace.as_deref()).collect();
    ClusterStatus {
        name: name.into(),
        health: endpoints.iter().map(|endpoint| endpoint.health).min().unwrap_or(Health::Down),
        drained: routes.iter().find_map(|route| route.drain.clone()),
        endpoints,
        fleets: summary.as_ref().map(|summary| fleets(summary, namespaces.as_ref())),
        fleets_incomplete: summary.is_some_and(|summary| summary.overflowed),
    }
}

/// Of the namespaces that policies lead to. The local agent serves them all.
fn fleets(summary: &Summary, namespaces: Option<&BTreeSet<&str>>) -> Vec<FleetStock> {
    let mut counts = BTreeMap::<_, (u64, u64)>::new();
    for group in summary.groups.iter().filter(|it| namespaces.is_none_or(|all| all.contains(&*it.namespace)))
    {
        let (ready, allocated) = counts.entry((&group.namespace, group.labels.get(FLEET_LABEL))).or_default();
        let count = if group.state == WantedState::Ready { ready } else { allocated };
        *count = count.saturating_add(group.count);
    }
    let stock = |((namespace, name), (ready, allocated)): ((&String, Option<&String>), _)| FleetStock {
        namespace: namespace.clone(),
        name: name.cloned().unwrap_or_default(),
        ready,
        allocated,
    };
    counts.into_iter().map(stock).collect()
}
