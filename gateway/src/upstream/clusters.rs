//! One routing table, joined to its endpoints and its clusters' metrics.

use std::collections::{BTreeSet, HashMap};
use std::ops::Index;
use std::sync::Arc;

use muster_model::attempt::ClusterRef;
use muster_model::ping::PingAddress;
use muster_model::report::AgentInfo;
use muster_net::{ClientSecurity, EndpointAddress};

use super::endpoint::Endpoint;
use super::monitor::MonitorEvents;
use super::served_builds::ServedBuilds;
use crate::config::{Configuration, LinkPort, Name, Target};
use crate::metrics::{ClusterMetrics, Metrics};
use crate::routing::{EndpointId, EndpointProblem, Planner, Route, RouteTable};
use crate::settings::Settings;

/// Of the clusters that share one endpoint.
const MAX_LOGGED_NAMES: usize = 4;

#[derive(Default)]
pub(crate) struct Clusters {
    pub(crate) planner: Planner,
    /// Each with the agent that it had named when the table was built.
    endpoints: Vec<(Arc<Endpoint>, Option<AgentInfo>)>,
    ids: HashMap<(EndpointAddress, ClientSecurity), EndpointId>,
    pub(super) metrics: HashMap<Arc<str>, ClusterMetrics>,
    /// By policy.
    pub(crate) served_builds: HashMap<Name, Arc<ServedBuilds>>,
    /// Where each cluster's releases go.
    destinations: HashMap<ClusterRef, Vec<EndpointId>>,
}

impl Clusters {
    /// The next table, which keeps the connections and metrics that it shares with this one.
    pub(super) fn rebuild(
        &self,
        configuration: &Configuration,
        settings: &Settings,
        metrics: &Metrics,
        events: &MonitorEvents,
    ) -> Self {
        let mut next = Self::default();
        let link_port = match &settings.links {
            None => LinkPort::Closed,
            Some(links) if links.address.ip().is_loopback() => LinkPort::Loopback,
            Some(_) => LinkPort::Open,
        };
        let table = RouteTable::build(configuration, settings.local_agent.is_some(), link_port, |target| {
            let keys: Vec<_> = match target {
                Target::Remote(addresses, security) => {
                    addresses.iter().map(|it| (it.clone(), security.clone())).collect()
                }
                Target::LocalAgent => settings
                    .local_agent
                    .iter()
                    .map(|it| (EndpointAddress::Dialled(it.address.clone()), it.security.clone()))
                    .collect(),
            };
            let mut keep_or_open = |key @ (address, security): &_| {
                next.endpoints.push(match self.ids.get(key) {
                    Some(&id) => (self[id].clone(), self[id].state.agent()),
                    None => (Endpoint::open(address, security, settings, events), None),
                });
                EndpointId(next.endpoints.len() - 1)
            };
            let ids = Vec::from_iter(
                keys.into_iter().map(|key| *next.ids.entry(key).or_insert_with_key(&mut keep_or_open)),
            );
            let agent = ids.iter().find_map(|id| next.endpoints[id.0].1.clone());
            (ids, agent)
        });
        for route in table.routes() {
            next.metrics.entry(route.cluster.clone()).or_insert_with(|| metrics.cluster(&route.cluster));
            for reference in [route.reference].into_iter().chain(route.agent.map(ClusterRef::by_agent)) {
                let known = next.destinations.entry(reference).or_default();
                known.extend(Vec::from_iter(route.endpoints.iter().filter(|it| !known.contains(it))));
            }
        }
        self.metrics
            .keys()
            .filter(|it| !next.metrics.contains_key(*it))
            .for_each(|it| metrics.forget_cluster(it));
        for source in table.routes().filter_map(|route| route.split.as_ref()) {
            let same = self.served_builds.get(&source.policy).filter(|it| it.source == *source).cloned();
            let new = || Arc::new(ServedBuilds::new(source.clone(), &metrics.split_allocations));
            next.served_builds.insert(source.policy.clone(), same.unwrap_or_else(new));
        }
        for (policy, old) in &self.served_builds {
            old.forget(next.served_builds.get(policy).map(Arc::as_ref), &metrics.split_allocations);
        }
        next.name_endpoints(&table);
        Self { planner: Planner::new(table, settings.latency_tolerance.into()), ..next }
    }

    fn name_endpoints(&self, table: &RouteTable) {
        let mut names = vec![BTreeSet::new(); self.endpoints.len()];
        for route in table.routes() {
            route.endpoints.iter().for_each(|id| _ = names[id.0].insert(&*route.cluster));
        }
        for ((endpoint, _), names) in self.endpoints.iter().zip(names) {
            endpoint.state.set_cluster(Vec::from_iter(names.into_iter().take(MAX_LOGGED_NAMES)).join(","));
        }
    }

    pub(crate) fn endpoints_of<'a>(
        &'a self,
        route: &'a Route,
    ) -> impl Iterator<Item = &'a Arc<Endpoint>> + Clone {
        route.endpoints.iter().map(|id| &self[*id])
    }

    /// Where players measure their latency to its cluster.
    pub(crate) fn ping_addresses(&self, route: &Route) -> Vec<PingAddress> {
        let reported = || self.endpoints_of(route).map(|it| it.state.ping()).find(|it| !it.is_empty());
        let own = route.ping.clone().ok().filter(|it| !it.is_empty());
        own.unwrap_or_else(|| reported().unwrap_or_default().to_vec())
    }

    pub(crate) fn endpoint_ids(&self) -> impl Iterator<Item = EndpointId> + Clone {
        (0..self.endpoints.len()).map(EndpointId)
    }

    /// In the order of the routes, and once for each route that has it.
    pub(super) fn endpoints(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.planner.table.routes().flat_map(|route| self.endpoints_of(route))
    }

    pub(super) fn destination(&self, cluster: ClusterRef) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.destinations.get(&cluster).into_iter().flatten().map(|id| &self[*id])
    }

    pub(super) fn lacks_a_link(&self) -> bool {
        let mut links = self.ids.iter().filter(|((address, _), _)| address.link().is_some());
        links.any(|(_, &id)| self[id].state.is_connected() != Some(true))
    }

    pub(crate) fn has_plain(&self) -> bool {
        self.endpoints.iter().any(|(it, _)| it.state.has_no_agent())
    }

    pub(crate) fn has_ejected(&self) -> bool {
        self.endpoints.iter().any(|(it, _)| it.state.snapshot().problem == Some(EndpointProblem::Ejected))
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.endpoints.iter().any(|(endpoint, agent)| endpoint.state.agent() != *agent)
    }
}

impl Index<EndpointId> for Clusters {
    type Output = Arc<Endpoint>;

    fn index(&self, id: EndpointId) -> &Arc<Endpoint> {
        &self.endpoints[id.0].0
    }
}
