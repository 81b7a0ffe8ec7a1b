//! The routes of an allocation port.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn;
use axum::response::Response;
use http::StatusCode;
use tokio::sync::watch;
use tonic::Code;
use tonic_health::pb::health_server::HealthServer;

use super::grpc::Grpc;
use super::health::{Health, SERVICE_NAME};
use super::port::{Port, no_route};
use super::rest::Rest;
use super::service::Service;
use crate::generated::DESCRIPTORS;
use crate::limits::MAX_BRIEF_BYTES;
use crate::protocol::{error_response, promptly};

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
    let port = Port::new(service);
    Router::new()
        .route_service("/grpc.health.v1.Health/Check", health.clone())
        .route_service("/grpc.health.v1.Health/Watch", health)
        .route_layer(from_fn(promptly))
        .route("/allocation.AllocationService/Allocate", port.route::<Grpc>().fallback(wrong_method))
        .route("/gameserverallocation", port.route::<Rest>().fallback(wrong_method))
        .route_service(
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
            reflection().build_v1().expect(CHECKED).max_decoding_message_size(MAX_BRIEF_BYTES),
        )
        .route_service(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
            reflection().build_v1alpha().expect(CHECKED).max_decoding_message_size(MAX_BRIEF_BYTES),
        )
        .fallback(|request: Request| async move { no_route(request.headers()) })
}

async fn wrong_method() -> Response {
    error_response(Code::Unimplemented, StatusCode::NOT_IMPLEMENTED, "this path takes only POST")
}
