//! The tower layer in front of every Allocate route. It refuses a call before its body is read.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodRouter;
use http::HeaderMap;
use muster_model::allocation::Failure;
use tokio::time::timeout;

use super::headers;
use super::port::Port;
use crate::protocol::read_body;

/// How much of a refused call's body is taken off the connection, and how long it is waited for.
const DISCARD_BYTES: usize = 16 << 10;
const DISCARD_TIME: Duration = Duration::from_millis(50);

/// Words a refusal in the protocol of the request whose headers it is given.
pub(super) type Refuse = fn(&HeaderMap, Failure) -> Response;

pub(super) fn layer(
    route: MethodRouter<Arc<Port>>,
    port: &Arc<Port>,
    refuse: Refuse,
) -> MethodRouter<Arc<Port>> {
    route.route_layer(from_fn_with_state((port.clone(), refuse), admit))
}

async fn admit(
    State((port, refuse)): State<(Arc<Port>, Refuse)>,
    mut request: Request,
    next: Next,
) -> Response {
    match port.service.admit(request.headers()) {
        Ok(permit) => {
            request.extensions_mut().insert(permit);
            next.run(request).await
        }
        Err(failure) => {
            port.service.count_refusal(failure.kind);
            let mut reason = HeaderMap::new();
            headers::set_reason(&mut reason, failure.kind);
            let (parts, body) = request.into_parts();
            // With its request unfinished, an HTTP/1.1 connection would be closed, and the caller's next call would
            // cost a TLS handshake.
            timeout(DISCARD_TIME, read_body(body, DISCARD_BYTES)).await.ok();
            (reason, refuse(&parts.headers, failure)).into_response()
        }
    }
}
