//! What the allocator reads from a GameServer.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::allocation::Allocation;
use muster_model::labels::{Annotations, LAST_ALLOCATED, RESERVED_PREFIX};
use muster_model::receipt::{self, Marks, Receipt};
use muster_model::resources::{Counter, List, NodeAddress, PlayerSums, State, StatusPort};
use muster_model::server::Server;
use serde::Deserialize;

use super::entry::Entry;
use super::nodes::NodeState;
use crate::runtime::EXITED_BEFORE_READY;
use crate::store::{Object, Revision};

/// Kept for every server, so it holds only what matching, the next write and a listing need.
#[derive(Debug, Clone)]
pub(super) struct Stored {
    pub(super) revision: Revision,
    pub(super) entry: Entry,
    pub(super) receipt: Receipt,
    pub(super) marks: Marks,
    /// It is Unhealthy, or its game exited before it was Ready.
    pub(super) has_failed: bool,
    pub(super) location: Arc<Location>,
}

/// Where players connect.
#[derive(Debug)]
pub(super) struct Location {
    pub(super) address: Box<str>,
    pub(super) ports: Box<[StatusPort]>,
}

/// Narrower than the resource's own type, so that a field unused here cannot make a server unusable.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    state: Option<State>,
    node_name: Option<String>,
    address: Option<String>,
    addresses: Option<Vec<NodeAddress>>,
    ports: Option<Vec<StatusPort>>,
    counters: Option<BTreeMap<String, Counter>>,
    lists: Option<BTreeMap<String, List>>,
    players: Option<PlayerSums>,
}

#[derive(Deserialize)]
struct Message {
    message: String,
}

impl Stored {
    /// A server whose status cannot be read is never a candidate; the error says why.
    pub(super) fn read(object: &Object) -> (Self, Option<serde_json::Error>) {
        let (status, error) = match object.status::<Status>() {
            Ok(status) => (status, None),
            Err(error) => (Status::default(), Some(error)),
        };
        let server = Server {
            state: status.state.unwrap_or(State::Creating),
            labels: object.metadata.labels.clone().unwrap_or_default(),
            counters: status.counters.unwrap_or_default(),
            lists: status.lists.unwrap_or_default(),
            players: object.tracked_players(status.players),
        };
        let has_failed = match server.state {
            State::Shutdown => object.status::<Message>().is_ok_and(|it| it.message == EXITED_BEFORE_READY),
            state => state == State::Unhealthy,
        };
        let entry = Entry {
            node: status.node_name.unwrap_or_default().into(),
            node_state: NodeState::default(),
            server: Arc::new(server),
            withdrawn: object.is_terminating(),
            is_set_aside: false,
        };
        let mut receipt = object.annotation(receipt::ANNOTATION).and_then(Receipt::parse).unwrap_or_default();
        let marks = Marks {
            stamp: object.annotation(LAST_ALLOCATED).map(Box::from),
            generation: object.metadata.generation,
            sdk_counts: object.annotation(receipt::SDK_COUNTS).map(Box::from),
        };
        receipt.check(&entry.server, &marks);
        let location = Arc::new(Location {
            address: status.address.unwrap_or_default().into(),
            ports: status.ports.unwrap_or_default().into(),
        });
        (Self { revision: object.revision(), entry, receipt, marks, has_failed, location }, error)
    }

    pub(super) fn is_allocated(&self) -> bool {
        self.entry.server.state == State::Allocated && !self.entry.withdrawn
    }
}

/// The reply that shows `object` as it is. `None` unless it is Allocated.
pub(super) fn allocation_of(object: &Object) -> Option<Allocation> {
    let status = object.status::<Status>().ok().filter(|status| status.state == Some(State::Allocated))?;
    Some(Allocation {
        name: object.metadata.name.clone()?,
        address: status.address.unwrap_or_default(),
        addresses: status.addresses.unwrap_or_default(),
        ports: status.ports.unwrap_or_default(),
        node_name: status.node_name.unwrap_or_default(),
        source: Allocation::LOCAL.into(),
        labels: object.metadata.labels.clone().unwrap_or_default(),
        annotations: visible_annotations(object),
        counters: status.counters.unwrap_or_default(),
        lists: status.lists.unwrap_or_default(),
        warnings: Vec::new(),
    })
}

pub(super) fn visible_annotations(object: &Object) -> Annotations {
    let all = object.metadata.annotations.iter().flatten();
    all.filter(|(key, _)| !key.starts_with(RESERVED_PREFIX)).map(|(k, v)| (k.clone(), v.clone())).collect()
}
