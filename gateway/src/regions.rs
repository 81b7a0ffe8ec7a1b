//! `GET /regions`: where a matchmaker's players measure their latency.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use http::StatusCode;
use muster_model::allocation::{Failure, FailureKind};
use muster_model::ping::{PingAddress, Region, RegionList};
use muster_net::Caller;
use muster_proto::allocation::failure_response;
use serde::Deserialize;

use crate::routing::CallError;
use crate::upstream::{ClusterManager, Clusters};

#[derive(Deserialize)]
struct Scope {
    namespace: Option<String>,
}

pub(crate) fn routes(clusters: Arc<ClusterManager>) -> Router {
    Router::new().route("/regions", get(answer)).with_state(clusters)
}

async fn answer(
    State(manager): State<Arc<ClusterManager>>,
    Extension(caller): Extension<Caller>,
    Query(scope): Query<Scope>,
) -> Response {
    let namespace = scope.namespace.as_deref().filter(|it| !it.is_empty()).unwrap_or("default");
    let allowed = manager.settings.callers.authorize(Some(&caller), namespace);
    match allowed
        .and_then(|()| manager.check_configured())
        .and_then(|()| list(&manager.current.load(), namespace))
    {
        Ok(regions) => Json(regions).into_response(),
        // Allocate calls it an internal error only because Agones does.
        Err(failure) if failure.kind == FailureKind::NoPolicy => {
            (StatusCode::NOT_FOUND, failure_response(&failure)).into_response()
        }
        Err(failure) => failure_response(&failure),
    }
}

fn list(clusters: &Clusters, namespace: &str) -> Result<RegionList, Failure> {
    let policies = clusters.planner.table.namespaces.get(namespace);
    let policies = policies.ok_or_else(|| CallError::NoPolicyInNamespace(namespace.into()))?;
    let mut regions = BTreeMap::new();
    for (name, route) in policies.routes.iter().filter_map(|route| Some((route.region()?, route))) {
        let region = regions.entry(name).or_insert_with(|| Region { name: name.into(), ..Region::default() });
        let is_up = clusters.endpoints_of(route).any(|it| it.state.snapshot().is_up());
        region.available |= is_up && route.weight > 0 && route.drain.is_none();
        for address in clusters.ping_addresses(route) {
            let (list, address) = match address {
                PingAddress::Udp(address) => (&mut region.udp, address),
                PingAddress::Http(url) => (&mut region.http, url),
            };
            if !list.contains(&address) {
                list.push(address);
            }
        }
    }
    Ok(RegionList { regions: regions.into_values().collect() })
}
