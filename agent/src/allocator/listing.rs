//! Lists servers from the cache, a slice at a time, so that allocations go on between the slices.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use http::Extensions;
use muster_model::allocation::{Failure, FailureKind};
use muster_model::labels::FLEET_LABEL;
use muster_model::listing::{ListedServer, Page, PageRequest, state_name};
use muster_model::report::AgentProblem;
use muster_proto::allocation::{Callers, ConcurrencyLimit};
use muster_proto::servers::Service;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::cache::Row;
use super::core::Core;
use crate::store::Key;

const MAX_LISTINGS: usize = 16;
/// Servers copied in one hold of the cache's lock.
pub(super) const SLICE: usize = 128;
const PAUSE: Duration = Duration::from_millis(1);
/// A page ends here even if it is not full, so that a rare filter in a large cluster meets no deadline.
const SLICES_PER_PAGE: usize = 64;
/// A page is encoded in one go, while its thread serves no other call. A smaller one would cost far regions round trips.
const MAX_PAGE: usize = 1000;

pub(super) struct Lister {
    core: Arc<Core>,
    callers: Callers,
    listings: ConcurrencyLimit,
    /// Held over a slice and its pause, so that many listings cost no more than one.
    turn: Mutex<()>,
}

impl Lister {
    pub(super) fn new(core: Arc<Core>, callers: Callers) -> Self {
        let listings = ConcurrencyLimit::new(MAX_LISTINGS, "are already listing the agent's servers");
        Self { core, callers, listings, turn: Mutex::new(()) }
    }

    async fn slice(&self, after: &Key) -> Vec<Row> {
        let _turn = self.turn.lock().await;
        sleep(PAUSE).await;
        self.core.slice(|cache, _| cache.rows_after(after, SLICE))
    }
}

#[async_trait]
impl Service for Lister {
    async fn list(&self, request: PageRequest, extensions: &Extensions) -> Result<Page, Failure> {
        let caller = extensions.get();
        self.callers.authorize(caller, &request.namespace)?;
        let _permit = self.listings.try_acquire(self.callers.access(caller).flow(caller))?;
        if matches!(self.core.problem(), Some(AgentProblem::Stalled | AgentProblem::StaleWatch)) {
            let message = "the agent does not hear from its API server, so its list would be out of date";
            return Err(Failure::new(FailureKind::Unavailable, message));
        }
        let mut last = Key::new(&request.namespace, &request.after);
        let (mut servers, mut weight) = (Vec::new(), 0);
        'page: for _ in 0..SLICES_PER_PAGE {
            let rows = self.slice(&last).await;
            let is_last_slice = rows.len() < SLICE;
            for row in rows {
                if request.filter.matches(&row.name, &row.server) {
                    if weight >= request.limit.min(MAX_PAGE) {
                        break 'page;
                    }
                    let server = listed(&row);
                    weight += server.weight();
                    servers.push(server);
                }
                last.name = row.name;
            }
            if is_last_slice {
                return Ok(Page { servers, next: None });
            }
        }
        Ok(Page { servers, next: Some(last.name.to_string()) })
    }
}

fn listed(row: &Row) -> ListedServer {
    ListedServer {
        name: row.name.to_string(),
        state: state_name(row.server.state),
        address: row.location.address.to_string(),
        ports: row.location.ports.to_vec(),
        fleet: row.server.labels.get(FLEET_LABEL).cloned().unwrap_or_default(),
        node: row.node.to_string(),
        labels: row.server.labels.clone(),
    }
}
