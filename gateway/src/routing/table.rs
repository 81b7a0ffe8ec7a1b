//! The routing table: each namespace's policies, joined to their connections.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::same_agent::{self, PolicyClaim};
use muster_model::attempt::ClusterRef;
use muster_model::labels::Labels;
use muster_model::report::{AgentId, AgentInfo};
use muster_net::{Address, ClientSecurity};

use crate::Settings;
use crate::config::{Configuration, Credentials, FullCode, Name, Policy, PolicyDocument, Target};
use crate::metrics::{ClusterMetrics, Metrics};
use crate::routing::Selections;
use crate::upstream::endpoint::{Endpoint, MonitorEvents};

/// Each can hold connections open, so their number is limited.
const MAX_POLICIES: usize = 10_000;
/// The cluster of requests that go straight to the local agent.
const LOCAL_CLUSTER: &str = "local";

/// A usable policy.
pub(crate) struct Route {
    /// `None` for the local agent.
    pub(crate) policy: Option<String>,
    pub(crate) labels: Labels,
    pub(crate) cluster: String,
    /// How other gateways know that cluster.
    pub(crate) reference: ClusterRef,
    pub(crate) agent: Option<AgentId>,
    pub(crate) priority: u32,
    pub(crate) weight: u64,
    /// `None` keeps the request's own.
    pub(crate) namespace: Option<String>,
    pub(crate) full_code: FullCode,
    /// Why no new match may start there.
    pub(crate) drain: Option<String>,
    pub(crate) is_local: bool,
    pub(crate) endpoints: Vec<Arc<Endpoint>>,
    pub(crate) metrics: Arc<ClusterMetrics>,
}

/// A policy that is skipped.
pub(crate) struct Broken {
    pub(crate) name: String,
    pub(crate) labels: Labels,
    pub(crate) problem: String,
}

#[derive(Default)]
pub(crate) struct Policies {
    /// By priority, then cluster, then name.
    pub(crate) routes: Vec<Route>,
    pub(crate) broken: Vec<Broken>,
    pub(crate) sites: Vec<Site>,
}

/// One namespace at one endpoint: a place where an idempotency key can be held.
pub(crate) struct Site {
    pub(crate) endpoint: Arc<Endpoint>,
    /// The positions of the routes that lead there.
    pub(crate) routes: Vec<usize>,
}

fn sites(routes: &[Route]) -> Vec<Site> {
    let (mut sites, mut known) = (Vec::new(), HashMap::new());
    for (position, route) in routes.iter().enumerate() {
        for endpoint in &route.endpoints {
            let site = *known.entry((Arc::as_ptr(endpoint), &route.namespace)).or_insert_with(|| {
                sites.push(Site { endpoint: endpoint.clone(), routes: Vec::new() });
                sites.len() - 1
            });
            sites[site].routes.push(position);
        }
    }
    sites
}

#[derive(Default)]
pub(crate) struct RouteTable {
    pub(crate) namespaces: BTreeMap<String, Policies>,
    pub(crate) local: Option<Route>,
    pub(crate) selections: Selections,
    /// Each with the agent that it had named when the table was built.
    endpoints: HashMap<(Address, ClientSecurity), (Arc<Endpoint>, Option<AgentInfo>)>,
    clusters: HashMap<String, Arc<ClusterMetrics>>,
    destinations: HashMap<ClusterRef, Destination>,
}

/// Where a cluster's releases go.
pub(crate) struct Destination {
    pub(crate) cluster: String,
    pub(crate) endpoints: Vec<Arc<Endpoint>>,
}

/// Builds a table, keeping the connections and metrics that the one before it had.
pub(crate) struct Builder<'a> {
    previous: &'a RouteTable,
    settings: &'a Settings,
    metrics: &'a Metrics,
    events: &'a MonitorEvents,
    table: RouteTable,
}

/// A policy that is sound by itself.
struct Checked<'a> {
    name: &'a Name,
    document: &'a PolicyDocument,
    policy: Policy,
    endpoints: Vec<Arc<Endpoint>>,
    agent: Option<AgentInfo>,
}

impl<'a> Builder<'a> {
    pub(crate) fn new(
        previous: &'a RouteTable,
        settings: &'a Settings,
        metrics: &'a Metrics,
        events: &'a MonitorEvents,
    ) -> Self {
        Self { previous, settings, metrics, events, table: RouteTable::default() }
    }

    pub(crate) fn build(mut self, configuration: &Configuration) -> RouteTable {
        let mut credentials = Credentials::new(&configuration.secrets);
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for (n, (name, document)) in configuration.policies.iter().enumerate() {
            let policy = match n {
                ..MAX_POLICIES => {
                    Policy::check(name, document, self.settings.local_agent.is_some(), &mut credentials)
                }
                _ => Err(format!("there are more than {MAX_POLICIES} policies")),
            };
            match policy {
                Ok(policy) => {
                    let (endpoints, agent) = self.endpoints(&policy.target);
                    let checked = Checked { name, document, policy, endpoints, agent };
                    by_namespace.entry(&name.namespace).or_default().push(checked);
                }
                Err(cause) => self.skip(name, document, &cause),
            }
        }
        by_namespace.into_values().for_each(|policies| self.add_namespace(policies));
        for policies in self.table.namespaces.values_mut() {
            policies.routes.sort_by(|a, b| (a.priority, &a.cluster).cmp(&(b.priority, &b.cluster)));
            policies.sites = sites(&policies.routes);
        }
        self.table.local = self.settings.local_agent.is_some().then(|| self.local_route());
        self.table.destinations = destinations(&self.table);
        for gone in self.previous.clusters.keys().filter(|name| !self.table.clusters.contains_key(*name)) {
            self.metrics.forget_cluster(gone);
        }
        self.table
    }

