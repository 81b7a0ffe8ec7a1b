//! The unary methods, from message to message, whichever protocol they came by.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use muster_model::resources::{Amounts, Counter, List, Size};
use muster_model::validation::{Invalid, quoted};
use tonic::Code;

use super::{Backend, CounterChange, ListChange, Refusal, StateRequest, convert};
use crate::generated::{alpha, beta, sdk};

pub(super) type Handler<Request, Pending> = fn(Calls, Request) -> Pending;

/// What a path leads to, in either protocol.
pub(super) enum Route<Unary: ?Sized> {
    Unary(Box<Unary>),
    Health,
    Watch,
}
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

pub(super) struct Calls(pub(super) Arc<dyn Backend>);

impl Calls {
    pub(super) async fn ready(self, _: sdk::Empty) -> Result<sdk::Empty> {
        self.0.request_state(StateRequest::Ready).await.map(|()| sdk::Empty {})
    }

    pub(super) async fn allocate(self, _: sdk::Empty) -> Result<sdk::Empty> {
        self.0.request_state(StateRequest::Allocate).await.map(|()| sdk::Empty {})
    }

    pub(super) async fn shutdown(self, _: sdk::Empty) -> Result<sdk::Empty> {
        self.0.request_state(StateRequest::Shutdown).await.map(|()| sdk::Empty {})
    }

    pub(super) async fn reserve(self, request: sdk::Duration) -> Result<sdk::Empty> {
        let seconds = u64::try_from(request.seconds).ok().filter(|seconds| *seconds > 0);
        self.0
            .request_state(StateRequest::Reserve(seconds.map(Duration::from_secs)))
            .await
            .map(|()| sdk::Empty {})
    }

    pub(super) async fn game_server(self, _: sdk::Empty) -> Result<sdk::GameServer> {
        Ok(convert::game_server(&self.0.game_server()))
    }

    pub(super) async fn set_label(self, request: sdk::KeyValue) -> Result<sdk::Empty> {
        self.0.set_label(&request.key, &request.value).map(|()| sdk::Empty {})
    }

    pub(super) async fn set_annotation(self, request: sdk::KeyValue) -> Result<sdk::Empty> {
        self.0.set_annotation(&request.key, &request.value).map(|()| sdk::Empty {})
    }

    pub(super) async fn counter(self, request: beta::GetCounterRequest) -> Result<beta::Counter> {
        self.0.counter(&request.name).map(|counter| named_counter(request.name, counter))
    }

    pub(super) async fn update_counter(self, request: beta::UpdateCounterRequest) -> Result<beta::Counter> {
        let update = request.counter_update_request.unwrap_or_default();
        let change =
            CounterChange { capacity: update.capacity, count: update.count, difference: update.count_diff };
        self.0.update_counter(&update.name, change).await.map(|counter| named_counter(update.name, counter))
    }

    pub(super) async fn list(self, request: beta::GetListRequest) -> Result<beta::List> {
        self.0.list(&request.name).map(|list| named_list(request.name, list))
    }

    pub(super) async fn update_list(self, request: beta::UpdateListRequest) -> Result<beta::List> {
        let beta::List { name, capacity, values } =
            request.list.ok_or_else(|| Invalid::new("list", "is missing"))?;
        let paths = request.update_mask.ok_or_else(|| Invalid::new("update_mask", "is missing"))?.paths;
        if let Some(path) = paths.iter().find(|path| !matches!(path.as_str(), "name" | "capacity" | "values"))
        {
            return Err(
                Invalid::new("update_mask", format_args!("a list has no field {}", quoted(path))).into()
            );
        }
        // An empty mask means the fields that are set. The Node.js client sends one to set the capacity.
        let masked = |field: &str, is_set: bool| {
            (paths.is_empty() && is_set) || paths.iter().any(|path| path == field)
        };
        let change = ListChange {
            capacity: masked("capacity", capacity != 0).then_some(capacity),
            values: masked("values", !values.is_empty()).then_some(values),
        };
        self.0.update_list(&name, change).await.map(|list| named_list(name, list))
    }

    pub(super) async fn add_list_value(self, request: beta::AddListValueRequest) -> Result<beta::List> {
        self.0.add_list_value(&request.name, &request.value).await.map(|list| named_list(request.name, list))
    }

    pub(super) async fn remove_list_value(self, request: beta::RemoveListValueRequest) -> Result<beta::List> {
        self.0
            .remove_list_value(&request.name, &request.value)
            .await
            .map(|list| named_list(request.name, list))
    }

    pub(super) async fn connect_player(self, request: alpha::PlayerId) -> Result<alpha::Bool> {
        Ok(alpha::Bool { bool: self.0.connect_player(&request.player_id).await? })
    }

    pub(super) async fn disconnect_player(self, request: alpha::PlayerId) -> Result<alpha::Bool> {
        Ok(alpha::Bool { bool: self.0.disconnect_player(&request.player_id).await })
    }

    pub(super) async fn player_connected(self, request: alpha::PlayerId) -> Result<alpha::Bool> {
        Ok(alpha::Bool { bool: self.0.is_player_connected(&request.player_id) })
    }

    pub(super) async fn connected_players(self, _: alpha::Empty) -> Result<alpha::PlayerIdList> {
        Ok(alpha::PlayerIdList { list: self.0.connected_players() })
    }

    pub(super) async fn player_count(self, _: alpha::Empty) -> Result<alpha::Count> {
        Ok(alpha::Count { count: self.0.player_count() })
    }

    pub(super) async fn player_capacity(self, _: alpha::Empty) -> Result<alpha::Count> {
        Ok(alpha::Count { count: self.0.player_capacity() })
    }

    pub(super) async fn set_player_capacity(self, request: alpha::Count) -> Result<alpha::Empty> {
        self.0.set_player_capacity(request.count);
        Ok(alpha::Empty {})
    }

    pub(super) async fn resize(self, request: alpha::ResizeRequest) -> Result<alpha::Empty> {
        let desired = Size {
            requests: amounts("requests", request.requests)?,
            limits: amounts("limits", request.limits)?,
        };
        self.0.resize(&request.container, desired).map(|()| alpha::Empty {})
    }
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
