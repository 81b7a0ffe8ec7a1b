//! The admin port: probes and metrics.

use std::collections::btree_map::{BTreeMap, Entry};

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus::proto::MetricFamily;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

/// Serves `/live`, `/ready` and `/metrics`.
///
/// Registries may share a metric's name if they agree on its type and their labels tell its series apart.
pub fn admin_router(ready: watch::Receiver<bool>, registries: Vec<Registry>) -> Router {
    Router::new()
        .route("/live", get(async || "live\n"))
        .route("/ready", get(move || std::future::ready(readiness(*ready.borrow()))))
        .route("/metrics", get(move || scrape(registries.clone())))
}

fn readiness(is_ready: bool) -> Result<&'static str, (StatusCode, &'static str)> {
    is_ready.then_some("ready\n").ok_or((StatusCode::SERVICE_UNAVAILABLE, "not ready\n"))
}

/// A controller's gauges count all of its servers, and calls must not wait for a thread meanwhile.
async fn scrape(registries: Vec<Registry>) -> Result<Response, StatusCode> {
    spawn_blocking(move || metrics(&registries)).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

fn metrics(registries: &[Registry]) -> Response {
    match TextEncoder::new().encode_to_string(&gather(registries)) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")).into_response(),
    }
}

/// The text format allows each family only once.
fn gather(registries: &[Registry]) -> Vec<MetricFamily> {
    let mut families = BTreeMap::new();
    for mut family in registries.iter().flat_map(Registry::gather) {
        match families.entry(family.name().to_owned()) {
            Entry::Vacant(entry) => drop(entry.insert(family)),
            Entry::Occupied(entry) => entry.into_mut().mut_metric().append(family.mut_metric()),
        }
    }
    families.into_values().collect()
}
