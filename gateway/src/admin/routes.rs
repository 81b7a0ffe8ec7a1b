//! The admin API.

use std::sync::Arc;

use axum::extract::{Query, RawQuery, State};
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use http::{HeaderMap, StatusCode};
use jiff::Timestamp;
use muster_model::admin_api::{Decision, Status};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::validation::Invalid;
use muster_proto::allocation::{RoutingOptions, request_from_json, wait_in};
use prometheus::Registry;
use serde::Deserialize;
use tokio::time::Instant;

use super::decisions::{self, Decisions};
use super::{certificates, gauges, page, problems, status};
use crate::hints;
use crate::routing::{Failover, Reach, Reason, Request};
use crate::upstream::Upstream;
use crate::waiting::Waiting;

const USUAL_DECISIONS: usize = 20;
const MOST_DECISIONS: usize = 500;

pub(crate) struct Admin {
    upstream: Arc<Upstream>,
    waiting: Arc<Waiting>,
    pub(crate) decisions: Decisions,
}

#[derive(Deserialize)]
struct Search {
    digest: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct DryRun {
    /// As the body of a REST call.
    request: String,
}

impl Admin {
    pub(crate) fn new(
        upstream: Arc<Upstream>,
        waiting: Arc<Waiting>,
        registry: &Registry,
    ) -> prometheus::Result<Self> {
        gauges::register(upstream.clusters.clone(), registry)?;
        Ok(Self { upstream, waiting, decisions: Decisions::default() })
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/", get(status_page))
            .route("/v1/status", get(async |State(admin): State<Arc<Self>>| Json(admin.status())))
            .route("/v1/decisions", get(search))
            .route("/v1/explain", get(explain))
            .with_state(self.clone())
    }

    fn status(&self) -> Status {
        let clusters = self.upstream.clusters.current.load();
        let (waiting, waiters) = self.waiting.list();
        let tls = self.upstream.clusters.settings.tls.as_ref();
        // Whoever reads this is likely to look again after mending something.
        clusters.endpoint_ids().filter_map(|id| clusters[id].handshakes.as_ref()).for_each(|it| it.hasten());
        let status = Status {
            at: Timestamp::now(),
            clusters: status::clusters(&clusters),
            policies: status::policies(&clusters),
            source_problem: self.upstream.clusters.source_problem.lock().clone(),
            callers_problem: self.upstream.clusters.settings.callers.problem(),
            waiting,
            waiters,
            problems: Vec::new(),
            certificates: certificates::all(tls, &clusters),
            tls_problem: tls.and_then(|it| it.reload_error()).map(|it| it.to_string()),
            refused_clients: certificates::refused_clients(tls),
        };
        Status { problems: problems::find(&status), ..status }
    }

    /// Nothing is sent.
    fn dry_run(&self, body: &str, headers: &HeaderMap) -> Result<Decision, Invalid> {
        let manager = &self.upstream.clusters;
        let (body, _) = request_from_json(body.as_bytes())?;
        let options = RoutingOptions::read(headers, &manager.settings.headers)?;
        let wait = wait_in(headers)?.unwrap_or(manager.settings.default_wait);
        let request = Request::anonymous(body, options);
        let clusters = manager.current.load();
        let view = self.upstream.dispatch(&clusters, request.flow);
        let mut failover =
            Failover::new(&clusters.planner, &request, manager.settings.timing, Instant::now(), Reach::All);
        let mut decision = Decision { dry_run: true, ..decisions::blank(String::new(), &request.body) };
        let choice = failover.dry_run(Instant::now(), &view).map_err(Failure::from);
        let finds_none = match &choice {
            Ok((_, doubt)) => matches!(doubt, Some(Reason::NoCapacity { .. } | Reason::NothingToJoin(_))),
            Err(failure) => failure.kind == FailureKind::Full,
        };
        match choice {
            Ok((route, doubt)) => {
                decision.outcome = "would_try".into();
                decision.hint = hints::for_servers(&request, &clusters)
                    .or_else(|| hints::for_preference(&request, &clusters.planner.table));
                decision.cluster = Some(route.cluster.to_string());
                decision.message = doubt.map(|it| it.to_string()).unwrap_or_default();
            }
            Err(mut failure) => {
                hints::add_to(&mut failure, &request, &clusters, |_| true);
                decisions::set_failure(&mut decision, &failure);
            }
        }
        if finds_none && !wait.is_zero() {
            decision.message += &format!("; it would wait up to {wait:?} for a server");
            decision.message.extend(
                request.options.widens_at().map(|at| format!(", and its cap would widen after {at:?}")),
            );
        }
        let (entries, omitted) = failover.log.finish(Instant::now(), &view);
        Ok(Decision { omitted, ..decisions::worded(&decision, &entries) })
    }
}

async fn status_page(State(admin): State<Arc<Admin>>, RawQuery(query): RawQuery) -> Response {
    page::response(
        &admin.status(),
        &admin.decisions.find(None, USUAL_DECISIONS),
        query.as_deref() != Some("paused"),
    )
}

async fn search(State(admin): State<Arc<Admin>>, Query(search): Query<Search>) -> Json<Vec<Decision>> {
    let limit = search.limit.unwrap_or(USUAL_DECISIONS).min(MOST_DECISIONS);
    Json(admin.decisions.find(search.digest.as_deref(), limit))
}

async fn explain(
    State(admin): State<Arc<Admin>>,
    Query(query): Query<DryRun>,
    headers: HeaderMap,
) -> Result<Json<Decision>, (StatusCode, String)> {
    admin
        .dry_run(&query.request, &headers)
        .map(Json)
        .map_err(|fault| (StatusCode::BAD_REQUEST, format!("{fault}\n")))
}
