//! What a call goes through, whichever protocol it came by.

use std::mem::take;
use std::sync::Arc;

use axum::response::Response;
use http::{Extensions, HeaderMap, StatusCode};
use muster_model::allocation::Failure;
use muster_model::request::AllocationRequest;
use tonic::{Code, Status};

use super::budget::{Budget, Share};
use super::service::{Call, Reply, Service};
use super::{header_names, headers};
use crate::protocol::{error_response, is_grpc};
use crate::trace::{self, Outcome};

/// What the calls of one port share.
pub(super) struct Port {
    pub(super) service: Arc<dyn Service>,
    pub(super) budget: Budget,
}

impl Port {
    pub(super) fn new(service: Arc<dyn Service>) -> Arc<Self> {
        Arc::new(Self { service, budget: Budget::default() })
    }
}

pub(super) fn no_route(headers: &HeaderMap) -> Response {
    if is_grpc(headers) {
        return Status::unimplemented("no such method").into_http();
    }
    let message = "no such path; allocate with POST /gameserverallocation";
    error_response(Code::NotFound, StatusCode::NOT_FOUND, message)
}

/// Asks the service, if the request is valid and there is room for it, and completes the reply's headers.
pub(super) async fn answer(
    service: &dyn Service,
    mut share: Share<'_>,
    request: Result<AllocationRequest, Failure>,
    mut warnings: Vec<String>,
    mut headers: HeaderMap,
    extensions: Extensions,
) -> Reply {
    let span = trace::incoming(&headers);
    let call = request.and_then(|request| {
        warnings.extend(header_names::check(&headers, |name| service.maps_header(name))?);
        share.hold(&request)?;
        Ok(Call {
            request,
            timeout: headers::timeout_in(&headers)?,
            idempotency_key: headers::take_idempotency_key(&mut headers)?,
            attempt: headers::take_attempt(&mut headers)?,
            headers,
            extensions,
        })
    });
    let mut reply = match call {
        Ok(call) => trace::within(&span, service.allocate(call)).await,
        Err(failure) => {
            service.count_refusal(failure.kind);
            Reply { outcome: Err(failure), headers: HeaderMap::new() }
        }
    };
    match &mut reply.outcome {
        Ok(allocation) => warnings.extend(take(&mut allocation.warnings)),
        Err(failure) => headers::set_reason(&mut reply.headers, failure.kind),
    }
    headers::add_warnings(&mut reply.headers, &warnings);
    let outcome = reply.outcome.as_ref().map_or_else(|it| Outcome::Refused(it.kind), |_| Outcome::Allocated);
    span.finish(outcome, &reply.headers);
    reply
}
