//! The REST paths, and how each makes a request message of its path, query and body.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use http::{Method, StatusCode};
use muster_model::spelling::is_same_name;
use muster_model::validation::{Invalid, quoted};
use percent_encoding::percent_decode_str;
use prost_types::FieldMask;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::Code;

use super::calls::{self, Calls, Result, Route};
use super::{Backend, streams};
use crate::generated::{alpha, beta, sdk};
use crate::json::{from_body, to_json};
use crate::limits::in_time;
use crate::protocol::{error_response, json_body, read_body};

/// Room for the largest annotation that Kubernetes stores, even if JSON spends six bytes on each of its own.
pub(super) const MAX_BYTES: usize = 2 << 20;

/// Serves the SDK as REST, and its watch as a WebSocket too. It answers every path, so it needs a port of
/// its own.
pub fn rest_router(backend: Arc<dyn Backend>) -> Router {
    Router::new().fallback(handle).with_state(backend)
}

/// What a unary call brought.
struct Input<'a> {
    /// The last segment of the path, decoded and without its verb.
    name: String,
    query: form_urlencoded::Parse<'a>,
    body: &'a [u8],
}

type Unary = dyn FnOnce(Calls, Input<'_>) -> BoxFuture<'static, Result<Response>> + Send;

/// Each `{}` is the name.
fn route(method: &Method, pattern: &str) -> Option<Route<Unary>> {
    Some(match (method.as_str(), pattern) {
        ("POST", "/ready") => unary(Calls::ready, body),
        ("POST", "/allocate") => unary(Calls::allocate, body),
        ("POST", "/shutdown") => unary(Calls::shutdown, body),
        ("POST", "/reserve") => unary(Calls::reserve, body),
        ("POST", "/health") => Route::Health,
        ("GET", "/gameserver") => unary(Calls::game_server, |_| Ok(sdk::Empty {})),
        ("GET", "/watch/gameserver") => Route::Watch,
        ("PUT", "/metadata/label") => unary(Calls::set_label, body),
        ("PUT", "/metadata/annotation") => unary(Calls::set_annotation, body),
        ("GET", "/v1beta1/counters/{}") => {
            unary(Calls::counter, |input| Ok(beta::GetCounterRequest { name: input.name }))
        }
        ("PATCH", "/v1beta1/counters/{}") => unary(Calls::update_counter, counter_update),
        ("GET", "/v1beta1/lists/{}") => {
            unary(Calls::list, |input| Ok(beta::GetListRequest { name: input.name }))
        }
        ("PATCH", "/v1beta1/lists/{}") => unary(Calls::update_list, list_update),
        ("POST", "/v1beta1/lists/{}:addValue") => unary(Calls::add_list_value, |input| {
            Ok(beta::AddListValueRequest { name: input.name.clone(), ..body(input)? })
        }),
        ("POST", "/v1beta1/lists/{}:removeValue") => unary(Calls::remove_list_value, |input| {
            Ok(beta::RemoveListValueRequest { name: input.name.clone(), ..body(input)? })
        }),
        ("POST", "/alpha/player/connect") => unary(Calls::connect_player, body),
        ("POST", "/alpha/player/disconnect") => unary(Calls::disconnect_player, body),
        ("GET", "/alpha/player/connected/{}") => {
            unary(Calls::player_connected, |input| Ok(alpha::PlayerId { player_id: input.name }))
        }
        ("GET", "/alpha/player/connected") => unary(Calls::connected_players, |_| Ok(alpha::Empty {})),
        ("GET", "/alpha/player/count") => unary(Calls::player_count, |_| Ok(alpha::Empty {})),
        ("GET", "/alpha/player/capacity") => unary(Calls::player_capacity, |_| Ok(alpha::Empty {})),
        ("PUT", "/alpha/player/capacity") => unary(Calls::set_player_capacity, body),
        ("PATCH", "/v1alpha1/gameserver/resize") => unary(Calls::resize, resize),
        _ => return None,
    })
}

/// Parts a path into its pattern and its name.
fn split(path: &str) -> (String, String) {
    const LISTS: &str = "/v1beta1/lists";
    match path.rsplit_once('/') {
        Some((parent @ (LISTS | "/v1beta1/counters" | "/alpha/player/connected"), last))
            if !last.is_empty() =>
        {
            let last = percent_decode_str(last).decode_utf8_lossy();
            let verb = [":addValue", ":removeValue"]
                .into_iter()
                .find(|verb| parent == LISTS && last.ends_with(verb));
            let verb = verb.unwrap_or_default();
            (format!("{parent}/{{}}{verb}"), last.strip_suffix(verb).unwrap_or_default().to_owned())
        }
        _ => (path.to_owned(), String::new()),
    }
}

async fn handle(State(backend): State<Arc<dyn Backend>>, request: Request) -> Response {
    let (pattern, name) = split(request.uri().path());
    let Some(method) = route(request.method(), &pattern) else {
        return no_route(&pattern, request.uri().path());
    };
    answer(backend, method, name, request).await.unwrap_or_else(|refusal| {
        let (code, status) = calls::codes(&refusal);
        error_response(code, status, &refusal.to_string())
    })
}

async fn answer(
    backend: Arc<dyn Backend>,
    method: Route<Unary>,
    name: String,
    request: Request,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    match method {
        Route::Unary(call) => {
            let body = in_time(read_body(body, MAX_BYTES)).await?;
            let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
            call(Calls(backend), Input { name, query, body: &body }).await
        }
        Route::Health => Ok(streams::health(&*backend, body).await?),
        Route::Watch => {
            // Unity sends a body even here.
            in_time(read_body(body, MAX_BYTES)).await?;
            Ok(streams::watch(&*backend, &mut parts).await?)
        }
    }
}

fn no_route(pattern: &str, path: &str) -> Response {
    let methods = [Method::GET, Method::POST, Method::PUT, Method::PATCH];
    let taken: Vec<_> =
        methods.iter().filter(|method| route(method, pattern).is_some()).map(Method::as_str).collect();
    if taken.is_empty() {
        return error_response(
            Code::NotFound,
            StatusCode::NOT_FOUND,
            &format!("no such path: {}", quoted(path)),
        );
    }
    let message = format!("this path takes only {}", taken.join(" and "));
    error_response(Code::Unimplemented, StatusCode::NOT_IMPLEMENTED, &message)
}

fn unary<I: Send + 'static, O: Serialize>(
    call: calls::Handler<I, impl Future<Output = Result<O>> + Send + 'static>,
    read: fn(Input<'_>) -> Result<I, Invalid>,
) -> Route<Unary> {
    Route::Unary(Box::new(move |calls, input| {
        let request = read(input);
        Box::pin(async move {
            let request = request?;
            Ok(json_body(to_json(&call(calls, request).await?)).into_response())
        })
    }))
}

fn body<T: Default + Serialize + DeserializeOwned>(input: Input<'_>) -> Result<T, Invalid> {
    body_like(input, &T::default())
}

fn body_like<T: Serialize + DeserializeOwned>(mut input: Input<'_>, outline: &T) -> Result<T, Invalid> {
    match input.query.next() {
        Some((name, _)) => Err(unknown_parameter(&name)),
        None => from_body(input.body, outline).map(|(message, _)| message),
    }
}

fn resize(input: Input<'_>) -> Result<alpha::ResizeRequest, Invalid> {
    let amounts = Some(alpha::ResizableResources::default());
    body_like(
        input,
        &alpha::ResizeRequest { requests: amounts.clone(), limits: amounts, ..Default::default() },
    )
}

fn counter_update(input: Input<'_>) -> Result<beta::UpdateCounterRequest, Invalid> {
    let update = beta::CounterUpdateRequest { name: input.name.clone(), ..body(input)? };
    Ok(beta::UpdateCounterRequest { counter_update_request: Some(update) })
}

fn list_update(input: Input<'_>) -> Result<beta::UpdateListRequest, Invalid> {
    let mut paths = Vec::new();
    for (name, mask) in input.query {
        if !is_same_name(&name, "update_mask") {
            return Err(unknown_parameter(&name));
        }
        paths.extend(mask.split(',').filter(|path| !path.is_empty()).map(str::to_ascii_lowercase));
    }
    let (message, fields) = from_body(input.body, &beta::List::default())?;
    let paths = if paths.is_empty() { fields } else { paths };
    let list = beta::List { name: input.name, ..message };
    Ok(beta::UpdateListRequest { list: Some(list), update_mask: Some(FieldMask { paths }) })
}

fn unknown_parameter(name: &str) -> Invalid {
    Invalid::new("query", format_args!("has no parameter {}; give fields in the JSON body", quoted(name)))
}
