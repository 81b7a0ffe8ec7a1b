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

use super::calls::{self, Calls, Result, Route};
use super::{Backend, Refusal, convert};
use crate::limits::{in_time, invalid_body};
use crate::protocol::{Undecoded, buffers, error_response, grpc_message, is_grpc, only_message};

/// Room for the largest annotation that Kubernetes stores.
pub(super) const MAX_BYTES: usize = 512 << 10;

/// Serves the stable, beta and alpha services. It answers every path, so it needs a port of its own.
pub fn grpc_router(backend: Arc<dyn Backend>) -> Router {
    Router::new().fallback(handle).with_state(backend)
}

type Unary = dyn FnOnce(Calls, Bytes) -> BoxFuture<'static, Result<Vec<u8>>> + Send;

fn method(path: &str) -> Option<Route<Unary>> {
    Some(match path.strip_prefix("/agones.dev.sdk.")? {
        "SDK/Ready" => unary(Calls::ready),
        "SDK/Allocate" => unary(Calls::allocate),
        "SDK/Shutdown" => unary(Calls::shutdown),
        "SDK/Reserve" => unary(Calls::reserve),
        "SDK/Health" => Route::Health,
        "SDK/GetGameServer" => unary(Calls::game_server),
        "SDK/WatchGameServer" => Route::Watch,
        "SDK/SetLabel" => unary(Calls::set_label),
        "SDK/SetAnnotation" => unary(Calls::set_annotation),
        "beta.SDK/GetCounter" => unary(Calls::counter),
        "beta.SDK/UpdateCounter" => unary(Calls::update_counter),
        "beta.SDK/GetList" => unary(Calls::list),
        "beta.SDK/UpdateList" => unary(Calls::update_list),
        "beta.SDK/AddListValue" => unary(Calls::add_list_value),
        "beta.SDK/RemoveListValue" => unary(Calls::remove_list_value),
        "alpha.SDK/PlayerConnect" => unary(Calls::connect_player),
        "alpha.SDK/PlayerDisconnect" => unary(Calls::disconnect_player),
        "alpha.SDK/IsPlayerConnected" => unary(Calls::player_connected),
        "alpha.SDK/GetConnectedPlayers" => unary(Calls::connected_players),
        "alpha.SDK/GetPlayerCount" => unary(Calls::player_count),
        "alpha.SDK/GetPlayerCapacity" => unary(Calls::player_capacity),
        "alpha.SDK/SetPlayerCapacity" => unary(Calls::set_player_capacity),
        "alpha.SDK/Resize" => unary(Calls::resize),
        _ => return None,
    })
}

fn unary<I: Message + Default + 'static, O: Message>(
    call: calls::Handler<I, impl Future<Output = Result<O>> + Send + 'static>,
) -> Route<Unary> {
    Route::Unary(Box::new(move |calls, request| {
        Box::pin(async move {
            let request = I::decode(request).map_err(invalid_body)?;
            Ok(call(calls, request).await?.encode_to_vec())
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
    method: Route<Unary>,
    mut messages: Streaming<Bytes>,
) -> Result<BoxStream<'static, Result<Vec<u8>, Status>>, Status> {
    let only = async |messages| in_time(only_message(messages, MAX_BYTES)).await.map_err(Refusal::from);
    let reply = match method {
        Route::Unary(call) => {
            let request = only(messages).await.map_err(status)?;
            call(Calls(backend), request).await.map_err(status)?
        }
        Route::Health => {
            while messages.message().await?.is_some() {
                backend.ping();
            }
            Vec::new()
        }
        Route::Watch => {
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
