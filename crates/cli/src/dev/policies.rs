//! The demo's policies, which live in memory, and the route through which `muster drain` changes them.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::ensure;
use axum::Router;
use axum::extract::Query;
use axum::routing::post;
use http::StatusCode;
use muster_gateway::Gateway;
use muster_model::admin_api::DRAIN_ANNOTATION;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::client::ConnectionArgs;

pub(super) struct Policies {
    gateway: Arc<Gateway>,
    items: Mutex<Vec<Value>>,
}

impl Policies {
    pub(super) fn new(gateway: Arc<Gateway>, items: Vec<Value>) -> Arc<Self> {
        Arc::new(Self { gateway, items: Mutex::new(items) })
    }

    /// Changes each policy, and gives them all to the gateway.
    pub(super) fn publish(&self, change: impl FnMut(&mut Value)) {
        let mut items = self.items.lock().unwrap_or_else(PoisonError::into_inner);
        items.iter_mut().for_each(change);
        match json!({ "kind": "List", "items": *items }).to_string().parse() {
            Ok(configuration) => self.gateway.configure(configuration),
            Err(error) => tracing::warn!(%error, "cannot read the demo's policies"),
        }
    }

    pub(super) fn router(self: Arc<Self>) -> Router {
        let mark = move |Query(query): Query<Value>| {
            let mut status = StatusCode::NOT_FOUND;
            self.publish(|policy| {
                if policy["metadata"]["name"] == query["cluster"] {
                    policy["metadata"]["annotations"][DRAIN_ANNOTATION] = query["reason"].clone();
                    status = StatusCode::NO_CONTENT;
                }
            });
            std::future::ready(status)
        };
        Router::new().route("/dev/drain", post(mark))
    }
}

/// No `reason` undrains.
pub(crate) async fn drain(
    server: &ConnectionArgs,
    cluster: &str,
    reason: Option<&str>,
) -> anyhow::Result<()> {
    let escaped = |text| utf8_percent_encode(text, NON_ALPHANUMERIC);
    let reason = reason.map(|reason| format!("&reason={}", escaped(reason))).unwrap_or_default();
    let status = server.post(&format!("/dev/drain?cluster={}{reason}", escaped(cluster))).await?;
    ensure!(
        status.is_success(),
        "either this server is something else, or the cluster is none of eu-west, us-east and ap-south"
    );
    Ok(())
}
