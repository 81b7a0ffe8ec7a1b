//! What the controller looks at in every GameServer.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use muster_model::labels::ERRORED_AT;
use muster_model::resources::{Counter, List, PlayerSums, Port, State, StatusPort};
use muster_model::server::Server;
use serde::Deserialize;

use super::object_store::Cached;
use super::ports;
use crate::store::Object;

/// A game that ends at once is not replaced faster than this.
pub(in crate::controller) const MIN_LIFETIME: SignedDuration = SignedDuration::from_secs(2);

/// Read narrowly, so that a server with an unreadable field can still be counted and removed.
#[derive(Debug, Clone)]
pub(in crate::controller) struct ServerView {
    pub(in crate::controller) name: String,
    /// Without its labels. One that has no state yet shows as PortAllocation.
    pub(in crate::controller) server: Server,
    pub(in crate::controller) is_terminating: bool,
    /// Empty until it is known.
    pub(in crate::controller) node: String,
    pub(in crate::controller) message: String,
    pub(in crate::controller) created_at: Timestamp,
    pub(in crate::controller) errored_at: Option<Timestamp>,
    pub(super) host_ports: Vec<u16>,
    pub(super) awaits_ports: bool,
}

#[derive(Default, Deserialize)]
struct Spec {
    ports: Option<Vec<Port>>,
}

#[derive(Default, Deserialize)]
struct StateAlone {
    state: Option<State>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    state: Option<State>,
    node_name: Option<String>,
    message: Option<String>,
    ports: Option<Vec<StatusPort>>,
    counters: Option<BTreeMap<String, Counter>>,
    lists: Option<BTreeMap<String, List>>,
    players: Option<PlayerSums>,
}

impl From<&Object> for ServerView {
    fn from(object: &Object) -> Self {
        let ports = object.spec::<Spec>().unwrap_or_default().ports.unwrap_or_default();
        // An Allocated server must never pass for an idle one, whatever else is wrong with it.
        let state_alone = |_| Status {
            state: object.status::<StateAlone>().unwrap_or_default().state,
            ..Status::default()
        };
        let status = object.status::<Status>().unwrap_or_else(state_alone);
        Self {
            name: object.metadata.name.clone().unwrap_or_default(),
            server: Server {
                counters: status.counters.unwrap_or_default(),
                lists: status.lists.unwrap_or_default(),
                players: object.tracked_players(status.players),
                ..Server::new(status.state.unwrap_or(State::PortAllocation))
            },
            is_terminating: object.is_terminating(),
            node: status.node_name.unwrap_or_default(),
            message: status.message.unwrap_or_default(),
            created_at: object.created_at(),
            errored_at: object.annotation(ERRORED_AT).and_then(|text| text.parse().ok()),
            host_ports: ports::held(&ports, &status.ports.unwrap_or_default()),
            awaits_ports: ports.iter().any(ports::awaits_number),
        }
    }
}

impl ServerView {
    pub(in crate::controller) fn state(&self) -> State {
        self.server.state
    }

    pub(in crate::controller) fn is_leaving(&self) -> bool {
        self.is_terminating || self.state() == State::Shutdown
    }

    pub(in crate::controller) fn has_started(&self) -> bool {
        self.state() == State::Ready || self.state().is_busy()
    }

    pub(in crate::controller) fn min_lifetime_ends(&self) -> Timestamp {
        self.created_at.checked_add(MIN_LIFETIME).unwrap_or(self.created_at)
    }

    /// Whether scaling may remove it.
    pub(in crate::controller) fn is_removable(&self) -> bool {
        !self.is_leaving() && !self.state().is_busy()
    }
}

/// Lets the planners take a view, or a server that has one.
pub(in crate::controller) trait HasServerView {
    fn view(&self) -> &ServerView;
}

impl HasServerView for Arc<Cached<ServerView>> {
    fn view(&self) -> &ServerView {
        &self.view
    }
}

impl<T: HasServerView> HasServerView for &T {
    fn view(&self) -> &ServerView {
        T::view(self)
    }
}
