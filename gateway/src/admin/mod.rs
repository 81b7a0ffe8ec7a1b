//! The gateway's routes on the admin port. They only read.

pub(crate) mod page;
pub(crate) mod status;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use muster_proto::allocation::request_from_json;
use serde::{Deserialize, Serialize};

use crate::Gateway;

const USUAL_DECISIONS: usize = 20;
const MOST_DECISIONS: usize = 500;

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

impl Gateway {
    /// Serves the page at `/`, `/v1/status`, `/v1/decisions` and `/v1/explain`.
    pub fn admin_routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/", get(crate::admin::page::serve))
            .route("/v1/status", get(async |State(gateway): State<Arc<Self>>| json(&gateway.status())))
            .route("/v1/decisions", get(decisions))
            .route("/v1/explain", get(explain))
            .with_state(self.clone())
    }
}

async fn decisions(State(gateway): State<Arc<Gateway>>, Query(search): Query<Search>) -> Response {
    let limit = search.limit.unwrap_or(USUAL_DECISIONS).min(MOST_DECISIONS);
    json(&gateway.decisions(search.digest.as_deref(), limit))
}

async fn explain(
    State(gateway): State<Arc<Gateway>>,
    Query(query): Query<DryRun>,
    headers: HeaderMap,
) -> Response {
    match request_from_json(query.request.as_bytes())
        .and_then(|(request, _)| gateway.dry_run(request, &headers))
    {
        Ok(decision) => json(&decision),
        Err(fault) => (StatusCode::BAD_REQUEST, format!("{fault}\n")).into_response(),
    }
}

fn json(value: &impl Serialize) -> Response {
    ([(CONTENT_TYPE, "application/json")], serde_json::json!(value).to_string()).into_response()
}
