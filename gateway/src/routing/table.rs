//! The routing table: each namespace's policies, checked and in order.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use muster_model::attempt::ClusterRef;
use muster_model::labels::{Labels, REGION_LABEL};
use muster_model::ping::PingAddress;
use muster_model::report::{AgentId, AgentInfo};
use muster_model::split::Split;

use super::same_agent::{self, PolicyClaim};
use super::view::EndpointId;
use crate::config::{
    Configuration, Credentials, FullCode, LinkPort, Name, Policy, PolicyDocument, Target, check_links,
};

/// Each can hold connections open, so their number is limited.
const MAX_POLICIES: usize = 10_000;
/// The cluster of requests that go straight to the local agent.
const LOCAL_CLUSTER: &str = "local";

#[derive(Default)]
pub(crate) struct RouteTable {
    pub(crate) namespaces: BTreeMap<String, Policies>,
    pub(crate) local: Option<Route>,
    /// For requests that go straight to the local agent, by their namespace.
    local_splits: BTreeMap<String, Arc<PolicySplit>>,
    /// The same, for each namespace that a policy without endpoints leads to.
    local_drains: BTreeMap<String, Option<Arc<str>>>,
}

#[derive(Default)]
pub(crate) struct Policies {
    /// By priority, then cluster, then name.
    pub(crate) routes: Vec<Route>,
    pub(crate) broken: Vec<BrokenPolicy>,
    pub(super) key_scopes: Vec<KeyScope>,
}

/// A usable policy.
pub(crate) struct Route {
    /// `None` for the local agent.
    pub(crate) policy: Option<String>,
    pub(crate) labels: Labels,
    pub(crate) cluster: Arc<str>,
    /// How other gateways know that cluster.
    pub(crate) reference: ClusterRef,
    pub(crate) agent: Option<AgentId>,
    pub(crate) priority: u32,
    pub(crate) weight: u64,
    /// `None` keeps the request's own.
    pub(crate) namespace: Option<String>,
    pub(crate) full_code: FullCode,
    /// Why no new match may start there.
    pub(crate) drain: Option<Arc<str>>,
    pub(crate) split: Option<Arc<PolicySplit>>,
    /// In place of those that its agent reports.
    pub(crate) ping: Result<Vec<PingAddress>, String>,
    pub(crate) is_local: bool,
    pub(crate) endpoints: Vec<EndpointId>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PolicySplit {
    pub(crate) policy: Name,
    pub(crate) split: Split,
}

impl Route {
    pub(crate) fn region(&self) -> Option<&str> {
        self.labels.get(REGION_LABEL).map(String::as_str)
    }
}

/// A policy that is skipped.
pub(crate) struct BrokenPolicy {
    pub(crate) name: Arc<str>,
    /// Empty if it names none.
    pub(crate) cluster: String,
    pub(crate) labels: Labels,
    pub(crate) problem: Arc<str>,
}

/// One namespace at one endpoint: a place where an idempotency key can be held.
pub(super) struct KeyScope {
    pub(super) endpoint: EndpointId,
    /// The positions of the routes that lead there.
    pub(super) routes: Vec<usize>,
}

/// A policy that is sound by itself.
struct Checked<'a> {
    name: &'a Name,
    document: &'a PolicyDocument,
    policy: Policy,
    endpoints: Vec<EndpointId>,
    agent: Option<AgentInfo>,
}

impl RouteTable {
    /// `resolve` gives a target's endpoints, and the agent that they are known to lead to.
    pub(crate) fn build(
        configuration: &Configuration,
        has_local_agent: bool,
        link_port: LinkPort,
        mut resolve: impl FnMut(&Target) -> (Vec<EndpointId>, Option<AgentInfo>),
    ) -> Self {
        let mut table = Self::default();
        let mut credentials = Credentials::new(&configuration.secrets);
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        let mut policies = Vec::new();
        for (n, (name, document)) in configuration.policies.iter().enumerate() {
            let policy = match n {
                ..MAX_POLICIES => Policy::check(name, document, has_local_agent, &mut credentials),
                _ => Err(format!("there are more than {MAX_POLICIES} policies")),
            };
            policies.push((name, document, policy));
        }
        check_links(&mut policies, configuration, link_port);
        for (name, document, policy) in policies {
            match policy {
                Ok(policy) => {
                    let (endpoints, agent) = resolve(&policy.target);
                    let checked = Checked { name, document, policy, endpoints, agent };
                    by_namespace.entry(&name.namespace).or_default().push(checked);
                }
                Err(cause) => table.skip(name, document, &cause),
            }
        }
        by_namespace.into_values().for_each(|policies| table.add_namespace(policies));
        for policies in table.namespaces.values_mut() {
            policies.routes.sort_by(|a, b| (a.priority, &a.cluster).cmp(&(b.priority, &b.cluster)));
            policies.key_scopes = key_scopes(&policies.routes);
        }
        // They reach the same servers as the policies without endpoints do, so the first split among those holds.
        let local = table
            .routes()
            .filter(|it| it.is_local)
            .filter_map(|it| it.namespace.clone().zip(it.split.clone()));
        table.local_splits = Vec::from_iter(local).into_iter().rev().collect();
        let mut drains = BTreeMap::<_, Option<_>>::new();
        for route in table.routes().filter(|it| it.is_local) {
            let drain = drains.entry(route.namespace.clone().unwrap_or_default()).or_default();
            *drain = drain.take().or(route.drain.clone());
        }
        table.local_drains = drains;
        table.local = has_local_agent.then(|| table.local_route(resolve(&Target::LocalAgent)));
        table
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.namespaces.values().flat_map(|policies| &policies.routes).chain(&self.local)
    }

