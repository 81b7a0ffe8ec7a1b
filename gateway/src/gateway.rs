//! The gateway's parts put together, and its side of the allocation API.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::BoxFuture;
use futures::{Stream, StreamExt};
use http::{HeaderMap, HeaderName};
use muster_model::admin_api::{Decision, search_digest};
use muster_model::allocation::{Failure, FailureKind, time_allowed};
use muster_model::attempt::{AttemptId, Keyed, Release};
use muster_model::demand::GatewayId;
use muster_model::flow::Flow;
use muster_net::Caller;
use muster_proto::agent::ReleaseService;
use muster_proto::allocation::{
    Access, Call, ConcurrencyLimit, Permit, Reply, RoutingOptions, Service, WaitTimes, has_idempotency_key,
    timeout_in, wait_in,
};
use prometheus::Registry;
use rand::RngExt;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::admin::Admin;
use crate::call::ActiveCall;
use crate::config::{Configuration, Update};
use crate::inspection;
use crate::metrics::Metrics;
use crate::regions;
use crate::routing::{Reach, Request, all_are_busy};
use crate::settings::Settings;
use crate::upstream::{Abandoned, Granted, Upstream};
use crate::waiting::{self, Waiting};

const MAX_CALLS: usize = 20_000;
const ALL_BUSY: &str = "every cluster that is up already has as many calls as it can serve in time";

pub struct Gateway {
    calls: ConcurrencyLimit,
    upstream: Arc<Upstream>,
    granted: Granted,
    admin: Arc<Admin>,
    metrics: Metrics,
    waiting: Arc<Waiting>,
    _scheduler: AbortOnDropHandle<()>,
}

impl Gateway {
    pub fn new(settings: Settings, registry: &Registry) -> prometheus::Result<Self> {
        let metrics = Metrics::register(registry)?;
        let upstream = Arc::new(Upstream::start(settings, &metrics));
        let id = GatewayId(upstream.rng.lock().random());
        let waiting = Arc::new(Waiting::new(upstream.clusters.clone(), registry)?);
        Ok(Self {
            calls: ConcurrencyLimit::new(MAX_CALLS, "are already in flight at the gateway"),
            admin: Arc::new(Admin::new(upstream.clone(), waiting.clone(), registry)?),
            _scheduler: AbortOnDropHandle::new(tokio::spawn(waiting::run(waiting.clone(), id))),
            waiting,
            upstream,
            granted: Granted::default(),
            metrics,
        })
    }

    /// The allocation API, `/regions`, `/servers`, `/probes`, and `Release` for callers that give back what they took.
    pub fn routes(self: &Arc<Self>, serving: watch::Receiver<bool>) -> axum::Router {
        muster_proto::allocation::router(self.clone(), serving)
            .merge(muster_proto::agent::release_router(self.clone()))
            .merge(inspection::routes(self.upstream.clusters.clone()))
            .merge(regions::routes(self.upstream.clusters.clone()))
    }

    /// The page at `/`, `/v1/status`, `/v1/decisions` and `/v1/explain`.
    pub fn admin_routes(&self) -> axum::Router {
        self.admin.routes()
    }

    /// Replaces the policies. Those that are broken are logged, counted and skipped.
    pub fn configure(&self, configuration: Configuration) {
        self.upstream.clusters.configure(configuration);
    }

    pub async fn follow(self: Arc<Self>, source: impl Stream<Item = Update>) {
        let mut source = std::pin::pin!(source);
        while let Some(update) = source.next().await {
            match update {
                // With thousands of policies, building the table takes long enough to hold up calls.
                Update::Configuration(configuration) => {
                    let gateway = self.clone();
                    tokio::task::spawn_blocking(move || gateway.configure(configuration)).await.ok();
                }
                Update::SourceHealth(health) => self.upstream.clusters.set_source_health(health),
            }
        }
    }

    /// Returns once it has its policies and has checked each cluster, so that it knows which are down and which
    /// keys they hold.
    pub async fn ready(&self) {
        self.upstream.clusters.ready().await;
    }

    /// The first step of a clean stop: calls that wait are told to call again.
    pub fn stop_waiting(&self) {
        self.waiting.stopping.cancel();
    }

    /// The last step of a clean stop: sends the releases that are still pending.
    pub async fn finish(&self) {
        self.upstream.releases.flush().await;
    }

    /// Newest first.
    pub fn decisions(&self, limit: usize) -> Vec<Decision> {
        self.admin.decisions.find(None, limit)
    }

