//! The first step of every Allocate route. It refuses a call before its body is read.

use std::time::Duration;

use axum::body::Body;
use http::HeaderMap;
use http::request::Parts;
use tokio::time::timeout;

use super::headers;
use super::service::{Reply, Service};
use crate::protocol::read_body;

/// How much of a refused call's body is taken off the connection, and how long it is waited for.
const DISCARD_BYTES: usize = 16 << 10;
const DISCARD_TIME: Duration = Duration::from_millis(50);

/// Gives the body back, or the refusal.
pub(super) async fn admit(service: &dyn Service, parts: &mut Parts, body: Body) -> Result<Body, Box<Reply>> {
    match service.admit(&parts.headers, parts.extensions.get()) {
        Ok(permit) => {
            parts.extensions.insert(permit);
            Ok(body)
        }
        Err(failure) => {
            service.count_refusal(failure.kind);
            let mut headers = HeaderMap::new();
            headers::set_reason(&mut headers, failure.kind);
            // With its request unfinished, an HTTP/1.1 connection would be closed, and the caller's next call would
            // cost a TLS handshake.
            timeout(DISCARD_TIME, read_body(body, DISCARD_BYTES)).await.ok();
            Err(Box::new(Reply { outcome: Err(failure), headers }))
        }
    }
}
