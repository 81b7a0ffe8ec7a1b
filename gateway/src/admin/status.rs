//! The clusters and policies as the gateway sees them now.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::admin_api::{ClusterStatus, EndpointStatus, FleetStock, Health, PolicyStatus};
use muster_model::capacity::Summary;
use muster_model::labels::FLEET_LABEL;
use muster_model::ping::PingAddress;
use muster_model::request::WantedState;

use super::decisions::millis;
use super::splits;
use crate::routing::{EndpointProblem, Route};
use crate::upstream::{Clusters, EndpointState};

pub(super) fn clusters(clusters: &Clusters) -> Vec<ClusterStatus> {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    clusters.planner.table.routes().for_each(|route| by_name.entry(&*route.cluster).or_default().push(route));
    let mut first_names = BTreeMap::new();
    let describe = |(name, routes): (&str, Vec<&Route>)| {
        let servers: Option<BTreeSet<_>> =
            routes.iter().map(|it| Some((it.agent?, it.namespace.clone()))).collect();
        let first =
            servers.map(|servers| first_names.entry(servers).or_insert_with(|| name.to_owned()).clone());
        ClusterStatus { same_as: first.filter(|first| first != name), ..cluster(name, &routes, clusters) }
    };
    by_name.into_iter().map(describe).collect()
}

pub(super) fn policies(clusters: &Clusters) -> Vec<PolicyStatus> {
    let mut all = Vec::new();
    for (namespace, policies) in &clusters.planner.table.namespaces {
        all.extend(policies.routes.iter().map(|route| PolicyStatus {
            namespace: namespace.clone(),
            name: route.policy.clone().unwrap_or_default(),
            labels: route.labels.clone(),
            cluster: route.cluster.to_string(),
            target_namespace: route.namespace.clone().unwrap_or_default(),
            priority: route.priority,
            weight: route.weight,
            drained: route.drain.as_deref().map(String::from),
            agent: route.agent.map(|agent| format!("{:?}", agent.0)),
            problem: None,
            warning: route.ping.clone().err(),
            split: splits::status(route, clusters),
        }));
        all.extend(policies.broken.iter().map(|broken| PolicyStatus {
            namespace: namespace.clone(),
            name: broken.name.to_string(),
            labels: broken.labels.clone(),
            problem: Some(broken.problem.to_string()),
            ..PolicyStatus::default()
        }));
    }
    all
}

fn cluster(name: &str, routes: &[&Route], clusters: &Clusters) -> ClusterStatus {
    let known = routes.iter().flat_map(|route| clusters.endpoints_of(route)).map(|endpoint| &endpoint.state);
    let mut endpoints: Vec<_> = known.clone().map(|state| endpoint(state)).collect();
    endpoints.sort_by(|a, b| (&a.address, a.health).cmp(&(&b.address, b.health)));
    endpoints.dedup_by(|a, b| a.address == b.address);
    let busy = known.clone().any(|state| state.is_busy());
    // Every endpoint leads to the same servers.
    let summary = known.filter_map(|state| state.capacity()).next();
    let namespaces: Option<BTreeSet<_>> = routes.iter().map(|route| route.namespace.as_deref()).collect();
    let in_use = |it: &FleetStock| it.allocated.saturating_add(it.reserved);
    let matches_in_all_namespaces =
        summary.as_ref().map(|it| fleets(it, None).iter().map(in_use).fold(0, u64::saturating_add));
    let ping = BTreeSet::from_iter(routes.iter().flat_map(|route| clusters.ping_addresses(route)));
    ClusterStatus {
        name: name.into(),
        health: endpoints.iter().map(|endpoint| endpoint.health).min().unwrap_or(Health::Down),
        drained: routes.iter().find_map(|route| route.drain.as_deref().map(String::from)),
        busy,
        endpoints,
        fleets: summary.as_ref().map(|summary| fleets(summary, namespaces.as_ref())),
        fleets_incomplete: summary.is_some_and(|summary| summary.overflowed),
        same_as: None,
        ping: ping.iter().map(PingAddress::to_string).collect(),
        matches_in_all_namespaces,
    }
}

fn endpoint(state: &EndpointState) -> EndpointStatus {
    let now = state.snapshot();
    let health = match now.traffic_share {
        0.0 => Health::Down,
        ..1.0 => Health::Recovering,
        _ => Health::Up,
    };
    EndpointStatus {
        address: state.address.clone(),
        health,
        trouble: now.problem.filter(|it| !matches!(it, EndpointProblem::Silent(_))).map(|it| it.to_string()),
        round_trip_ms: now.round_trip.filter(|_| health != Health::Down).map(millis),
        data_age_ms: millis(now.silence),
    }
}

/// Of the namespaces that policies lead to. The local agent serves them all.
fn fleets(summary: &Summary, namespaces: Option<&BTreeSet<&str>>) -> Vec<FleetStock> {
    let mut stocks = BTreeMap::new();
    let mut add = |namespace: &str, name: &str, [ready, allocated, reserved]: [u64; 3]| {
        if namespaces.is_none_or(|all| all.contains(namespace)) {
            let new =
                || FleetStock { namespace: namespace.into(), name: name.into(), ..FleetStock::default() };
            let stock = stocks.entry((namespace.to_owned(), name.to_owned())).or_insert_with(new);
            stock.ready = stock.ready.saturating_add(ready);
            stock.allocated = stock.allocated.saturating_add(allocated);
            stock.reserved = stock.reserved.saturating_add(reserved);
        }
    };
    for group in &summary.groups {
        let counts = match group.state {
            WantedState::Ready => [group.count, 0, 0],
            WantedState::Allocated => [0, group.count, 0],
        };
        add(&group.namespace, group.labels.get(FLEET_LABEL).map_or("", String::as_str), counts);
    }
    summary.in_use.iter().for_each(|it| add(&it.namespace, &it.fleet, [0, it.allocated, it.reserved]));
    stocks.into_values().collect()
}
