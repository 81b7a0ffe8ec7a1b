//! Calls to a Muster gateway or agent, or to an Agones allocator.

use std::sync::LazyLock;
use std::time::Duration;

use http::{HeaderMap, Response, Uri};
use muster_model::allocation::{Allocation, FailureKind};
use muster_model::request::AllocationRequest;
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use super::{headers, outgoing, response};
use crate::protocol::Transport;
use crate::trace::{self, Outcome};
use crate::unary;

static ALLOCATE: LazyLock<Uri> = LazyLock::new(|| Uri::from_static("/allocation.AllocationService/Allocate"));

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
    headers::set_timeout(&mut headers, timeout);
    let sent = connection.call(unary::request(ALLOCATE.clone(), headers, &outgoing::request(request)));
    let reply = match sent.await {
        Ok(response) => unary::Reply::begin(mend_invalid_code(response)),
        Err(error) => Err(Status::from_error(error.into())),
    };
    let finished = match reply {
        Ok(mut reply) => reply.finish().await,
        Err(status) => Err(status),
    };
    match finished {
        Ok((message, mut headers)) => {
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
