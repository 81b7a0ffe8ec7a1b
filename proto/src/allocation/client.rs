//! Calls to a Muster gateway or agent, or to an Agones allocator.

use std::time::Duration;

use futures::TryFutureExt;
use http::{Extensions, HeaderMap, Response};
use muster_model::allocation::{Allocation, FailureKind};
use muster_model::request::AllocationRequest;
use tonic::metadata::MetadataMap;
use tonic::{Code, Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::{headers, outgoing, response};
use crate::generated::allocation::allocation_service_client::AllocationServiceClient;
use crate::protocol::Transport;
use crate::trace::{self, Outcome};

/// tonic panics on a timeout that `grpc-timeout` cannot hold.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(99_999_999);

#[derive(Debug)]
pub struct Answer {
    pub allocation: Allocation,
    /// Without `muster-warning`, which is in the allocation's `warnings`.
    pub headers: HeaderMap,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", status.message())]
pub struct CallError {
    /// Has a source when the connection failed, and the reply's headers when there was a reply.
    #[source]
    pub status: Status,
    /// From `muster-reason`, which only Muster sends.
    pub reason: Option<FailureKind>,
}

/// Makes one call. `timeout` is sent to the server, and is the caller's to enforce here.
pub async fn allocate(
    connection: impl Transport,
    request: &AllocationRequest,
    timeout: Duration,
    headers: HeaderMap,
) -> Result<Answer, CallError> {
    allocate_at(None, connection, request, timeout, headers).await
}

/// The same, with the `endpoint` that the call's span names.
pub async fn allocate_at(
    endpoint: Option<&str>,
    mut connection: impl Transport,
    request: &AllocationRequest,
    timeout: Duration,
    mut headers: HeaderMap,
) -> Result<Answer, CallError> {
    let mut span = trace::outgoing(&mut headers);
    span.set_endpoint(endpoint);
    let message = outgoing::request(request);
    let mut request = Request::from_parts(MetadataMap::from_headers(headers), Extensions::new(), message);
    // In whole milliseconds it repeats from call to call, and so costs HTTP/2 one byte. Rounded down, it would
    // end while the caller still had time for a useless retry.
    let millis = timeout.min(LONGEST_TIMEOUT).as_nanos().div_ceil(1_000_000);
    request.set_timeout(Duration::from_millis(millis as u64));
    let connection = tower::service_fn(move |request| connection.call(request).map_ok(mend_invalid_code));
    match AllocationServiceClient::new(connection).allocate(request).await {
        Ok(reply) => {
            let (metadata, message, _) = reply.into_parts();
            let mut headers = metadata.into_headers();
            let allocation = response::from_message(message, headers::take_warnings(&mut headers));
            span.finish(Outcome::Allocated, &headers);
            Ok(Answer { allocation, headers })
        }
        Err(status) => {
            let headers = status.metadata().as_ref();
            let reason = headers::reason(headers);
            span.finish(reason.map_or(Outcome::Failed(status.code()), Outcome::Refused), headers);
            Err(CallError { reason, status })
        }
    }
}

/// Agones gives a request that fails its validation the HTTP status 422 as a gRPC code, which tonic reads as UNKNOWN.
fn mend_invalid_code<B>(mut response: Response<B>) -> Response<B> {
    if let Some(code) = response.headers_mut().get_mut(Status::GRPC_STATUS).filter(|it| **it == "422") {
        *code = i32::from(Code::InvalidArgument).into();
    }
    response
}

/// Whether the server as a whole reports SERVING.
pub async fn check_health(connection: impl Transport) -> Result<bool, Status> {
    let reply = HealthClient::new(connection).check(HealthCheckRequest::default()).await?;
    Ok(reply.get_ref().status() == ServingStatus::Serving)
}
