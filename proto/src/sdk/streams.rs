//! The REST calls that last: health pings in, and the watch out.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::response::{IntoResponse, Response};
use futures::stream::{Stream, StreamExt};
use http::header::UPGRADE;
use http::request::Parts;
use muster_model::validation::Invalid;

use super::{Backend, convert};
use crate::generated::sdk::Empty;
use crate::json::to_json;
use crate::limits::{invalid_body, too_large};
use crate::protocol::json_body;

/// For a ping, and for whatever a WebSocket's client sends. Neither has anything to say.
const MAX_IGNORED_BYTES: usize = 4096;

/// Counts each JSON value as it arrives, for as long as the body lasts.
pub(super) async fn health(backend: &dyn Backend, body: Body) -> Result<Response, Invalid> {
    let mut chunks = body.into_data_stream();
    let mut unread = Vec::new();
    let mut pinged = false;
    while let Some(chunk) = chunks.next().await {
        unread.extend_from_slice(&chunk.map_err(invalid_body)?);
        let mut pings = serde_json::Deserializer::from_slice(&unread).into_iter::<Empty>();
        for ping in &mut pings {
            match ping {
                Ok(_) => backend.ping(),
                Err(error) if error.is_eof() => break,
                Err(error) => return Err(invalid_body(error)),
            }
            pinged = true;
        }
        let read = pings.byte_offset();
        unread.drain(..read);
        if unread.len() > MAX_IGNORED_BYTES {
            return Err(too_large(MAX_IGNORED_BYTES));
        }
    }
    if !pinged || !unread.is_empty() {
        return Err(invalid_body("must be {} for each ping"));
    }
    Ok(json_body(to_json(&Empty {})).into_response())
}

pub(super) async fn watch(backend: &dyn Backend, request: &mut Parts) -> Result<Response, Invalid> {
    let updates =
        backend.watch().map(|server| format!(r#"{{"result":{}}}"#, to_json(&convert::game_server(&server))));
    if !request.headers.get(UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        let lines = updates.map(|update| Ok::<_, Infallible>(update + "\n"));
        return Ok(json_body(Body::from_stream(lines)).into_response());
    }
    let upgrade = WebSocketUpgrade::from_request_parts(request, &()).await;
    Ok(upgrade
        .map_err(|rejection| Invalid::new("upgrade", rejection))?
        .read_buffer_size(MAX_IGNORED_BYTES)
        .max_frame_size(MAX_IGNORED_BYTES)
        .max_message_size(MAX_IGNORED_BYTES)
        .on_upgrade(|socket| forward(updates, socket)))
}

async fn forward(mut updates: impl Stream<Item = String> + Unpin, mut socket: WebSocket) {
    loop {
        tokio::select! {
            update = updates.next() => {
                let Some(update) = update else { break };
                if socket.send(Message::text(update)).await.is_err() {
                    return;
                }
            }
            // Reading answers the client's pings and its close.
            received = socket.recv() => if !matches!(received, Some(Ok(_))) {
                return;
            },
        }
    }
    let farewell = CloseFrame { code: close_code::AWAY, reason: "the SDK server is stopping".into() };
    let _ = socket.send(Message::Close(Some(farewell))).await;
}
