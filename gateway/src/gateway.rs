//! The gateway's state, and its side of the allocation API.

use std::fmt::Display;
use std::mem::take;
use std::sync::Arc;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use http::{HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use muster_model::admin_api::{Decision, Status, search_digest};
use muster_model::allocation::{Allocation, Failure, FailureKind, time_allowed};
use muster_model::attempt::{AttemptId, Keyed, Release};
use muster_model::request::AllocationRequest;
use muster_model::validation::Invalid;
use muster_net::Caller;
use muster_proto::agent::ReleaseService;
use muster_proto::allocation::{Call, Reply, Service};
use parking_lot::Mutex;
use prometheus::Registry;
use tokio::sync::{Semaphore, SetOnce, mpsc, watch};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::config::Configuration;
use crate::decisions::{Decisions, millis};
use crate::metrics::Metrics;
use crate::routing::table::RouteTable;
use crate::routing::{DecisionLog, Failover, Router, RoutingOptions, Served};
use crate::upstream::endpoint::{MonitorEvents, Offer};
use crate::upstream::granted::Granted;
use crate::upstream::manager::ClusterManager;
use crate::upstream::releases::Releases;
use crate::{Settings, admin::status};

const MAX_CALLS: usize = 20_000;

const REQUEST_ID: HeaderName = HeaderName::from_static("muster-request-id");
const CLUSTER: HeaderName = HeaderName::from_static("muster-cluster");
const POLICY: HeaderName = HeaderName::from_static("muster-policy");

pub struct Gateway {
    table: Arc<ClusterManager>,
    configured: SetOnce<()>,
    call_slots: Semaphore,
    router: Router,
    metrics: Metrics,
    decisions: Decisions,
    granted: Granted,
    source_problem: Mutex<Option<String>>,
    _listening: AbortOnDropHandle<()>,
}

impl Gateway {
    pub fn new(settings: Settings, registry: &Registry) -> prometheus::Result<Self> {
        let current = Arc::<ArcSwap<RouteTable>>::default();
        let metrics = Metrics::register(registry, current.clone())?;
        metrics.policy_source_ok.set(1);
        let router = Router::new(&settings, &metrics, Releases::new(current.clone(), &metrics));
        let (events, offers) = MonitorEvents::new();
        let table = Arc::new(ClusterManager {
            current,
            settings,
            metrics: metrics.clone(),
            events,
            configuration: Mutex::default(),
        });
        let listening = tokio::spawn(listen(table.clone(), router.releases.clone(), offers));
        Ok(Self {
            table,
            configured: SetOnce::new(),
            call_slots: Semaphore::new(MAX_CALLS),
            router,
            metrics,
            decisions: Decisions::default(),
            granted: Granted::default(),
            source_problem: Mutex::default(),
            _listening: AbortOnDropHandle::new(listening),
        })
    }

    /// The allocation API, and `Release` for callers that give back what they took.
    pub fn routes(self: &Arc<Self>, serving: watch::Receiver<bool>) -> axum::Router {
        muster_proto::allocation::router(self.clone(), serving)
            .merge(muster_proto::agent::release_router(self.clone()))
    }

    /// Replaces the policies. Those that are broken are logged, counted and skipped.
    pub fn configure(&self, configuration: &Configuration) {
        self.table.configure(configuration);
        self.configured.set(()).ok();
    }

    pub(crate) fn report_source(&self, state: Result<(), impl Display>) {
        self.metrics.policy_source_ok.set(state.is_ok().into());
        *self.source_problem.lock() = state.as_ref().err().map(ToString::to_string);
        if let Err(error) = state {
            tracing::warn!(%error, "cannot load policies; keeping the last good ones");
        }
    }

    pub(crate) fn has_local_agent(&self) -> bool {
        self.table.settings.local_agent.is_some()
    }

    /// Returns once it has its policies and has had a first look at each cluster, so that it knows
    /// which are down and which keys they hold.
    pub async fn ready(&self) {
        self.configured.wait().await;
        let table = self.table.current.load_full();
        let first_checks = async {
            for endpoint in table.endpoints() {
                endpoint.state.first_check.wait().await;
            }
        };
        timeout(3 * self.table.settings.timing.silence, first_checks).await.ok();
        self.table.refresh();
    }

    /// The last step of a clean stop: sends the releases that are still pending.
    pub async fn finish(&self) {
        self.router.releases.flush().await;
    }

    pub fn status(&self) -> Status {
        let table = self.table.current.load();
        Status {
            at: Timestamp::now(),
            clusters: status::clusters(&table),
            policies: status::policies(&table),
            source_problem: self.source_problem.lock().clone(),
        }
    }

    /// Newest first. `digest` is the [`search_digest`] of a request id, an idempotency key or a server's name.
    pub fn decisions(&self, digest: Option<&str>, limit: usize) -> Vec<Decision> {
        self.decisions.find(digest, limit)
    }

    pub(crate) fn dry_run(
        &self,
        request: AllocationRequest,
        headers: &HeaderMap,
    ) -> Result<Decision, Invalid> {
        let (table, mut log) = (self.table.current.load_full(), DecisionLog::default());
        let mut decision = Decision { dry_run: true, ..begin(String::new(), &request) };
        match Failover::new(&self.router, request, None, self.options(headers)?, Instant::now(), &mut log)
            .dry_run(&table)
        {
            Ok((route, doubt)) => {
                decision.message = doubt.unwrap_or_default();
                (decision.outcome, decision.cluster) = ("would_try".into(), Some(route.cluster.clone()))
            }
            Err(failure) => {
                (decision.outcome, decision.message) = (failure.kind.as_str().into(), failure.message)
            }
        }
        (decision.clusters, decision.omitted) = log.tell();
        Ok(decision)
    }

    fn options(&self, headers: &HeaderMap) -> Result<RoutingOptions, Invalid> {
        RoutingOptions::read(
            headers,
            &self.table.settings.require_headers,
            self.table.settings.prefer_header.as_ref(),
        )
    }

    async fn serve<'a>(
        &'a self,
        call: Call,
        table: &'a RouteTable,
        record: &mut Record<'a>,
        headers: &mut HeaderMap,
    ) -> Result<Allocation, Failure> {
        let deadline = Instant::now() + time_allowed(call.timeout);
        if !self.configured.initialized() {
            return Err(Failure::new(
                FailureKind::Unavailable,
                "the gateway has not yet loaded its policies",
            ));
        }
        let _slot = self.call_slots.try_acquire().map_err(|_| {
            Failure::new(
                FailureKind::Overloaded,
                format!("the gateway already has {MAX_CALLS} calls in flight"),
            )
        })?;
        let key = key_of(&call);
        let options = self.options(&call.headers)?;
        let journey = Failover::new(&self.router, call.request, key, options, deadline, &mut record.log);
        let Served { route, endpoint, attempt, allocation } = journey.follow(table).await?;
        if let Some(named) = call.attempt {
            self.granted.remember(named.id, endpoint, attempt);
        }
        self.metrics.first_choices.inc_by(record.log.got_first_choice().into());
        record.decision.cluster = Some(route.cluster.clone());
        headers.insert(CLUSTER, header_text(&route.cluster));
        if let Some(policy) = &route.policy {
            headers.insert(POLICY, header_text(policy));
        }
        Ok(allocation)
    }
}