    fn add_namespace(&mut self, policies: Vec<Checked<'_>>) {
        let resolutions = same_agent::reconcile(&Vec::from_iter(policies.iter().map(Checked::claim)));
        for (Checked { name, document, policy, endpoints, agent }, resolution) in
            policies.into_iter().zip(resolutions)
        {
            let agent = agent.map(|agent| agent.id);
            let cluster = match resolution.cluster {
                Ok(cluster) => cluster,
                Err(cause) => {
                    self.skip(name, document, &cause);
                    continue;
                }
            };
            let route = Route {
                policy: Some(name.name.clone()),
                labels: document.labels.clone(),
                metrics: self.cluster(&cluster),
                reference: ClusterRef::by_name(&name.namespace, &cluster),
                cluster,
                agent,
                priority: policy.priority,
                weight: policy.weight,
                namespace: Some(policy.namespace),
                full_code: policy.full_code,
                drain: resolution.drain,
                is_local: policy.target == Target::LocalAgent,
                endpoints,
            };
            self.table.namespaces.entry(name.namespace.clone()).or_default().routes.push(route);
        }
    }

    fn skip(&mut self, name: &Name, document: &PolicyDocument, cause: &str) {
        let problem = document.problem(name, cause);
        let broken = Broken { name: name.name.clone(), labels: document.labels.clone(), problem };
        self.table.namespaces.entry(name.namespace.clone()).or_default().broken.push(broken);
    }

    fn local_route(&mut self) -> Route {
        let (endpoints, agent) = self.endpoints(&Target::LocalAgent);
        // Requests that name no policy reach the same cluster as the policies without endpoints.
        let drain = self.table.routes().filter(|route| route.is_local).find_map(|route| route.drain.clone());
        Route {
            policy: None,
            labels: Labels::new(),
            cluster: LOCAL_CLUSTER.into(),
            reference: ClusterRef::by_name("", LOCAL_CLUSTER),
            agent: agent.map(|agent| agent.id),
            priority: 0,
            weight: 1,
            namespace: None,
            full_code: FullCode::default(),
            drain,
            is_local: true,
            endpoints,
            metrics: self.cluster(LOCAL_CLUSTER),
        }
    }

    /// With the first agent that one of them has named.
    fn endpoints(&mut self, target: &Target) -> (Vec<Arc<Endpoint>>, Option<AgentInfo>) {
        let (endpoints, agents): (_, Vec<_>) = match target {
            Target::Remote(addresses, security) => {
                addresses.iter().map(|it| self.endpoint(it, security)).unzip()
            }
            Target::LocalAgent => {
                self.settings.local_agent.iter().map(|it| self.endpoint(&it.address, &it.security)).unzip()
            }
        };
        (endpoints, agents.into_iter().flatten().next())
    }

    fn endpoint(
        &mut self,
        address: &Address,
        security: &ClientSecurity,
    ) -> (Arc<Endpoint>, Option<AgentInfo>) {
        let keep_or_open = |key: &_| match self.previous.endpoints.get(key) {
            Some((endpoint, _)) => (Arc::clone(endpoint), endpoint.state.agent()),
            None => (Endpoint::open(address, security, self.settings, self.events), None),
        };
        self.table
            .endpoints
            .entry((address.clone(), security.clone()))
            .or_insert_with_key(keep_or_open)
            .clone()
    }

    fn cluster(&mut self, name: &str) -> Arc<ClusterMetrics> {
        self.table.clusters.entry(name.into()).or_insert_with(|| Arc::new(self.metrics.cluster(name))).clone()
    }
}

impl Checked<'_> {
    fn claim(&self) -> PolicyClaim<'_> {
        PolicyClaim {
            policy: &self.name.name,
            agent: self.agent.as_ref(),
            namespace: &self.policy.namespace,
            cluster: &self.policy.cluster,
            names_cluster: self
                .document
                .spec
                .as_ref()
                .is_ok_and(|it| !it.connection_info.cluster_name.is_empty()),
            region: self.document.labels.get(same_agent::REGION_LABEL).map(String::as_str),
            drain: self.policy.drain.as_deref(),
        }
    }
}

fn destinations(table: &RouteTable) -> HashMap<ClusterRef, Destination> {
    let mut all = HashMap::new();
    for route in table.routes() {
        for reference in [route.reference].into_iter().chain(route.agent.map(ClusterRef::by_agent)) {
            let new = || Destination { cluster: route.cluster.clone(), endpoints: Vec::new() };
            let Destination { endpoints, .. } = all.entry(reference).or_insert_with(new);
            for endpoint in &route.endpoints {
                if !endpoints.iter().any(|known| Arc::ptr_eq(known, endpoint)) {
                    endpoints.push(endpoint.clone());
                }
            }
        }
    }
    all
}

impl RouteTable {
    /// In the order of the routes, and once for each route that has it.
    pub(crate) fn endpoints(&self) -> impl Iterator<Item = &Arc<Endpoint>> {
        self.routes().flat_map(|route| &route.endpoints)
    }

    pub(crate) fn is_outdated(&self) -> bool {
        self.endpoints.values().any(|(endpoint, agent)| endpoint.state.agent() != *agent)
    }

    pub(crate) fn destination(&self, reference: ClusterRef) -> Option<&Destination> {
        self.destinations.get(&reference)
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.namespaces.values().flat_map(|policies| &policies.routes).chain(&self.local)
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = &String> {
        self.namespaces.values().flat_map(|policies| &policies.broken).map(|broken| &broken.problem)
    }
}
