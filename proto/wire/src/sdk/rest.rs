//! The REST paths, and how each makes a request message of its path, query and body.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};
use muster_model::validation::{Invalid, quoted};
use percent_encoding::percent_decode_str;
use prost_types::FieldMask;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use tonic::Code;

use super::calls::{self, Answer};
use super::{Backend, Refusal, streams};
use crate::generated::{alpha, beta, sdk};
use crate::json::from_body;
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
    query: &'a str,
    body: &'a [u8],
}

enum Route {
    Unary(Box<Unary>),
    Health,
    Watch,
}

type Unary = dyn Fn(&dyn Backend, Input<'_>) -> Answer<Response> + Send;

/// Each `{}` is the name.
fn route(method: &Method, pattern: &str) -> Option<Route> {
    Some(match (method.as_str(), pattern) {
        ("POST", "/ready") => unary(calls::ready, body),
        ("POST", "/allocate") => unary(calls::allocate, body),
        ("POST", "/shutdown") => unary(calls::shutdown, body),
        ("POST", "/reserve") => unary(calls::reserve, body),
        ("POST", "/health") => Route::Health,
        ("GET", "/gameserver") => unary(calls::game_server, |_| Ok(sdk::Empty {})),
        ("GET", "/watch/gameserver") => Route::Watch,
        ("PUT", "/metadata/label") => unary(calls::set_label, body),
        ("PUT", "/metadata/annotation") => unary(calls::set_annotation, body),
        ("GET", "/v1beta1/counters/{}") => {
            unary(calls::counter, |input| Ok(beta::GetCounterRequest { name: input.name }))
        }
        ("PATCH", "/v1beta1/counters/{}") => unary(calls::update_counter, counter_update),
        ("GET", "/v1beta1/lists/{}") => {
            unary(calls::list, |input| Ok(beta::GetListRequest { name: input.name }))
        }
        ("PATCH", "/v1beta1/lists/{}") => unary(calls::update_list, list_update),
        ("POST", "/v1beta1/lists/{}:addValue") => unary(calls::add_list_value, |input| {
            Ok(beta::AddListValueRequest { name: input.name, ..from_body(input.body)? })
        }),
        ("POST", "/v1beta1/lists/{}:removeValue") => unary(calls::remove_list_value, |input| {
            Ok(beta::RemoveListValueRequest { name: input.name, ..from_body(input.body)? })
        }),
        ("POST", "/alpha/player/connect") => unary(calls::connect_player, body),
        ("POST", "/alpha/player/disconnect") => unary(calls::disconnect_player, body),
        ("GET", "/alpha/player/connected/{}") => {
            unary(calls::is_player_connected, |input| Ok(alpha::PlayerId { player_id: input.name }))
        }
        ("GET", "/alpha/player/connected") => unary(calls::connected_players, |_| Ok(alpha::Empty {})),
        ("GET", "/alpha/player/count") => unary(calls::player_count, |_| Ok(alpha::Empty {})),
        ("GET", "/alpha/player/capacity") => unary(calls::player_capacity, |_| Ok(alpha::Empty {})),
        ("PUT", "/alpha/player/capacity") => unary(calls::set_player_capacity, body),
        ("PATCH", "/v1alpha1/gameserver/resize") => unary(calls::resize, body),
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
            let last = decoded(last);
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
    let (mut parts, body) = request.into_parts();
    let (pattern, name) = split(parts.uri.path());
    let whole = async |body| in_time(read_body(body, MAX_BYTES)).await.map_err(Refusal::from);
    let answer = match route(&parts.method, &pattern) {
        Some(Route::Unary(call)) => whole(body).await.and_then(|body| {
            call(&*backend, Input { name, query: parts.uri.query().unwrap_or_default(), body: &body })
        }),
        Some(Route::Health) => streams::health(&*backend, body).await.map_err(Refusal::from),
        // Unity sends a body even here.
        Some(Route::Watch) => match whole(body).await {
            Ok(_) => streams::watch(&*backend, &mut parts).await.map_err(Refusal::from),
            Err(refusal) => Err(refusal),
        },
        None => return no_route(&pattern, parts.uri.path()),
    };
    answer.unwrap_or_else(|refusal| {
        let (code, status) = calls::codes(&refusal);
        error_response(code, status, &refusal.to_string())
    })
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

fn unary<I: 'static, O: Serialize + 'static>(
    call: calls::Method<I, O>,
    read: fn(Input<'_>) -> Result<I, Invalid>,
) -> Route {
    Route::Unary(Box::new(move |backend, input| {
        Ok(json_body(to_json(&call(backend, read(input)?)?)).into_response())
    }))
}

pub(super) fn to_json(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("every key is a string, and memory takes any write")
}

fn body<T: DeserializeOwned>(input: Input<'_>) -> Result<T, Invalid> {
    from_body(input.body)
}

fn counter_update(input: Input<'_>) -> Result<beta::UpdateCounterRequest, Invalid> {
    let update = beta::CounterUpdateRequest { name: input.name, ..from_body(input.body)? };
    Ok(beta::UpdateCounterRequest { counter_update_request: Some(update) })
}

fn list_update(input: Input<'_>) -> Result<beta::UpdateListRequest, Invalid> {
    let parameters = input.query.split('&').filter_map(|parameter| parameter.split_once('='));
    let mask =
        parameters.rev().find(|(key, mask)| matches!(*key, "update_mask" | "updateMask") && !mask.is_empty());
    let paths = match mask {
        Some((_, mask)) => decoded(mask).split(',').map(str::to_owned).collect(),
        None => from_body::<BTreeMap<String, IgnoredAny>>(input.body)?.into_keys().collect(),
    };
    let list = beta::List { name: input.name, ..from_body(input.body)? };
    Ok(beta::UpdateListRequest { list: Some(list), update_mask: Some(FieldMask { paths }) })
}

fn decoded(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}
