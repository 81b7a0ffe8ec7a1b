//! The clusters and policies as the gateway sees them now.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_model::admin_api::{
    ClusterStatus, DownCause, EndpointStatus, FleetShortage, FleetStock, Health, PolicyStatus,
};
use muster_model::capacity::Summary;
use muster_model::labels::FLEET_LABEL;
use muster_model::ping::PingAddress;
use muster_model::report::AgentProblem;
use muster_model::request::WantedState;
use muster_model::shortage::{MAX_SHORTAGES, Shortage};
use muster_model::spelling::nearest;

use super::decisions::millis;
use super::splits;
use crate::routing::{DownReason, EndpointProblem, Route};
use crate::upstream::{Clusters, Endpoint, cause_of_dial_failure};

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
        all.extend(policies.routes.iter().map(|route| (route, empty_target(route, clusters))).map(
            |(route, empty)| PolicyStatus {
                target_is_empty: empty.is_some(),
                nearest_namespace: empty.and_then(|it| it.nearest),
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
            },
        ));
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

struct EmptyTarget {
    nearest: Option<String>,
}

/// `None` too if the agent has not reported all that it has.
fn empty_target(route: &Route, clusters: &Clusters) -> Option<EmptyTarget> {
    let target = route.namespace.as_deref()?;
    let (summary, shortages) =
        clusters.endpoints_of(route).find_map(|it| Some((it.state.capacity()?, it.state.shortages())))?;
    let stocked =
        summary.groups.iter().map(|it| &*it.namespace).chain(summary.in_use.iter().map(|it| &*it.namespace));
    let known = stocked.chain(shortages.iter().map(|it| &*it.namespace));
    let is_whole = !summary.overflowed && shortages.len() < MAX_SHORTAGES;
    (is_whole && known.clone().all(|it| it != target))
        .then(|| EmptyTarget { nearest: nearest(target, BTreeSet::from_iter(known)).map(String::from) })
}

fn cluster(name: &str, routes: &[&Route], clusters: &Clusters) -> ClusterStatus {
    let all = routes.iter().flat_map(|route| clusters.endpoints_of(route));
    let known = all.clone().map(|endpoint| &endpoint.state);
    let mut endpoints: Vec<_> = all.map(|it| endpoint(it)).collect();
    // Policies that reach one address with different Secrets can fare differently.
    let fate = |it: &EndpointStatus| (it.address.clone(), it.cause, it.handshake_problem.clone());
    endpoints.sort_by_cached_key(|it| (fate(it), it.health));
    endpoints.dedup_by_key(|it| fate(it));
    let busy = known.clone().any(|state| state.is_busy());
    // Every endpoint leads to the same servers.
    let (summary, shortages) =
        known.filter_map(|state| Some((state.capacity()?, state.shortages()))).next().unzip();
    let namespaces: Option<BTreeSet<_>> = routes.iter().map(|route| route.namespace.as_deref()).collect();
    let in_use = |it: &FleetStock| it.allocated.saturating_add(it.reserved);
    let matches_in_all_namespaces =
        summary.as_ref().map(|it| fleets(it, &[], None).iter().map(in_use).fold(0, u64::saturating_add));
    let ping = BTreeSet::from_iter(routes.iter().flat_map(|route| clusters.ping_addresses(route)));
    ClusterStatus {
        name: name.into(),
        health: endpoints.iter().map(|endpoint| endpoint.health).min().unwrap_or(Health::Down),
        drained: routes.iter().find_map(|route| route.drain.as_deref().map(String::from)),
        busy,
        endpoints,
        fleets: summary
            .as_ref()
            .map(|summary| fleets(summary, &shortages.unwrap_or_default(), namespaces.as_ref())),
        fleets_incomplete: summary.is_some_and(|summary| summary.overflowed),
        same_as: None,
        ping: ping.iter().map(PingAddress::to_string).collect(),
        matches_in_all_namespaces,
    }
}

fn endpoint(Endpoint { state, handshakes, .. }: &Endpoint) -> EndpointStatus {
    let now = state.snapshot();
    let health = match now.traffic_share {
        0.0 => Health::Down,
        ..1.0 => Health::Recovering,
        _ => Health::Up,
    };
    let cause = now.problem.as_ref().and_then(down_cause);
    EndpointStatus {
        cause,
        handshake_problem: handshakes.as_ref().and_then(|it| it.problem()).filter(|_| cause.is_none()),
        address: state.address.clone(),
        health,
        trouble: now.problem.filter(|it| !matches!(it, EndpointProblem::Silent(_))).map(|it| it.to_string()),
        callers_file_broken: state.has_broken_callers_file(),
        round_trip_ms: now.round_trip.filter(|_| health != Health::Down).map(millis),
        data_age_ms: millis(now.silence),
    }
}

fn down_cause(problem: &EndpointProblem) -> Option<DownCause> {
    let reason = match problem {
        EndpointProblem::Down { reason, .. } => reason,
        EndpointProblem::Ejected => return Some(DownCause::Ejected),
        EndpointProblem::Silent(_) => return None,
    };
    Some(match reason {
        DownReason::Silent => DownCause::Silent,
        DownReason::Unreachable(words) => cause_of_dial_failure(words),
        DownReason::Agent(AgentProblem::Stalled) => DownCause::Stalled,
        DownReason::Agent(AgentProblem::WritesRefused(_)) => DownCause::WritesRefused,
        DownReason::Agent(AgentProblem::StaleWatch) => DownCause::StaleWatch,
        DownReason::Agent(AgentProblem::CallerDenied(_)) => DownCause::CallerDenied,
        DownReason::NotServing => DownCause::NotServing,
        DownReason::BehindProxy(_) => DownCause::BehindProxy,
    })
}

/// Of the namespaces that policies lead to. The local agent serves them all.
fn fleets(
    summary: &Summary,
    shortages: &[Arc<Shortage>],
    namespaces: Option<&BTreeSet<&str>>,
) -> Vec<FleetStock> {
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
    shortages.iter().for_each(|it| add(&it.namespace, &it.fleet, [0; 3]));
    for Shortage { namespace, fleet, cause, detail, .. } in shortages.iter().map(Arc::as_ref) {
        // The agent looks for shortages once a second, and the counts are newer.
        let stock = stocks.get_mut(&(namespace.clone(), fleet.clone()));
        if let Some(stock) = stock.filter(|it| it.ready == 0 || cause.is_fault()) {
            stock.shortage = Some(FleetShortage { cause: *cause, detail: detail.clone() });
        }
    }
    stocks.into_values().collect()
}
