//! What a Kubernetes API server calls: the admission webhooks, and the aggregated allocation API.
//!
//! Anyone may call the webhooks, which read and change nothing. The rest is for the `front_proxy` alone.

mod annotations;
mod body;
mod discovery;
mod front_proxy;
mod mutate;
mod object;
mod pod_fields;
mod response;
mod review;
#[cfg(test)]
mod tests;
mod validate;

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use front_proxy::FrontProxy;
use http::StatusCode;
use muster_proto::allocation::{Service, resource_router};
use response::refuse;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
pub use validate::Rules;

/// Dropping it ends its watch of the front proxy's identity.
pub struct KubernetesApi {
    proxy: watch::Receiver<FrontProxy>,
    _following: AbortOnDropHandle<()>,
}

impl KubernetesApi {
    pub fn start(client: kube::Client) -> Self {
        let (sender, proxy) = watch::channel(FrontProxy::Unread);
        Self { proxy, _following: AbortOnDropHandle::new(tokio::spawn(front_proxy::follow(client, sender))) }
    }

    /// Returns after the first try to read the front proxy's identity: the webhooks work even if that fails.
    pub async fn ready(&self) {
        self.proxy.clone().wait_for(|proxy| !matches!(proxy, FrontProxy::Unread)).await.ok();
    }

    pub fn router(&self, allocator: Arc<dyn Service>, rules: Rules) -> Router {
        discovery::router()
            .merge(resource_router(allocator))
            .fallback(async || refuse(StatusCode::NOT_FOUND, "NotFound", "there is no such resource"))
            .layer(from_fn_with_state(self.proxy.clone(), front_proxy::guard))
            .merge(review::router(rules))
    }
}