    /// Goes by the headers alone, so it holds only when every cluster is busy, whichever the call may use.
    fn has_no_room_for(&self, headers: &HeaderMap, flow: Flow) -> bool {
        let clusters = self.upstream.clusters.current.load();
        let timing = &self.upstream.clusters.settings.timing;
        // A key's retry goes before new work, and only its body shows whether it is one.
        !has_idempotency_key(headers)
            && timeout_in(headers).is_ok_and(|timeout| {
                let view = self.upstream.dispatch(&clusters, flow);
                all_are_busy(clusters.endpoint_ids(), time_allowed(timeout), timing, &view)
            })
    }

    fn begin(&self, call: &Call, access: Access) -> ActiveCall<'_> {
        let is_restricted = matches!(access, Access::Listed(_) | Access::Unlisted);
        let request_id = format!("{:016x}", self.upstream.rng.lock().random::<u64>());
        let key = call.idempotency_key.as_ref().map(|key| search_digest(key.as_bytes()));
        ActiveCall {
            upstream: &self.upstream,
            waiting: &self.waiting,
            granted: &self.granted,
            metrics: &self.metrics,
            named: call.attempt.as_ref().map(|it| it.id),
            abandoned: Abandoned::default(),
            meter: self.metrics.requests.start(access),
            record: self.admin.decisions.begin(
                request_id,
                &call.request,
                Caller::identity_in(&call.extensions),
                key,
            ),
            caller: call.extensions.get().filter(|_| is_restricted).cloned().map(Box::new),
            permit: call.extensions.get().cloned(),
            headers: HeaderMap::new(),
        }
    }

    /// With how long it may wait for a server.
    fn read(&self, call: Call, flow: Flow) -> Result<(Request, Duration), Failure> {
        let settings = &self.upstream.clusters.settings;
        settings.callers.authorize(call.extensions.get(), &call.request.namespace)?;
        self.upstream.clusters.check_configured()?;
        let (options, key) = (RoutingOptions::read(&call.headers, &settings.headers)?, key_of(&call));
        let wait = wait_in(&call.headers)?.unwrap_or(settings.default_wait);
        Ok((Request { options, key, flow, body: call.request }, wait))
    }
}

impl Service for Gateway {
    fn admit(&self, headers: &HeaderMap, caller: Option<&Caller>) -> Result<Permit, Failure> {
        self.upstream.clusters.settings.callers.admit(caller, |flow| {
            let permit = match self.has_no_room_for(headers, flow) {
                true => Err(Failure::new(FailureKind::Overloaded, ALL_BUSY)),
                false => self.calls.try_acquire(flow),
            };
            permit.inspect_err(|_| self.metrics.shed_unread.inc())
        })
    }

    fn allocate(&self, call: Call) -> BoxFuture<'_, Reply> {
        let access = self.upstream.clusters.settings.callers.access(call.extensions.get());
        let (flow, timeout) = (access.flow(call.extensions.get()), call.timeout);
        let mut active = self.begin(&call, access);
        match self.read(call, flow) {
            Err(failure) => Box::pin(ready(active.finish(Err(failure)))),
            Ok((request, Duration::ZERO)) => Box::pin(async move {
                let outcome =
                    active.route(&request, Instant::now() + time_allowed(timeout), Reach::All).await;
                active.finish(outcome)
            }),
            Ok((mut request, wait)) => {
                request.body.selectors.shrink_to_fit();
                let mut request = Arc::new(request);
                let times = WaitTimes::new(wait, timeout)
                    .for_clusters(|| self.upstream.clusters.current.load().has_plain());
                Box::pin(async move {
                    let outcome = active.route_or_wait(&mut request, times).await;
                    active.finish(outcome)
                })
            }
        }
    }

    fn keeps_headers(&self) -> bool {
        false
    }

    fn maps_header(&self, name: &HeaderName) -> bool {
        self.upstream.clusters.settings.headers.contains(name)
    }

    fn count_refusal(&self, kind: FailureKind) {
        self.metrics.requests.count_refusal(kind);
    }
}

#[async_trait]
impl ReleaseService for Gateway {
    fn may_release(&self, extensions: &http::Extensions) -> bool {
        self.upstream.clusters.settings.callers.access(extensions.get()) != Access::Unlisted
    }

    async fn release(&self, call: AttemptId) -> Release {
        self.granted.release(call).await
    }
}

/// An agent that relays a call names its own caller's issuer in the attempt.
fn key_of(call: &Call) -> Option<Keyed> {
    let keyed = call.keyed(Caller::identity_in(&call.extensions))?;
    let issuer = call.attempt.as_ref().and_then(|attempt| attempt.key?.issuer);
    Some(Keyed { issuer, ..keyed }.issued_by(Caller::issuer_in(&call.extensions)))
}
