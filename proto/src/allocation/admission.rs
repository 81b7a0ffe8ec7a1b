//! The tower layer in front of every Allocate route. It refuses a call before its body is read.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use http::HeaderMap;
use muster_model::allocation::Failure;

use super::headers;
use super::port::Port;

/// Words a refusal in the protocol of the request whose headers it is given.
pub(super) type Refuse = fn(&HeaderMap, Failure) -> Response;

pub(super) fn layer(
    route: MethodRouter<Arc<Port>>,
    port: &Arc<Port>,
    refuse: Refuse,
) -> MethodRouter<Arc<Port>> {
    route.route_layer(from_fn_with_state((port.clone(), refuse), admit))
}

async fn admit(State((port, refuse)): State<(Arc<Port>, Refuse)>, request: Request, next: Next) -> Response {
    match port.service.admit(request.headers()) {
        Ok(_permit) => next.run(request).await,
        Err(failure) => {
            port.service.count_refusal(failure.kind);
            let mut reason = HeaderMap::new();
            headers::set_reason(&mut reason, failure.kind);
            (reason, refuse(request.headers(), failure)).into_response()
        }
    }
}
