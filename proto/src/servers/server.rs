//! The agent's route.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::from_fn;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use http::Extensions;
use muster_model::allocation::Failure;
use muster_model::listing::{Page, PageRequest};
use tonic::Status;
use tonic::server::Grpc;
use tonic_prost::ProstCodec;
use tower::service_fn;

use super::convert;
use crate::allocation::code_of;
use crate::generated::agent as pb;
use crate::protocol::{grpc_message, promptly};

const MAX_REQUEST_BYTES: usize = 128 << 10;

#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// `extensions` are the request's.
    async fn list(&self, request: PageRequest, extensions: &Extensions) -> Result<Page, Failure>;
}

pub fn router(service: Arc<dyn Service>) -> Router {
    Router::new()
        .route("/muster.agent.v1.Servers/List", post(list))
        .route_layer(from_fn(promptly))
        .with_state(service)
}

async fn list(State(service): State<Arc<dyn Service>>, request: Request) -> Response {
    let method = service_fn(|request: tonic::Request<pb::ListServersRequest>| {
        let (service, (_, extensions, message)) = (service.clone(), request.into_parts());
        async move {
            let page = async { service.list(convert::request_from(message)?, &extensions).await }.await;
            let page = page.map_err(|it| Status::new(code_of(it.kind), grpc_message(it.message)))?;
            Ok(tonic::Response::new(convert::page_to(page)))
        }
    });
    let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(MAX_REQUEST_BYTES);
    grpc.unary(method, request).await.into_response()
}