#[async_trait]
impl Service for Gateway {
    async fn allocate(&self, call: Call) -> Reply {
        let (meter, mut headers) = (self.metrics.requests.start(), HeaderMap::new());
        let request_id = format!("{:016x}", self.router.random::<u64>());
        let mut id_header = header_text(&request_id);
        // Keeps it out of HTTP/2's header table, where a value that never repeats only displaces others.
        id_header.set_sensitive(true);
        headers.insert(REQUEST_ID, id_header);
        let table = self.table.current.load_full();
        let mut record = Record {
            decisions: &self.decisions,
            decision: begin(request_id, &call.request),
            key: call.idempotency_key.as_ref().map(|key| search_digest(key.as_bytes())),
            log: DecisionLog::default(),
            start: Instant::now(),
        };
        let outcome = self.serve(call, &table, &mut record, &mut headers).await;
        let decision = &mut record.decision;
        match &outcome {
            Ok(allocation) => {
                (decision.outcome, decision.server) = ("allocated".into(), Some(allocation.name.clone()))
            }
            Err(failure) => {
                (decision.outcome, decision.message) = (failure.kind.as_str().into(), failure.message.clone())
            }
        }
        meter.finish(&outcome);
        Reply { outcome, headers }
    }

    fn maps_header(&self, name: &HeaderName) -> bool {
        let Settings { require_headers, prefer_header, .. } = &self.table.settings;
        require_headers.iter().chain(prefer_header).any(|mapped| mapped.header == name)
    }

    fn count_invalid(&self) {
        self.metrics.requests.count_invalid();
    }

    fn count_overloaded(&self) {
        self.metrics.requests.count_overloaded();
    }
}

#[async_trait]
impl ReleaseService for Gateway {
    async fn release(&self, call: AttemptId) -> Release {
        self.granted.release(call).await
    }
}

/// Acts on what the endpoints' monitors hear.
async fn listen(table: Arc<ClusterManager>, releases: Releases, mut offers: mpsc::Receiver<Offer>) {
    loop {
        tokio::select! {
            biased;
            () = table.events.identified.notified() => table.refresh(),
            Some(offer) = offers.recv() => releases.adopt(offer),
        }
    }
}

/// An agent that relays a call names its own caller's issuer in the attempt.
fn key_of(call: &Call) -> Option<Keyed> {
    let keyed = call.keyed(Caller::identity_in(&call.extensions))?;
    let issuer = call.attempt.as_ref().and_then(|attempt| attempt.key?.issuer);
    Some(Keyed { issuer, ..keyed }.issued_by(Caller::issuer_in(&call.extensions)))
}

/// A decision in the making. It is recorded when dropped, so also when the caller hangs up.
struct Record<'a> {
    decisions: &'a Decisions,
    decision: Decision,
    key: Option<String>,
    log: DecisionLog<'a>,
    start: Instant,
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        let (clusters, omitted) = take(&mut self.log).tell();
        let decision =
            Decision { clusters, omitted, took_ms: millis(self.start.elapsed()), ..take(&mut self.decision) };
        self.decisions.record(decision, self.key.take());
    }
}

fn begin(request_id: String, request: &AllocationRequest) -> Decision {
    let namespace = request.namespace.chars().take(63).collect();
    Decision {
        request_id,
        at: Timestamp::now(),
        namespace,
        outcome: "cancelled".into(),
        ..Decision::default()
    }
}

/// A cluster's name is free text, and a header takes only printable ASCII.
fn header_text(text: &str) -> HeaderValue {
    let escaped: String = text.escape_default().take(253).collect();
    HeaderValue::try_from(escaped).expect("escaping leaves only printable ASCII")
}
