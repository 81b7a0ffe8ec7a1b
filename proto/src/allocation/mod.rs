//! The allocation API: a server for gRPC and REST, a gRPC client, and the JSON forms.

mod budget;
mod client;
mod grpc;
mod header_names;
mod headers;
mod health;
mod incoming;
mod legacy;
mod metrics;
mod misplaced;
mod outgoing;
mod policies;
mod resource;
mod response;
mod rest;
mod server;
mod status;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
pub use client::{Answer, CallError, allocate, allocate_at, check_health};
pub use headers::{attempt_header, key_header};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue};
pub use metrics::{Meter, RequestMetrics};
use muster_model::allocation::{Allocation, Failure};
use muster_model::attempt::{Attempt, Keyed};
use muster_model::request::AllocationRequest;
pub use resource::{request_from_resource, resource_router};
pub use rest::{allocation_to_json, request_from_json};
pub use server::router;

const SERVICE_NAME: &str = "allocation.AllocationService";
const REQUEST_NAME: &str = "allocation.AllocationRequest";
const RESPONSE_NAME: &str = "allocation.AllocationResponse";

/// A valid request, whichever protocol it came by.
#[derive(Debug)]
pub struct Call {
    pub request: AllocationRequest,
    /// From `grpc-timeout`, on REST too. The service enforces it.
    pub timeout: Option<Duration>,
    /// The `idempotency-key` header, which must never be logged.
    pub idempotency_key: Option<HeaderValue>,
    /// What a gateway or a replica sent along.
    pub attempt: Option<Attempt>,
    pub headers: HeaderMap,
    pub extensions: Extensions,
}

impl Call {
    /// The idempotency key as it travels on, given who `caller` is.
    pub fn keyed(&self, caller: &str) -> Option<Keyed> {
        let key = self.idempotency_key.as_ref()?.as_bytes();
        Some(Keyed::new(caller, &self.request.namespace, key, outgoing::digest(&self.request)))
    }
}

#[derive(Debug)]
pub struct Reply {
    pub outcome: Result<Allocation, Failure>,
    /// Sent on success and on failure.
    pub headers: HeaderMap,
}

/// What stands behind [`router`].
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// The future is dropped if the caller hangs up.
    async fn allocate(&self, call: Call) -> Reply;

    /// Whether its operator has given this header a meaning. Any other unknown `muster-*` header is refused.
    fn maps_header(&self, _name: &HeaderName) -> bool {
        false
    }

    /// Told of each request that is refused as invalid before [`Service::allocate`].
    fn count_invalid(&self);

    /// Told of each large request that there is no room for.
    fn count_overloaded(&self) {}
}
