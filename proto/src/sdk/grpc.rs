//! The three gRPC services.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::{BufMut, Bytes};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use prost::Message;
use tonic::codec::{BufferSettings, Codec, EncodeBuf, Encoder};
use tonic::server::Grpc;
use tonic::{Code, Status, Streaming};

use super::calls::{self, Result};
use super::{Backend, Refusal, convert};
use crate::limits::{in_time, invalid_body};
use crate::protocol::{Undecoded, buffers, error_response, grpc_message, is_grpc, only_message};

/// Room for the largest annotation that Kubernetes stores.
pub(super) const MAX_BYTES: usize = 512 << 10;

/// Serves the stable, beta and alpha services. It answers every path, so it needs a port of its own.
pub fn grpc_router(backend: Arc<dyn Backend>) -> Router {
    Router::new().fallback(handle).with_state(backend)
}

enum GrpcMethod {
    Unary(Box<Unary>),
    Health,
    Watch,
}

type Unary = dyn FnOnce(Arc<dyn Backend>, Bytes) -> BoxFuture<'static, Result<Vec<u8>>> + Send;

fn method(path: &str) -> Option<GrpcMethod> {
    Some(match path.strip_prefix("/agones.dev.sdk.")? {
        "SDK/Ready" => unary(calls::ready),
        "SDK/Allocate" => unary(calls::allocate),
        "SDK/Shutdown" => unary(calls::shutdown),
        "SDK/Reserve" => unary(calls::reserve),
        "SDK/Health" => GrpcMethod::Health,
        "SDK/GetGameServer" => unary(calls::game_server),
        "SDK/WatchGameServer" => GrpcMethod::Watch,
        "SDK/SetLabel" => unary(calls::set_label),
        "SDK/SetAnnotation" => unary(calls::set_annotation),
        "beta.SDK/GetCounter" => unary(calls::counter),
        "beta.SDK/UpdateCounter" => unary(calls::update_counter),
        "beta.SDK/GetList" => unary(calls::list),
        "beta.SDK/UpdateList" => unary(calls::update_list),
        "beta.SDK/AddListValue" => unary(calls::add_list_value),
        "beta.SDK/RemoveListValue" => unary(calls::remove_list_value),
        "alpha.SDK/PlayerConnect" => unary(calls::connect_player),
        "alpha.SDK/PlayerDisconnect" => unary(calls::disconnect_player),
        "alpha.SDK/IsPlayerConnected" => unary(calls::is_player_connected),
        "alpha.SDK/GetConnectedPlayers" => unary(calls::connected_players),
        "alpha.SDK/GetPlayerCount" => unary(calls::player_count),
        "alpha.SDK/GetPlayerCapacity" => unary(calls::player_capacity),
        "alpha.SDK/SetPlayerCapacity" => unary(calls::set_player_capacity),
        "alpha.SDK/Resize" => unary(calls::resize),
        _ => return None,
    })
}

fn unary<I: Message + Default + 'static, O: Message>(
    call: calls::Handler<I, impl Future<Output = Result<O>> + Send + 'static>,
) -> GrpcMethod {
    GrpcMethod::Unary(Box::new(move |backend, request| {
        Box::pin(async move {
            let request = I::decode(request).map_err(invalid_body)?;
            Ok(call(backend, request).await?.encode_to_vec())
        })
    }))
}

/// On the wire every method is a stream each way, so one copy of tonic's code serves them all.
async fn handle(State(backend): State<Arc<dyn Backend>>, request: Request) -> Response {
    if !is_grpc(request.headers()) {
        let message = "this port serves only gRPC; REST is on AGONES_SDK_HTTP_PORT";
        return error_response(Code::NotFound, StatusCode::NOT_FOUND, message);
    }
    let uri = request.uri().clone();
    let service = tower::service_fn(|request: tonic::Request<_>| async {
        let method = method(uri.path()).ok_or_else(|| Status::unimplemented("no such method"))?;
        answer(backend.clone(), method, request.into_inner()).await.map(tonic::Response::new)
    });
    Grpc::new(BytesCodec)
        .max_decoding_message_size(MAX_BYTES)
        .streaming(service, request)
        .await
        .into_response()
}

async fn answer(
    backend: Arc<dyn Backend>,
    method: GrpcMethod,
    mut messages: Streaming<Bytes>,
) -> Result<BoxStream<'static, Result<Vec<u8>, Status>>, Status> {
    let only = async |messages| in_time(only_message(messages, MAX_BYTES)).await.map_err(Refusal::from);
    let reply = match method {
        GrpcMethod::Unary(call) => {
            let request = only(messages).await.map_err(status)?;
            call(backend, request).await.map_err(status)?
        }
        GrpcMethod::Health => {
            while messages.message().await?.is_some() {
                backend.ping();
            }
            Vec::new()
        }
        GrpcMethod::Watch => {
            only(messages).await.map_err(status)?;
            return Ok(backend
                .watch()
                .map(|server| Ok(convert::game_server(&server).encode_to_vec()))
                .boxed());
        }
    };
    Ok(stream::iter([Ok(reply)]).boxed())
}

fn status(refusal: Refusal) -> Status {
    Status::new(calls::codes(&refusal).0, grpc_message(refusal.to_string()))
}

/// Moves messages as bytes in both directions.
struct BytesCodec;

impl Codec for BytesCodec {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Undecoded;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Undecoded {
        Undecoded
    }
}

impl Encoder for BytesCodec {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }

    fn buffer_settings(&self) -> BufferSettings {
        buffers()
    }
}
