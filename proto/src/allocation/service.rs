//! What stands behind the allocation API.

use std::time::Duration;

use futures::future::BoxFuture;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue};
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::{Attempt, Keyed};
use muster_model::request::AllocationRequest;
use muster_net::Caller;

use super::limit::Permit;
use super::outgoing;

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

pub trait Service: Send + Sync + 'static {
    /// Decides whether to take a call on, before its body is read. The permit lasts as long as the call's extensions.
    fn admit(&self, _headers: &HeaderMap, _caller: Option<&Caller>) -> Result<Permit, Failure> {
        Ok(Permit::default())
    }

    /// The future is dropped if the caller hangs up. It need not keep the call, as an `async fn` would.
    fn allocate(&self, call: Call) -> BoxFuture<'_, Reply>;

    /// False if [`Service::allocate`] has dropped them when it returns, so that they no longer count as memory in use.
    fn keeps_headers(&self) -> bool {
        true
    }

    /// Whether its operator has given this header a meaning. Any other unknown `muster-*` header is refused.
    fn maps_header(&self, _name: &HeaderName) -> bool {
        false
    }

    /// Told of each request that is refused before [`Service::allocate`].
    fn count_refusal(&self, kind: FailureKind);
}
