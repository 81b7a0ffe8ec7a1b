//! Drives a failover: shows it the endpoints, makes the attempts that it chooses, and tells it how they end.

use std::sync::Arc;
use std::time::Duration;

use muster_model::allocation::Allocation;
use muster_model::attempt::{Attempt, AttemptId, Keyed, PendingRelease};
use muster_model::flow::Flow;
use muster_model::request::{AllocationRequest, Selector};
use muster_model::shortage::Shortage;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tower::retry::budget::{Budget, TpsBudget};

use super::attempt::InFlight;
use super::clusters::Clusters;
use super::endpoint::Endpoint;
use super::full_answers::FullAnswers;
use super::manager::ClusterManager;
use super::monitor::{MonitorEvents, Offer};
use super::releases::{Releases, release_of};
use crate::metrics::Metrics;
use crate::routing::{
    AttemptOutcome, CallError, Candidate, EndpointId, EndpointSnapshot, Failover, Patience, Route, View,
};
use crate::settings::Settings;

/// What all calls share.
pub(crate) struct Upstream {
    pub(crate) clusters: Arc<ClusterManager>,
    pub(crate) releases: Arc<Releases>,
    full_answers: FullAnswers,
    /// Keeps a fault that every cluster shares from multiplying the load on them all.
    retry_budget: TpsBudget,
    pub(crate) rng: Mutex<StdRng>,
    _events: AbortOnDropHandle<()>,
}

/// One call's hold on one table.
#[derive(Clone, Copy)]
pub(crate) struct Dispatch<'a> {
    upstream: &'a Upstream,
    clusters: &'a Clusters,
    flow: Flow,
}

pub(crate) struct Served<'a> {
    pub(crate) route: &'a Route,
    pub(crate) endpoint: &'a Arc<Endpoint>,
    pub(crate) attempt: AttemptId,
    pub(crate) allocation: Allocation,
    /// Its value of the label that the policy splits by.
    pub(crate) build: Option<String>,
}

/// A call's attempts that ended without an answer.
#[derive(Default)]
pub(crate) struct Abandoned {
    /// The latest, which its next attempt carries.
    releases: Vec<PendingRelease>,
    /// One went to a cluster that cannot take an allocation back.
    pub(crate) may_have_leaked: bool,
}

impl Abandoned {
    fn add(&mut self, release: Option<PendingRelease>) {
        self.may_have_leaked |= release.is_none();
        self.releases.extend(release);
        self.releases.drain(..self.releases.len().saturating_sub(Attempt::MAX_REPLACED));
    }
}

impl Upstream {
    pub(crate) fn start(settings: Settings, metrics: &Metrics) -> Self {
        let (events, offers) = MonitorEvents::new();
        let clusters = Arc::new(ClusterManager::new(settings, metrics.clone(), events));
        let releases = Releases::new(clusters.clone(), metrics);
        Self {
            full_answers: FullAnswers::new(clusters.settings.timing.full_memory),
            retry_budget: TpsBudget::new(Duration::from_secs(10), 10, 0.2),
            rng: Mutex::new(clusters.settings.seed.map_or_else(rand::make_rng, StdRng::seed_from_u64)),
            _events: AbortOnDropHandle::new(tokio::spawn(follow_monitors(
                clusters.clone(),
                releases.clone(),
                offers,
            ))),
            clusters,
            releases,
        }
    }

    pub(crate) fn dispatch<'a>(&'a self, clusters: &'a Clusters, flow: Flow) -> Dispatch<'a> {
        Dispatch { upstream: self, clusters, flow }
    }
}

async fn follow_monitors(
    clusters: Arc<ClusterManager>,
    releases: Arc<Releases>,
    mut offers: mpsc::Receiver<Offer>,
) {
    loop {
        tokio::select! {
            biased;
            () = clusters.events.identified.notified() => clusters.refresh(),
            Some(offer) = offers.recv() => releases.adopt(offer),
        }
    }
}

