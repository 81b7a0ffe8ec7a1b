//! Whether a call may ask a namespace's clusters, and which those are.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use http::{Extensions, StatusCode, Uri};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::validation::Invalid;
use muster_proto::allocation::{ConcurrencyLimit, Permit, failure_response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::routing::{CallError, Route};
use crate::upstream::{ClusterManager, Clusters};

/// For all the clusters of one call, which are asked at once.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CALLS: usize = 16;

pub(super) struct Inspector {
    manager: Arc<ClusterManager>,
    calls: ConcurrencyLimit,
}

pub(super) struct Scope {
    pub(super) namespace: String,
    pub(super) clusters: Arc<Clusters>,
    _permit: Permit,
}

impl Inspector {
    pub(super) fn new(manager: Arc<ClusterManager>) -> Self {
        let calls = ConcurrencyLimit::new(MAX_CALLS, "are already listing or probing at the gateway");
        Self { manager, calls }
    }

    /// An empty namespace is `default`.
    pub(super) fn admit(&self, namespace: &str, extensions: &Extensions) -> Result<Scope, Failure> {
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        let (callers, caller) = (&self.manager.settings.callers, extensions.get());
        callers.authorize(caller, namespace)?;
        self.manager.check_configured()?;
        let clusters = self.manager.current.load_full();
        let table = &clusters.planner.table;
        if table.local.is_none() && !table.namespaces.contains_key(namespace) {
            return Err(CallError::NoPolicyInNamespace(namespace.into()).into());
        }
        let _permit = self.calls.try_acquire(callers.access(caller).flow(caller))?;
        Ok(Scope { namespace: namespace.into(), clusters, _permit })
    }
}

impl Scope {
    /// Each with its namespace in that cluster. The local agent's comes last, unless a policy already leads there.
    pub(super) fn routes(&self) -> Vec<(&Route, &str)> {
        let table = &self.clusters.planner.table;
        let policies = table.namespaces.get(&self.namespace).map_or(&[][..], |it| &it.routes);
        let local = table.local.iter().filter(|_| {
            !policies.iter().any(|it| it.is_local && it.namespace.as_ref() == Some(&self.namespace))
        });
        let all = policies.iter().chain(local);
        all.map(|route| (route, route.namespace.as_deref().unwrap_or(&self.namespace))).collect()
    }
}

pub(super) fn read_query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Invalid> {
    let query = Query::try_from_uri(uri).map_err(|error| Invalid::new("query", error.body_text()))?;
    Ok(query.0)
}

pub(super) fn respond(outcome: Result<impl Serialize, Failure>) -> Response {
    match outcome {
        Ok(body) => Json(body).into_response(),
        // As `/regions` does.
        Err(failure) if failure.kind == FailureKind::NoPolicy => {
            (StatusCode::NOT_FOUND, failure_response(&failure)).into_response()
        }
        Err(failure) => failure_response(&failure),
    }
}
