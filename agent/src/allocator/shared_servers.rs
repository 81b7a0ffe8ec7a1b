//! The servers of a set mostly have the same state, labels, counters and lists, and can share one copy of them.

use std::sync::{Arc, Weak};

use muster_model::server::Server;

use super::shards::shard_of;

/// Far more than a cluster has sets. Two values in one slot only cost memory.
const SLOTS: usize = 2048;

pub(super) struct SharedServers(Box<[Weak<Server>]>);

impl Default for SharedServers {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| Weak::new()).collect())
    }
}

impl SharedServers {
    /// Swaps `server` for an equal one that is already kept, if there is one.
    pub(super) fn share(&mut self, server: &mut Arc<Server>) {
        let slot = &mut self.0[shard_of(server, SLOTS)];
        match slot.upgrade() {
            Some(kept) if kept == *server => *server = kept,
            _ => *slot = Arc::downgrade(server),
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_model::resources::State;

    use super::*;

    #[test]
    fn equal_servers_share_a_copy_and_others_keep_their_value() {
        let server = |label: usize| {
            let labels = [("match".into(), label.to_string())].into();
            Arc::new(Server { labels, ..Server::new(State::Ready) })
        };
        let mut shared = SharedServers::default();
        let mut kept = Vec::new();
        for label in 0..2 * SLOTS {
            let mut pair = [server(label), server(label)];
            pair.iter_mut().for_each(|it| shared.share(it));
            assert!(Arc::ptr_eq(&pair[0], &pair[1]));
            assert_eq!(pair[0], server(label));
            kept.push(pair);
        }
    }
}