impl<'a> Dispatch<'a> {
    pub(crate) async fn run(
        self,
        failover: &mut Failover<'a>,
        abandoned: &mut Abandoned,
    ) -> Result<Served<'a>, CallError> {
        let Self { upstream, clusters, flow } = self;
        let request = failover.request;
        upstream.retry_budget.deposit();
        loop {
            let next = failover.next(Instant::now(), &self)?;
            let Candidate { route, namespace, ref selectors, .. } = next.candidate;
            let endpoint = &clusters[next.candidate.endpoint];
            let id = AttemptId(upstream.rng.lock().random());
            let attempt = Attempt {
                key: request.key.map(|key| Keyed { replay_only: next.is_replay, ..key }),
                replaces: abandoned.releases.clone(),
                max_queue: next.max_queue,
                flow,
                ..Attempt::new(id)
            };
            let generation = endpoint.state.generation();
            let body = outgoing(&request.body, &next.candidate);
            let in_flight = InFlight::begin(&upstream.releases, clusters, &next, id, body.effort(), flow);
            match in_flight.send(&body, &attempt).await {
                Ok(mut allocation) => {
                    failover.succeeded(&next, Instant::now());
                    allocation.source =
                        if route.is_local { Allocation::LOCAL } else { &endpoint.state.address }.into();
                    if attempt.key.is_some() && endpoint.state.has_no_agent() {
                        allocation
                            .warnings
                            .push("idempotency-key has no effect: this cluster has no Muster agent".into());
                    } else if let Some(key) = attempt.key.filter(|key| !key.replay_only) {
                        endpoint.state.note_key(&key, namespace);
                    }
                    let build = clusters.planner.table.split_for(route, namespace).and_then(|source| {
                        let build = allocation.labels.get(source.split.label());
                        clusters
                            .served_builds
                            .get(&source.policy)
                            .filter(|_| !next.is_replay)
                            .inspect(|it| it.count(build));
                        build.cloned()
                    });
                    return Ok(Served { route, endpoint, attempt: id, allocation, build });
                }
                Err(error) => {
                    match error.outcome {
                        AttemptOutcome::Unknown => abandoned.add(release_of(id, route, endpoint)),
                        AttemptOutcome::Full if !next.is_replay => {
                            upstream.full_answers.remember(&endpoint.state, namespace, selectors, generation)
                        }
                        _ => {}
                    }
                    failover.failed(next, error, Instant::now(), &self)?;
                }
            }
        }
    }
}

/// The cluster must serve it by itself, and not pass it on.
fn outgoing(request: &AllocationRequest, candidate: &Candidate<'_>) -> AllocationRequest {
    AllocationRequest {
        namespace: candidate.namespace.into(),
        multi_cluster: None,
        selectors: candidate.selectors.to_vec(),
        scheduling: request.scheduling,
        priorities: request.priorities.clone(),
        actions: request.actions.clone(),
    }
}

impl View for Dispatch<'_> {
    fn endpoint(&self, id: EndpointId) -> EndpointSnapshot {
        self.clusters[id].state.snapshot()
    }

    fn may_match(&self, id: EndpointId, namespace: &str, selectors: &[Selector]) -> bool {
        let state = &self.clusters[id].state;
        state.capacity().is_none_or(|summary| summary.may_match(namespace, selectors))
            && !self.upstream.full_answers.recalls(state, namespace, selectors)
    }

    fn is_worth_asking(&self, id: EndpointId, namespace: &str, selectors: &[Selector]) -> bool {
        let state = &self.clusters[id].state;
        state.snapshot().is_up() && state.capacity().is_none_or(|it| it.may_match(namespace, selectors))
    }

    fn shortage(&self, id: EndpointId, namespace: &str, selectors: &[Selector]) -> Option<Arc<Shortage>> {
        self.clusters[id].state.shortages().iter().find(|it| it.concerns(namespace, selectors)).cloned()
    }

    fn has_room(&self, id: EndpointId, patience: Patience) -> bool {
        self.clusters[id].state.has_room(patience, self.flow)
    }

    fn key_expiry(&self, id: EndpointId, key: &Keyed, namespace: &str) -> Option<Instant> {
        self.clusters[id].state.key_expiry(key, namespace)
    }

    fn random(&self) -> f64 {
        self.upstream.rng.lock().random()
    }

    fn take_retry(&self) -> bool {
        self.upstream.retry_budget.withdraw()
    }
}
