//! Whether players can reach each node, and which servers are on it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use crate::store::{Key, Node, Object};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum NodeState {
    /// Also a node of which nothing is known.
    #[default]
    Schedulable,
    /// Its servers are given last, so that it can be emptied.
    Cordoned,
    /// Its servers are not given.
    NotReady,
}

#[derive(Default)]
pub(super) struct Nodes {
    present: HashMap<Arc<str>, ListedNode>,
    /// Deleted, with servers still on them.
    deleted: BTreeSet<Arc<str>>,
    servers: HashMap<Arc<str>, BTreeSet<Key>>,
    /// Counts the watch's listings.
    listing: u32,
}

struct ListedNode {
    state: NodeState,
    listing: u32,
}

impl NodeState {
    pub(super) fn of(node: &Object) -> Self {
        match Node::read(node) {
            node if node.is_not_ready => Self::NotReady,
            node if node.is_cordoned => Self::Cordoned,
            _ => Self::Schedulable,
        }
    }
}

impl Nodes {
    pub(super) fn state(&self, node: &str) -> NodeState {
        match self.present.get(node) {
            Some(node) => node.state,
            None if self.deleted.contains(node) => NodeState::NotReady,
            None => NodeState::default(),
        }
    }

    /// The copy of the name that the node's other servers have.
    pub(super) fn shared_name<'a>(&'a self, node: &'a Arc<str>) -> &'a Arc<str> {
        self.servers.get_key_value(node).map_or(node, |(name, _)| name)
    }

    pub(super) fn server_after(&self, node: &str, last: Option<&Key>) -> Option<&Key> {
        self.servers.get(node)?.range::<Key, _>((last.map_or(Unbounded, Excluded), Unbounded)).next()
    }

    pub(super) fn start_listing(&mut self) {
        self.listing += 1;
    }

    /// Those that the listing has not shown, in no order.
    pub(super) fn unlisted(&self) -> Vec<Arc<str>> {
        let stale = self.present.iter().filter(|(_, node)| node.listing != self.listing);
        stale.map(|(name, _)| name.clone()).collect()
    }

    /// `None` deletes the node. Returns whether the state of its servers has changed.
    pub(super) fn set(&mut self, name: &Arc<str>, state: Option<NodeState>) -> bool {
        let before = self.state(name);
        self.deleted.remove(name);
        match state {
            Some(state) => _ = self.present.insert(name.clone(), ListedNode { state, listing: self.listing }),
            None => {
                self.present.remove(name);
                self.deleted.extend(self.servers.contains_key(name).then(|| name.clone()));
            }
        }
        before != self.state(name)
    }

    pub(super) fn move_server(&mut self, server: &Key, from: Option<&Arc<str>>, to: Option<&Arc<str>>) {
        if from == to {
            return;
        }
        if let Some(node) = from
            && let Some(servers) = self.servers.get_mut(node)
            && servers.remove(server)
            && servers.is_empty()
        {
            self.servers.remove(node);
            self.deleted.remove(node);
        }
        if let Some(node) = to {
            self.servers.entry(node.clone()).or_default().insert(server.clone());
        }
    }
}
