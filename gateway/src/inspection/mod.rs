//! The routes of the allocation port that ask all of a namespace's clusters, and take no server.
//!
//! They bypass routing, so they make no decision, wait in no queue, and count in no metric of requests or attempts.

mod probes;
mod scope;
mod servers;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use crate::upstream::ClusterManager;

pub(crate) fn routes(clusters: Arc<ClusterManager>) -> Router {
    Router::new()
        .route("/servers", get(servers::answer))
        .route("/probes", get(probes::answer))
        .with_state(Arc::new(scope::Inspector::new(clusters)))
}
