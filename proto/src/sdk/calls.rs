//! The unary methods, from message to message, whichever protocol they came by.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use muster_model::resources::{Amounts, Counter, List, Size};
use muster_model::validation::{Invalid, quoted};
use tonic::Code;

use super::{Backend, CounterChange, ListChange, Refusal, StateRequest, convert};
use crate::generated::{alpha, beta, sdk};

pub(super) type Handler<Request, Pending> = fn(Arc<dyn Backend>, Request) -> Pending;
pub(super) type Result<T, E = Refusal> = std::result::Result<T, E>;

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(format!("invalid argument: {invalid}"))
    }
}

pub(super) fn codes(refusal: &Refusal) -> (Code, StatusCode) {
    match refusal {
        Refusal::Invalid(_) => (Code::InvalidArgument, StatusCode::BAD_REQUEST),
        Refusal::NotFound(_) => (Code::NotFound, StatusCode::NOT_FOUND),
        Refusal::AlreadyExists(_) => (Code::AlreadyExists, StatusCode::CONFLICT),
        Refusal::OutOfRange(_) => (Code::OutOfRange, StatusCode::BAD_REQUEST),
        Refusal::Aborted(_) => (Code::Aborted, StatusCode::CONFLICT),
        Refusal::FailedPrecondition(_) => (Code::FailedPrecondition, StatusCode::BAD_REQUEST),
        Refusal::Unavailable(_) => (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE),
        Refusal::OutcomeUnknown(_) => (Code::DeadlineExceeded, StatusCode::GATEWAY_TIMEOUT),
    }
}

pub(super) async fn ready(backend: Arc<dyn Backend>, _: sdk::Empty) -> Result<sdk::Empty> {
    backend.request_state(StateRequest::Ready).await.map(|()| sdk::Empty {})
}

pub(super) async fn allocate(backend: Arc<dyn Backend>, _: sdk::Empty) -> Result<sdk::Empty> {
    backend.request_state(StateRequest::Allocate).await.map(|()| sdk::Empty {})
}

pub(super) async fn shutdown(backend: Arc<dyn Backend>, _: sdk::Empty) -> Result<sdk::Empty> {
    backend.request_state(StateRequest::Shutdown).await.map(|()| sdk::Empty {})
}

pub(super) async fn reserve(backend: Arc<dyn Backend>, request: sdk::Duration) -> Result<sdk::Empty> {
    let seconds = u64::try_from(request.seconds).ok().filter(|seconds| *seconds > 0);
    backend
        .request_state(StateRequest::Reserve(seconds.map(Duration::from_secs)))
        .await
        .map(|()| sdk::Empty {})
}

pub(super) async fn game_server(backend: Arc<dyn Backend>, _: sdk::Empty) -> Result<sdk::GameServer> {
    Ok(convert::game_server(&backend.game_server()))
}

pub(super) async fn set_label(backend: Arc<dyn Backend>, request: sdk::KeyValue) -> Result<sdk::Empty> {
    backend.set_label(&request.key, &request.value).map(|()| sdk::Empty {})
}

pub(super) async fn set_annotation(backend: Arc<dyn Backend>, request: sdk::KeyValue) -> Result<sdk::Empty> {
    backend.set_annotation(&request.key, &request.value).map(|()| sdk::Empty {})
}

pub(super) async fn counter(
    backend: Arc<dyn Backend>,
    request: beta::GetCounterRequest,
) -> Result<beta::Counter> {
    backend.counter(&request.name).map(|counter| named_counter(request.name, counter))
}

pub(super) async fn update_counter(
    backend: Arc<dyn Backend>,
    request: beta::UpdateCounterRequest,
) -> Result<beta::Counter> {
    let update = request.counter_update_request.unwrap_or_default();
    let change =
        CounterChange { capacity: update.capacity, count: update.count, difference: update.count_diff };
    backend.update_counter(&update.name, change).await.map(|counter| named_counter(update.name, counter))
}

pub(super) async fn list(backend: Arc<dyn Backend>, request: beta::GetListRequest) -> Result<beta::List> {
    backend.list(&request.name).map(|list| named_list(request.name, list))
}

