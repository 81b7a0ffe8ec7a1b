//! The demo's policies, which live in memory, and the routes through which commands change them.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::{Method, StatusCode};
use muster_gateway::Gateway;
use muster_model::admin_api::DRAIN_ANNOTATION;
use muster_model::split::SPLIT_ANNOTATION;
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
        let policies = self.clone();
        let list = move || {
            let items = policies.items.lock().unwrap_or_else(PoisonError::into_inner);
            std::future::ready(json!(*items).to_string())
        };
        let annotate = move |Query(query): Query<Value>| std::future::ready(self.annotate(&query));
        Router::new().route("/dev/policies", get(list).post(annotate))
    }

    fn annotate(&self, query: &Value) -> StatusCode {
        // Other annotations change what the gateway dials.
        let Some(key) = [DRAIN_ANNOTATION, SPLIT_ANNOTATION].into_iter().find(|key| query["key"] == *key)
        else {
            return StatusCode::BAD_REQUEST;
        };
        let mut status = StatusCode::NOT_FOUND;
        self.publish(|policy| {
            let metadata = &mut policy["metadata"];
            if ["namespace", "name"].iter().all(|field| metadata[field] == query[field]) {
                let annotations = &mut metadata["annotations"];
                match query.get("value") {
                    Some(value) => annotations[key] = value.clone(),
                    None => drop(annotations.as_object_mut().and_then(|all| all.remove(key))),
                }
                status = StatusCode::NO_CONTENT;
            }
        });
        status
    }
}

pub(crate) async fn list_policies(server: &ConnectionArgs) -> anyhow::Result<Vec<Value>> {
    let (_, body) = server.call(Method::GET, "/dev/policies").await?;
    serde_json::from_slice(&body).ok().context("this server is something else")
}

/// No `value` removes the annotation.
pub(crate) async fn annotate_policy(
    server: &ConnectionArgs,
    namespace: &str,
    name: &str,
    key: &str,
    value: Option<&str>,
) -> anyhow::Result<()> {
    let fields = [("namespace", namespace), ("name", name), ("key", key)].into_iter();
    let fields = fields.chain(value.map(|value| ("value", value)));
    let query =
        fields.map(|(field, text)| format!("{field}={}", utf8_percent_encode(text, NON_ALPHANUMERIC)));
    let status = server.post(&format!("/dev/policies?{}", Vec::from_iter(query).join("&"))).await?;
    ensure!(status.is_success(), "`muster dev` answered {status}");
    Ok(())
}
