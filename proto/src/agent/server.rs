//! The protocol's routes.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::from_fn;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use futures::StreamExt;
use muster_model::attempt::AttemptId;
use tokio::time::Instant;
use tonic::Status;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::reports::{Encoder, Form};
use super::service::{Interest, ReleaseService, Service};
use super::{attempts, demand};
use crate::generated::agent as pb;
use crate::limits::MAX_BRIEF_BYTES;
use crate::protocol::promptly;

pub fn router(service: Arc<dyn Service>) -> Router {
    Router::new()
        .route("/muster.agent.v1.Agent/Watch", post(watch))
        .route("/muster.agent.v1.Agent/Backup", post(backup))
        .route("/muster.agent.v1.Agent/Demand", post(take_demand))
        .route_layer(from_fn(promptly))
        .with_state(service.clone())
        .merge(release_router(service))
}

/// The one method that a gateway serves too.
pub fn release_router(service: Arc<dyn ReleaseService>) -> Router {
    Router::new()
        .route("/muster.agent.v1.Agent/Release", post(release))
        .route_layer(from_fn(promptly))
        .with_state(service)
}

async fn watch(State(service): State<Arc<dyn Service>>, request: Request) -> Response {
    let method = service_fn(|request: tonic::Request<pb::WatchRequest>| {
        let interest =
            if request.get_ref().health_only { Interest::HealthOnly } else { Interest::Everything };
        let mut encoder =
            Encoder::new(if request.get_ref().takes_changes { Form::Changes } else { Form::Whole });
        let reports = service.watch(interest, request.extensions());
        let reports = reports.map(move |report| Ok(encoder.encode(report, Instant::now())));
        std::future::ready(Ok(tonic::Response::new(reports)))
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_BRIEF_BYTES);
    grpc.server_streaming(method, request).await.into_response()
}

async fn release(State(service): State<Arc<dyn ReleaseService>>, request: Request) -> Response {
    if !service.may_release(request.extensions()) {
        return Status::permission_denied("the callers file does not list this caller").into_http();
    }
    let method = service_fn(|request: tonic::Request<pb::ReleaseRequest>| {
        let (service, id) = (service.clone(), request.into_inner().attempt_id.try_into());
        async move {
            let id = id.map_err(|_| Status::invalid_argument("attempt_id: must be 16 bytes"))?;
            Ok(tonic::Response::new(attempts::release_to(service.release(AttemptId(id)).await)))
        }
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_BRIEF_BYTES);
    grpc.unary(method, request).await.into_response()
}

async fn backup(State(service): State<Arc<dyn Service>>, request: Request) -> Response {
    let method = service_fn(|request: tonic::Request<pb::BackupRequest>| {
        let (_, extensions, message) = request.into_parts();
        let stored = attempts::backup_from(message).map(|backup| service.backup(backup, &extensions));
        let reply = stored.map(|()| tonic::Response::new(pb::BackupResponse {}));
        std::future::ready(reply.ok_or_else(|| Status::invalid_argument("change: is missing or malformed")))
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_BRIEF_BYTES);
    grpc.unary(method, request).await.into_response()
}

async fn take_demand(State(service): State<Arc<dyn Service>>, request: Request) -> Response {
    let method = service_fn(|request: tonic::Request<pb::DemandRequest>| {
        let (_, extensions, message) = request.into_parts();
        let taken = demand::from_wire(message).map(|demand| service.demand(demand, &extensions));
        let reply = taken.map(|()| tonic::Response::new(pb::DemandResponse {}));
        std::future::ready(reply.map_err(|invalid| Status::invalid_argument(invalid.to_string())))
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(demand::MAX_BYTES);
    grpc.unary(method, request).await.into_response()
}
