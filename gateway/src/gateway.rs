//! The gateway's state, and its side of the allocation API.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use muster_model::allocation::{Allocation, Failure, FailureKind, time_allowed};
use muster_transport::Caller;
use muster_wire::allocation::{Call, Reply, Service};
use prometheus::Registry;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::{Instant, timeout};

use crate::Settings;
use crate::config::Configuration;
use crate::metrics::Metrics;
use crate::releases::Releases;
use crate::route::{Journey, Router};
use crate::table::{Builder, Table};

const MAX_CALLS: usize = 20_000;

pub struct Gateway {
    settings: Settings,
    table: Arc<ArcSwap<Table>>,
    configured: SetOnce<()>,
    call_slots: Semaphore,
    router: Router,
    metrics: Metrics,
}

impl Gateway {
    pub fn new(settings: Settings, registry: &Registry) -> prometheus::Result<Self> {
        let table = Arc::<ArcSwap<Table>>::default();
        let metrics = Metrics::register(registry, table.clone())?;
        metrics.policy_source_ok.set(1);
        let router =
            Router::new(&settings, Releases::new(metrics.releases_pending.clone(), metrics.releases.clone()));
        Ok(Self {
            settings,
            table,
            configured: SetOnce::new(),
            call_slots: Semaphore::new(MAX_CALLS),
            router,
            metrics,
        })
    }

    /// Replaces the policies. Those that are broken are logged, counted and skipped.
    pub fn configure(&self, configuration: &Configuration) {
        let previous = self.table.load_full();
        let builder = Builder {
            previous: &previous,
            settings: &self.settings,
            metrics: &self.metrics,
            table: Table::default(),
        };
        let table = builder.build(configuration);

        let known: HashSet<_> = previous.problems().collect();
        for problem in table.problems().filter(|problem| !known.contains(problem)) {
            tracing::warn!(problem, "skipping a broken policy");
        }
        let broken = table.problems().count();
        let usable = configuration.policies.len() - broken;
        self.table.store(Arc::new(table));
        self.metrics.policies.set(usable as i64);
        self.metrics.policy_errors.set(broken as i64);
        self.configured.set(()).ok();
        tracing::info!(usable, broken, "loaded policies");
    }

    pub(crate) fn report_source(&self, state: Result<(), impl Display>) {
        self.metrics.policy_source_ok.set(state.is_ok().into());
        if let Err(error) = state {
            tracing::warn!(%error, "cannot load policies; keeping the last good ones");
        }
    }

    pub(crate) fn has_local_agent(&self) -> bool {
        self.settings.local_agent.is_some()
    }

    /// Returns once it has its policies and has had a first look at each cluster, so that it knows
    /// which are down and which keys they hold.
    pub async fn ready(&self) {
        self.configured.wait().await;
        let table = self.table.load_full();
        let first_looks = async {
            for endpoint in table.routes().flat_map(|route| &route.endpoints) {
                endpoint.knowledge.first_look.wait().await;
            }
        };
        timeout(3 * self.settings.timing.silence, first_looks).await.ok();
    }

    /// The last step of a clean stop: sends the releases that are still pending.
    pub async fn finish(&self) {
        self.router.releases.flush().await;
    }

    async fn serve(&self, call: Call, headers: &mut HeaderMap) -> Result<Allocation, Failure> {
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
        let (table, key) = (self.table.load_full(), call.keyed(Caller::identity_in(&call.extensions)));
        let (route, allocation) =
            Journey::new(&self.router, call.request, key, deadline).follow(&table).await?;
        headers.insert("muster-cluster", header_text(&route.cluster));
        if let Some(policy) = &route.policy {
            headers.insert("muster-policy", header_text(policy));
        }
        Ok(allocation)
    }
}

#[async_trait]
impl Service for Gateway {
    async fn allocate(&self, call: Call) -> Reply {
        let (meter, mut headers) = (self.metrics.requests.start(), HeaderMap::new());
        let request_id = format!("{:016x}", self.router.random::<u64>());
        headers.insert("muster-request-id", header_text(&request_id));
        let outcome = self.serve(call, &mut headers).await;
        if let Err(failure) = &outcome {
            tracing::debug!(request_id, outcome = failure.kind.as_str(), %failure, "allocated nothing");
        }
        meter.finish(&outcome);
        Reply { outcome, headers }
    }

    fn count_invalid(&self) {
        self.metrics.requests.count_invalid();
    }
}

/// A cluster's name is free text, and a header takes only printable ASCII.
fn header_text(text: &str) -> HeaderValue {
    let escaped: String = text.escape_default().take(253).collect();
    HeaderValue::try_from(escaped).expect("escaping leaves only printable ASCII")
}
