//! Whether players can reach each node, and which servers are on it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::store::{Key, Node, Object, WatchEvent};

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
    fn of(node: &Object) -> Self {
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

    /// Returns the servers whose node has changed its state, each with the new one.
    pub(super) fn apply(&mut self, change: &WatchEvent) -> Vec<(Key, NodeState)> {
        match change {
            WatchEvent::ListStarted => {
                self.listing += 1;
                Vec::new()
            }
            WatchEvent::ListEnded => {
                let stale = self.present.iter().filter(|(_, node)| node.listing != self.listing);
                let gone: BTreeSet<_> = stale.map(|(name, _)| name.clone()).collect();
                gone.iter().flat_map(|name| self.set(name, None)).collect()
            }
            WatchEvent::Applied(node) => self.set(&node.key().name, Some(NodeState::of(node))),
            WatchEvent::Deleted(node) => self.set(&node.key().name, None),
        }
    }

    fn set(&mut self, name: &Arc<str>, state: Option<NodeState>) -> Vec<(Key, NodeState)> {
        let before = self.state(name);
        self.deleted.remove(name);
        match state {
            Some(state) => _ = self.present.insert(name.clone(), ListedNode { state, listing: self.listing }),
            None => {
                self.present.remove(name);
                self.deleted.extend(self.servers.contains_key(name).then(|| name.clone()));
            }
        }
        let after = self.state(name);
        let servers = self.servers.get(name).filter(|_| before != after);
        servers.into_iter().flatten().map(|server| (server.clone(), after)).collect()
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