pub(super) async fn update_list(
    backend: Arc<dyn Backend>,
    request: beta::UpdateListRequest,
) -> Result<beta::List> {
    let beta::List { name, capacity, values } =
        request.list.ok_or_else(|| Invalid::new("list", "is missing"))?;
    let paths = request.update_mask.ok_or_else(|| Invalid::new("update_mask", "is missing"))?.paths;
    if let Some(path) = paths.iter().find(|path| !matches!(path.as_str(), "name" | "capacity" | "values")) {
        return Err(Invalid::new("update_mask", format_args!("a list has no field {}", quoted(path))).into());
    }
    // An empty mask means the fields that are set. The Node.js client sends one to set the capacity.
    let masked =
        |field: &str, is_set: bool| (paths.is_empty() && is_set) || paths.iter().any(|path| path == field);
    let change = ListChange {
        capacity: masked("capacity", capacity != 0).then_some(capacity),
        values: masked("values", !values.is_empty()).then_some(values),
    };
    backend.update_list(&name, change).await.map(|list| named_list(name, list))
}

pub(super) async fn add_list_value(
    backend: Arc<dyn Backend>,
    request: beta::AddListValueRequest,
) -> Result<beta::List> {
    backend.add_list_value(&request.name, &request.value).await.map(|list| named_list(request.name, list))
}

pub(super) async fn remove_list_value(
    backend: Arc<dyn Backend>,
    request: beta::RemoveListValueRequest,
) -> Result<beta::List> {
    backend.remove_list_value(&request.name, &request.value).await.map(|list| named_list(request.name, list))
}

pub(super) async fn connect_player(
    backend: Arc<dyn Backend>,
    request: alpha::PlayerId,
) -> Result<alpha::Bool> {
    Ok(alpha::Bool { bool: backend.connect_player(&request.player_id).await? })
}

pub(super) async fn disconnect_player(
    backend: Arc<dyn Backend>,
    request: alpha::PlayerId,
) -> Result<alpha::Bool> {
    Ok(alpha::Bool { bool: backend.disconnect_player(&request.player_id).await })
}

pub(super) async fn is_player_connected(
    backend: Arc<dyn Backend>,
    request: alpha::PlayerId,
) -> Result<alpha::Bool> {
    Ok(alpha::Bool { bool: backend.is_player_connected(&request.player_id) })
}

pub(super) async fn connected_players(
    backend: Arc<dyn Backend>,
    _: alpha::Empty,
) -> Result<alpha::PlayerIdList> {
    Ok(alpha::PlayerIdList { list: backend.connected_players() })
}

pub(super) async fn player_count(backend: Arc<dyn Backend>, _: alpha::Empty) -> Result<alpha::Count> {
    Ok(alpha::Count { count: backend.player_count() })
}

pub(super) async fn player_capacity(backend: Arc<dyn Backend>, _: alpha::Empty) -> Result<alpha::Count> {
    Ok(alpha::Count { count: backend.player_capacity() })
}

pub(super) async fn set_player_capacity(
    backend: Arc<dyn Backend>,
    request: alpha::Count,
) -> Result<alpha::Empty> {
    backend.set_player_capacity(request.count);
    Ok(alpha::Empty {})
}

pub(super) async fn resize(backend: Arc<dyn Backend>, request: alpha::ResizeRequest) -> Result<alpha::Empty> {
    let desired =
        Size { requests: amounts("requests", request.requests)?, limits: amounts("limits", request.limits)? };
    backend.resize(&request.container, desired).map(|()| alpha::Empty {})
}

fn amounts(parent: &str, given: Option<alpha::ResizableResources>) -> Result<Amounts, Invalid> {
    let quantity = |field: &str, text: &str| {
        let parsed = (!text.is_empty()).then(|| text.parse()).transpose();
        parsed.map_err(|error| Invalid::new(field, error).within(parent))
    };
    let given = given.unwrap_or_default();
    Ok(Amounts { cpu: quantity("cpu", &given.cpu)?, memory: quantity("memory", &given.memory)? })
}

fn named_counter(name: String, Counter { count, capacity }: Counter) -> beta::Counter {
    beta::Counter { name, count, capacity }
}

fn named_list(name: String, List { capacity, values }: List) -> beta::List {
    beta::List { name, capacity, values }
}
