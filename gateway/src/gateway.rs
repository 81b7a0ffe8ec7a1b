//! The gateway's state, and its side of the allocation API.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use muster_model::allocation::{Allocation, Failure, FailureKind, time_allowed};
use muster_transport::{Address, ClientSecurity};
use muster_wire::allocation::{Call, Reply, Service};
use parking_lot::Mutex;
use prometheus::Registry;
use rand::RngExt;
use rand::rngs::StdRng;
use tokio::sync::{Semaphore, watch};
use tokio::time::Instant;

use crate::config::Configuration;
use crate::metrics::Metrics;
use crate::route::{self, Journey};
use crate::table::{Builder, Table};

const MAX_CALLS: usize = 20_000;

#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    pub local_agent: Option<LocalAgent>,
    /// The longest wait for one cluster while others remain to be tried.
    pub attempt_timeout: Duration,
}

/// Serves requests without `multiClusterSetting`, and policies without endpoints.
#[derive(Clone)]
pub struct LocalAgent {
    pub address: Address,
    pub security: ClientSecurity,
}

impl Default for Settings {
    fn default() -> Self {
        Self { local_agent: None, attempt_timeout: Duration::from_secs(5) }
    }
}

pub struct Gateway {
    settings: Settings,
    table: ArcSwap<Table>,
    configured: watch::Sender<bool>,
    call_slots: Semaphore,
    metrics: Metrics,
    rng: Mutex<StdRng>,
}

impl Gateway {
    pub fn new(settings: Settings, registry: &Registry) -> prometheus::Result<Self> {
        let metrics = Metrics::register(registry)?;
        metrics.policy_source_ok.set(1);
        Ok(Self {
            settings,
            table: ArcSwap::default(),
            configured: watch::Sender::new(false),
            call_slots: Semaphore::new(MAX_CALLS),
            metrics,
            rng: Mutex::new(rand::make_rng()),
        })
    }

    /// Replaces the policies. Those that are broken are logged, counted and skipped.
    pub fn configure(&self, configuration: &Configuration) {
        let previous = self.table.load_full();
        let local_agent = self.settings.local_agent.as_ref();
        let builder =
            Builder { previous: &previous, local_agent, metrics: &self.metrics, table: Table::default() };
        let table = builder.build(configuration);

        let problems: Vec<_> = table.problems().cloned().collect();
        let known: HashSet<_> = previous.problems().collect();
        for problem in problems.iter().filter(|problem| !known.contains(problem)) {
            tracing::warn!(problem, "skipping a broken policy");
        }
        let usable = configuration.policies.len() - problems.len();
        self.table.store(Arc::new(table));
        self.metrics.policies.set(usable as i64);
        self.metrics.policy_errors.set(problems.len() as i64);
        self.configured.send_replace(true);
        tracing::info!(usable, broken = problems.len(), "loaded policies");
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

    /// Returns once it has its policies.
    pub async fn ready(&self) {
        self.configured.subscribe().wait_for(|configured| *configured).await.ok();
    }

    async fn serve(
        &self,
        call: Call,
        deadline: Instant,
        headers: &mut HeaderMap,
    ) -> Result<Allocation, Failure> {
        if !*self.configured.borrow() {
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
        let table = self.table.load_full();
        let plan = route::plan(&table, &call.request, |_| self.rng.lock().random())?;
        let journey =
            Journey { request: call.request, deadline, attempt_timeout: self.settings.attempt_timeout };
        let (route, allocation) = journey.follow(&plan).await?;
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
        let (start, mut headers) = (Instant::now(), HeaderMap::new());
        let request_id = format!("{:016x}", self.rng.lock().random::<u64>());
        headers.insert("muster-request-id", header_text(&request_id));
        let deadline = start + time_allowed(call.timeout);
        let outcome = self.serve(call, deadline, &mut headers).await;
        if let Err(failure) = &outcome {
            tracing::debug!(request_id, outcome = failure.kind.as_str(), %failure, "allocated nothing");
        }
        self.metrics.count_request(outcome.as_ref().err().map(|failure| failure.kind), start.elapsed());
        Reply { outcome, headers }
    }

    fn count_invalid(&self) {
        self.metrics.count_request(Some(FailureKind::Invalid), Duration::ZERO);
    }
}

/// A cluster's name is free text, and a header takes only printable ASCII.
fn header_text(text: &str) -> HeaderValue {
    let escaped: String = text.escape_default().take(253).collect();
    HeaderValue::try_from(escaped).expect("escaping leaves only printable ASCII")
}
