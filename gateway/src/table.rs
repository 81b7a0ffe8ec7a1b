//! The routing table: each namespace's policies, joined to their connections.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use muster_model::labels::Labels;
use muster_transport::{Address, ClientSecurity};

use crate::Settings;
use crate::config::{Configuration, Credentials, FullCode, Name, Policy, Reach};
use crate::endpoint::Endpoint;
use crate::metrics::{ClusterMetrics, Metrics};
use crate::route::Selections;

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
pub(crate) struct Table {
    pub(crate) namespaces: BTreeMap<String, Policies>,
    pub(crate) local: Option<Route>,
    pub(crate) selections: Selections,
    endpoints: HashMap<(Address, ClientSecurity), Arc<Endpoint>>,
    clusters: HashMap<String, Arc<ClusterMetrics>>,
}

/// Builds a table, keeping the connections and metrics that the one before it had.
pub(crate) struct Builder<'a> {
    pub(crate) previous: &'a Table,
    pub(crate) settings: &'a Settings,
    pub(crate) metrics: &'a Metrics,
    pub(crate) table: Table,
}

impl Builder<'_> {
    pub(crate) fn build(mut self, configuration: &Configuration) -> Table {
        self.table.local = self.settings.local_agent.as_ref().map(|agent| Route {
            policy: None,
            labels: Labels::new(),
            cluster: LOCAL_CLUSTER.into(),
            priority: 0,
            weight: 1,
            namespace: None,
            full_code: FullCode::default(),
            drain: None,
            is_local: true,
            endpoints: vec![self.endpoint(&agent.address, &agent.security)],
            metrics: self.cluster(LOCAL_CLUSTER),
        });
        let mut credentials = Credentials::new(&configuration.secrets);
        for (n, (name, document)) in configuration.policies.iter().enumerate() {
            let route = match n {
                ..MAX_POLICIES => Policy::check(name, document, self.table.local.is_some(), &mut credentials),
                _ => Err(format!("there are more than {MAX_POLICIES} policies")),
            }
            .map(|policy| self.route(name, &document.labels, policy));
            let policies = self.table.namespaces.entry(name.namespace.clone()).or_default();
            match route {
                Ok(route) => policies.routes.push(route),
                Err(cause) => {
                    let problem = document.problem(name, &cause);
                    policies.broken.push(Broken {
                        name: name.name.clone(),
                        labels: document.labels.clone(),
                        problem,
                    });
                }
            }
        }
        for policies in self.table.namespaces.values_mut() {
            policies.routes.sort_by(|a, b| (a.priority, &a.cluster).cmp(&(b.priority, &b.cluster)));
            policies.sites = sites(&policies.routes);
        }
        // Requests that name no policy reach the same cluster as the policies without endpoints.
        let drain = self.table.routes().filter(|route| route.is_local).find_map(|route| route.drain.clone());
        self.table.local.iter_mut().for_each(|local| local.drain.clone_from(&drain));
        for gone in self.previous.clusters.keys().filter(|name| !self.table.clusters.contains_key(*name)) {
            self.metrics.forget_cluster(gone);
        }
        self.table
    }

    fn route(&mut self, name: &Name, labels: &Labels, policy: Policy) -> Route {
        let endpoints = match &policy.reach {
            Reach::Remote(addresses, security) => {
                addresses.iter().map(|a| self.endpoint(a, security)).collect()
            }
            Reach::LocalAgent => self.table.local.iter().flat_map(|local| local.endpoints.clone()).collect(),
        };
        Route {
            policy: Some(name.name.clone()),
            labels: labels.clone(),
            metrics: self.cluster(&policy.cluster),
            cluster: policy.cluster,
            priority: policy.priority,
            weight: policy.weight,
            namespace: Some(policy.namespace),
            full_code: policy.full_code,
            drain: policy.drain,
            is_local: policy.reach == Reach::LocalAgent,
            endpoints,
        }
    }

    fn endpoint(&mut self, address: &Address, security: &ClientSecurity) -> Arc<Endpoint> {
        let keep_or_open = |key: &_| match self.previous.endpoints.get(key) {
            Some(endpoint) => Arc::clone(endpoint),
            None => Endpoint::open(address, security, self.settings),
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

impl Table {
    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.namespaces.values().flat_map(|policies| &policies.routes).chain(&self.local)
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = &String> {
        self.namespaces.values().flat_map(|policies| &policies.broken).map(|broken| &broken.problem)
    }
}
