//! The link names that a gateway's policies use, each with a pool for every set of credentials.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rand::seq::IteratorRandom;

use super::greeting::{Greeting, Verdict};
use super::pool::{Pool, PoolConnector};
use crate::{Channel, ClientSecurity, LinkName};

/// What a [`LinkListener`](crate::LinkListener) fills, and channels draw on. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Links(Arc<Mutex<Pools>>);

#[derive(Debug, Default)]
struct Pools {
    by_name: HashMap<LinkName, Vec<Weak<Pool>>>,
    added_since_sweep: usize,
}

impl Links {
    /// A channel to the agent that proves to be `name`. Links are accepted for it while it lives.
    pub fn channel(&self, name: LinkName, security: ClientSecurity) -> Channel {
        let pool = Arc::new(Pool::new(name.clone(), security));
        let mut pools = self.0.lock();
        pools.added_since_sweep += 1;
        if 2 * pools.added_since_sweep > pools.by_name.len() {
            pools.added_since_sweep = 0;
            pools.by_name.retain(|_, same_name| {
                same_name.retain(|pool| pool.strong_count() > 0);
                !same_name.is_empty()
            });
        }
        pools.by_name.entry(name).or_default().push(Arc::downgrade(&pool));
        Channel::with_connector(PoolConnector(pool))
    }

    /// The pool to try this connection for. It is drawn by chance, so that credentials which always fail cannot
    /// use up every connection.
    pub(super) fn pool_for(&self, greeting: &Greeting) -> Result<Arc<Pool>, Verdict> {
        let named = self.0.lock().by_name.get(&greeting.name).cloned().unwrap_or_default();
        let named = Vec::from_iter(named.iter().filter_map(Weak::upgrade));
        let refusal = if named.is_empty() { Verdict::UnknownName } else { Verdict::Spare };
        named.into_iter().filter(|pool| pool.wants(greeting.agent)).choose(&mut rand::rng()).ok_or(refusal)
    }

    pub(super) fn open_links(&self) -> usize {
        let pools = Vec::from_iter(self.0.lock().by_name.values().flatten().filter_map(Weak::upgrade));
        pools.iter().map(|pool| pool.open_links()).sum()
    }
}
