//! The stored servers in the order of their names, for listings.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use muster_model::server::Server;

use super::AllocationCache;
use crate::allocator::stored::Location;
use crate::store::Key;

/// Cheap to make, so that the cache's lock is held briefly.
pub(in crate::allocator) struct Row {
    pub(in crate::allocator) name: Arc<str>,
    pub(in crate::allocator) node: Arc<str>,
    pub(in crate::allocator) server: Arc<Server>,
    pub(in crate::allocator) location: Arc<Location>,
}

impl AllocationCache {
    /// The next servers of that key's namespace.
    pub(in crate::allocator) fn rows_after(&self, after: &Key, count: usize) -> Vec<Row> {
        let keys = self.names.range((Excluded(after), Unbounded));
        let rows = keys.take_while(|key| key.namespace == after.namespace).filter_map(|key| {
            let stored = &self.records.get(key)?.stored;
            Some(Row {
                name: key.name.clone(),
                node: stored.entry.node.clone(),
                server: stored.entry.server.clone(),
                location: stored.location.clone(),
            })
        });
        rows.take(count).collect()
    }
}