    pub(crate) fn split_for<'a>(&'a self, route: &'a Route, namespace: &str) -> Option<&'a Arc<PolicySplit>> {
        if route.policy.is_some() { route.split.as_ref() } else { self.local_splits.get(namespace) }
    }

    /// A request that goes straight to the local agent follows the policies that lead to its namespace, if any do.
    pub(super) fn drain_for<'a>(&'a self, route: &'a Route, namespace: &str) -> Option<&'a Arc<str>> {
        let own = self.local_drains.get(namespace).filter(|_| route.policy.is_none());
        own.unwrap_or(&route.drain).as_ref()
    }

    pub(crate) fn problems(&self) -> impl Iterator<Item = &str> {
        self.namespaces.values().flat_map(|policies| &policies.broken).map(|broken| &*broken.problem)
    }

    fn add_namespace(&mut self, policies: Vec<Checked<'_>>) {
        let resolutions = same_agent::reconcile(&Vec::from_iter(policies.iter().map(Checked::claim)));
        for (Checked { name, document, policy, endpoints, agent }, resolution) in
            policies.into_iter().zip(resolutions)
        {
            match resolution.cluster {
                Ok(cluster) => {
                    self.namespaces.entry(name.namespace.clone()).or_default().routes.push(Route {
                        policy: Some(name.name.clone()),
                        labels: document.labels.clone(),
                        reference: ClusterRef::by_name(&name.namespace, &cluster),
                        cluster: cluster.into(),
                        agent: agent.map(|agent| agent.id),
                        priority: policy.priority,
                        weight: policy.weight,
                        namespace: Some(policy.namespace),
                        full_code: policy.full_code,
                        drain: resolution.drain.map(Arc::from),
                        split: policy
                            .split
                            .map(|split| Arc::new(PolicySplit { policy: name.clone(), split })),
                        ping: policy.ping,
                        is_local: policy.target == Target::LocalAgent,
                        endpoints,
                    })
                }
                Err(cause) => self.skip(name, document, &cause),
            }
        }
    }

    fn skip(&mut self, name: &Name, document: &PolicyDocument, cause: &str) {
        let problem = document.problem(name, cause).into();
        let broken = BrokenPolicy {
            name: name.name.as_str().into(),
            cluster: document
                .spec
                .as_ref()
                .map(|it| it.connection_info.cluster_name.clone())
                .unwrap_or_default(),
            labels: document.labels.clone(),
            problem,
        };
        self.namespaces.entry(name.namespace.clone()).or_default().broken.push(broken);
    }

    fn local_route(&self, (endpoints, agent): (Vec<EndpointId>, Option<AgentInfo>)) -> Route {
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
            // Requests that name no policy reach the same cluster as the policies without endpoints.
            drain: self.local_drains.values().cloned().reduce(Option::and).flatten(),
            split: None,
            ping: Ok(Vec::new()),
            is_local: true,
            endpoints,
        }
    }
}

impl Checked<'_> {
    fn claim(&self) -> PolicyClaim<'_> {
        let spec = self.document.spec.as_ref();
        PolicyClaim {
            policy: &self.name.name,
            agent: self.agent.as_ref(),
            namespace: &self.policy.namespace,
            cluster: &self.policy.cluster,
            names_cluster: spec.is_ok_and(|it| !it.connection_info.cluster_name.is_empty()),
            region: self.document.labels.get(REGION_LABEL).map(String::as_str),
            drain: self.policy.drain.as_deref(),
        }
    }
}

fn key_scopes(routes: &[Route]) -> Vec<KeyScope> {
    let mut scopes = Vec::new();
    let mut known = HashMap::new();
    for (position, route) in routes.iter().enumerate() {
        for &endpoint in &route.endpoints {
            let scope = *known.entry((endpoint, &route.namespace)).or_insert_with(|| {
                scopes.push(KeyScope { endpoint, routes: Vec::new() });
                scopes.len() - 1
            });
            scopes[scope].routes.push(position);
        }
    }
    scopes
}
