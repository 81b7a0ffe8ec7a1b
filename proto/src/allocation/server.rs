//! The routes, and what gRPC and REST calls have in common.

use std::mem::take;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn;
use axum::response::Response;
use axum::routing::post;
use http::{Extensions, HeaderMap, StatusCode};
use muster_model::allocation::{Failure, FailureKind};
use muster_model::request::AllocationRequest;
use tokio::sync::watch;
use tonic::{Code, Status};
use tonic_health::pb::health_server::HealthServer;

use super::budget::{Budget, Share};
use super::health::Health;
use super::{Call, Reply, SERVICE_NAME, Service, grpc, header_names, headers, rest};
use crate::generated::DESCRIPTORS;
use crate::limits::MAX_BRIEF_BYTES;
use crate::protocol::{error_response, is_grpc, promptly};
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

/// Serves allocation over gRPC and REST, gRPC health (following `serving`) and reflection.
///
/// It has a fallback, so routers merged with it must have none.
pub fn router(service: Arc<dyn Service>, serving: watch::Receiver<bool>) -> Router {
    const CHECKED: &str = "the descriptors are generated";
    let health = HealthServer::new(Health { serving }).max_decoding_message_size(MAX_BRIEF_BYTES);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .with_service_name(SERVICE_NAME)
            .with_service_name("grpc.health.v1.Health")
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Router::new()
        .route_service("/grpc.health.v1.Health/Check", health.clone())
        .route_service("/grpc.health.v1.Health/Watch", health)
        .route_layer(from_fn(promptly))
        .route("/allocation.AllocationService/Allocate", post(grpc::handle).fallback(wrong_method))
        .route("/gameserverallocation", post(rest::handle).fallback(wrong_method))
        .route_service(
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
            reflection().build_v1().expect(CHECKED).max_decoding_message_size(MAX_BRIEF_BYTES),
        )
        .route_service(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
            reflection().build_v1alpha().expect(CHECKED).max_decoding_message_size(MAX_BRIEF_BYTES),
        )
        .fallback(|request: Request| async move { no_route(request.headers()) })
        .with_state(Port::new(service))
}

pub(super) fn no_route(headers: &HeaderMap) -> Response {
    if is_grpc(headers) {
        return Status::unimplemented("no such method").into_http();
    }
    let message = "no such path; allocate with POST /gameserverallocation";
    error_response(Code::NotFound, StatusCode::NOT_FOUND, message)
}

async fn wrong_method() -> Response {
    error_response(Code::Unimplemented, StatusCode::NOT_IMPLEMENTED, "this path takes only POST")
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
            timeout: headers::timeout(&headers)?,
            idempotency_key: headers::take_idempotency_key(&mut headers)?,
            attempt: headers::take_attempt(&mut headers)?,
            headers,
            extensions,
        })
    });
    let mut reply = match call {
        Ok(call) => trace::within(&span, service.allocate(call)).await,
        Err(failure) => {
            match failure.kind {
                FailureKind::Overloaded => service.count_overloaded(),
                _ => service.count_invalid(),
            }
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
