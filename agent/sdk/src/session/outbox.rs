//! Takes changes through conflicts, doubt and refusal to the store, each at most once.

use std::collections::VecDeque;
use std::mem::take;

use jiff::Timestamp;
use muster_model::resources::GameServer;
use serde_json::{Value, json};

use super::changes::Changes;

/// Names the latest write that must not be repeated, for when its answer is lost.
const WRITE_ID: &str = "muster.dev/sdk-write";

#[derive(Default)]
pub(super) struct Outbox {
    sent: Option<Write>,
    /// The parts of a refused write. Each is tried alone, so that only the one at fault is lost.
    suspects: VecDeque<Changes>,
    pub(super) pending: Changes,
}

struct Write {
    changes: Changes,
    patch: Value,
    /// The only version on which the patch can succeed.
    base: Option<String>,
    id: Option<String>,
    is_suspect: bool,
    is_in_doubt: bool,
}

impl Write {
    fn shows_in(&self, stored: &GameServer) -> bool {
        let id = stored.metadata.annotations.as_ref().and_then(|all| all.get(WRITE_ID));
        id.is_some() && id == self.id.as_ref()
    }
}

impl Outbox {
    pub(super) fn is_empty(&self) -> bool {
        self.sent.is_none() && self.suspects.is_empty() && self.pending.is_empty()
    }

    /// Whether some changes have been sent and are not settled.
    pub(super) fn is_retrying(&self) -> bool {
        self.sent.is_some() || !self.suspects.is_empty()
    }

    /// What goes before the pending changes and is not yet in `stored`, oldest first.
    pub(super) fn under_way(&self, stored: &GameServer) -> impl Iterator<Item = &Changes> {
        let sent = self.sent.as_ref().filter(|write| !write.shows_in(stored));
        sent.map(|write| &write.changes).into_iter().chain(&self.suspects)
    }

    pub(super) fn unwritten(&self, stored: &GameServer) -> impl Iterator<Item = &Changes> {
        self.under_way(stored).chain([&self.pending])
    }

    pub(super) fn observe(&mut self, stored: &GameServer) {
        let sent = self.sent.iter_mut().map(|write| &mut write.changes);
        let all = sent.chain(&mut self.suspects).chain([&mut self.pending]);
        all.filter_map(|changes| changes.state.as_mut()).for_each(|wish| wish.observe(stored));
    }

    /// A later version settles a write that got no success: it is in that version, or never will be.
    /// True if this settled one.
    pub(super) fn settle(&mut self, stored: &GameServer) -> bool {
        let Some(write) = self.sent.take_if(|write| write.base != stored.metadata.resource_version) else {
            return false;
        };
        match write {
            _ if write.shows_in(stored) => {}
            Write { is_suspect: true, changes, .. } => self.suspects.push_front(changes),
            Write { mut changes, .. } => {
                changes.absorb(take(&mut self.pending));
                for (name, list) in stored.status.iter().flat_map(|status| &status.lists) {
                    changes.lists.entry(name.clone()).and_modify(|edit| edit.trim(list));
                }
                self.pending = changes;
            }
        }
        true
    }

    /// The unsettled patch again, or else a new one. `None` if the next changes turn out to change nothing.
    pub(super) fn next_patch(&mut self, stored: &GameServer, now: Timestamp) -> Option<Value> {
        if self.sent.is_none() {
            let is_suspect = !self.suspects.is_empty();
            let changes = self.suspects.pop_front().unwrap_or_else(|| take(&mut self.pending));
            let mut patch = changes.patch(stored, now)?;
            let base = stored.metadata.resource_version.clone();
            patch["metadata"]["resourceVersion"] = json!(base);
            let id = (!changes.is_repeatable())
                .then(|| format!("{}.{}", base.as_deref().unwrap_or_default(), now.subsec_nanosecond()));
            if let Some(id) = &id {
                patch["metadata"]["annotations"][WRITE_ID] = json!(id);
            }
            self.sent = Some(Write { changes, patch, base, id, is_suspect, is_in_doubt: false });
        }
        self.sent.as_ref().map(|write| write.patch.clone())
    }

    pub(super) fn written(&mut self) {
        self.sent = None;
    }

    pub(super) fn doubted(&mut self) {
        if let Some(write) = &mut self.sent {
            write.is_in_doubt = true;
        }
    }

    pub(super) fn refused(&mut self) {
        let Some(write) = self.sent.take() else { return };
        let parts = write.changes.split();
        if parts.len() > 1 {
            // The refusal of a repeat says nothing of the first try.
            self.suspects.extend(parts.into_iter().filter(|part| part.is_repeatable() || !write.is_in_doubt));
        }
    }
}
