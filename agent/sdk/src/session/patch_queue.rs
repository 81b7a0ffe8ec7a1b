//! The changes and claims that wait to be written. Each is stored at most once, however its patch fails.

use std::collections::VecDeque;
use std::mem::take;

use jiff::Timestamp;
use muster_model::resources::GameServer;
use serde_json::{Value, json};

use super::changes::Changes;
use super::claim::{ClaimId, ClaimKind, ClaimReply, Mutation, SdkClaim};
use super::desired_state::last_allocated;
use super::draft::ServerDraft;
use super::mode::Mode;
use super::refusals::{Result, failed_precondition, outcome_unknown, unavailable};
use super::sdk_counts::{self, SDK_COUNTS};

/// Names the latest write that must not be repeated, for when its answer is lost.
const WRITE_ID: &str = "muster.dev/sdk-write";
const MAX_WAITING_CLAIMS: usize = 1024;

#[derive(Default)]
pub(super) struct PatchQueue {
    sent: Option<Write>,
    /// The parts of a refused write. Each is tried alone, so that only the one at fault is lost.
    isolated: VecDeque<Changes>,
    pub(super) pending: Changes,
    /// The claims that no write holds yet, oldest first.
    waiting: Vec<SdkClaim>,
    pub(super) last_claim: ClaimId,
}

struct Write {
    changes: Changes,
    claims: Vec<SdkClaim>,
    patch: Value,
    /// What the patch makes of its base.
    result: GameServer,
    /// The only version on which the patch can succeed.
    base: Option<String>,
    id: Option<String>,
    is_isolated: bool,
    is_in_flight: bool,
    is_in_doubt: bool,
    /// A claim in it was withdrawn, so `patch` is now one that only moves the version on. Whichever of the two
    /// is stored, the other never can be.
    is_fenced: bool,
}

impl Write {
    fn shows_in(&self, stored: &GameServer) -> bool {
        let id = stored.metadata.annotations.as_ref().and_then(|all| all.get(WRITE_ID));
        id.is_some() && id == self.id.as_ref()
    }

    fn is_withdrawn(&self) -> bool {
        !self.claims.iter().all(SdkClaim::is_awaited)
    }

    fn fence(&mut self) {
        let annotations = json!({ WRITE_ID: format!("not.{}", self.id.as_deref().unwrap_or_default()) });
        self.patch = json!({ "metadata": { "resourceVersion": self.base, "annotations": annotations } });
        self.is_fenced = true;
    }
}

impl PatchQueue {
    pub(super) fn is_empty(&self) -> bool {
        !self.is_retrying() && self.pending.is_empty() && self.waiting.is_empty()
    }

    /// Whether some changes have been sent and are not settled.
    fn is_retrying(&self) -> bool {
        self.sent.is_some() || !self.isolated.is_empty()
    }

    /// Whether the next write should not wait for the rate limit.
    pub(super) fn is_urgent(&self) -> bool {
        self.is_retrying() || self.pending.state.is_some() || !self.waiting.is_empty()
    }

    /// What is not yet in `stored`, oldest first.
    pub(super) fn unwritten(&self, stored: &GameServer) -> impl Iterator<Item = &Changes> {
        let sent = self.sent.as_ref().filter(|write| !write.shows_in(stored));
        sent.map(|write| &write.changes).into_iter().chain(&self.isolated).chain([&self.pending])
    }

    /// The claims that have no answer yet.
    pub(super) fn claims(&self) -> impl Iterator<Item = &SdkClaim> {
        self.sent.iter().flat_map(|write| &write.claims).chain(&self.waiting)
    }

    fn claims_mut(&mut self) -> impl Iterator<Item = &mut SdkClaim> {
        self.sent.iter_mut().flat_map(|write| &mut write.claims).chain(&mut self.waiting)
    }

    pub(super) fn add_claim(&mut self, kind: ClaimKind, mutation: Mutation) -> Result<(ClaimId, ClaimReply)> {
        self.waiting.retain(SdkClaim::is_awaited);
        if self.claims().filter(|claim| claim.is_awaited()).count() >= MAX_WAITING_CLAIMS {
            return Err(unavailable(format_args!("{MAX_WAITING_CLAIMS} calls are waiting already")));
        }
        self.last_claim.0 += 1;
        let (claim, answer) = SdkClaim::new(self.last_claim, kind, mutation);
        self.waiting.push(claim);
        Ok((self.last_claim, answer))
    }

    pub(super) fn replace_state_claims(&mut self) {
        self.claims_mut().filter(|claim| claim.kind.is_state()).for_each(SdkClaim::replace);
    }

    /// The `last-allocated` value of the game's own Allocate, while its write is under way.
    pub(super) fn own_last_allocated(&self) -> Option<&String> {
        let write = self.sent.as_ref()?;
        last_allocated(&write.result)
            .filter(|_| write.claims.iter().any(|it| it.kind == ClaimKind::Allocation))
    }

    pub(super) fn may_have_stored(&self, id: ClaimId) -> bool {
        let unsure = self.sent.as_ref().filter(|write| write.is_in_flight || write.is_in_doubt);
        unsure.is_some_and(|write| write.claims.iter().any(|claim| claim.id == id))
    }

    /// Takes note of the step from one stored version to the next.
    pub(super) fn observe(&mut self, before: &GameServer, after: &GameServer) {
        match self.sent.as_mut().filter(|write| write.shows_in(after) && !write.shows_in(before)) {
            Some(write) => {
                write.claims.drain(..).for_each(SdkClaim::answer);
                self.waiting.iter_mut().for_each(|claim| claim.observe(&write.result, after));
            }
            None => self.claims_mut().for_each(|claim| claim.observe(before, after)),
        }
        let sent = self.sent.iter_mut().map(|write| &mut write.changes);
        let all = sent.chain(&mut self.isolated).chain([&mut self.pending]);
        all.filter_map(|changes| changes.state.as_mut()).for_each(|desired| desired.observe(after));
    }

    /// A later version settles a write that got no success: it is in that version, or never will be.
    /// True if this settled one.
    pub(super) fn settle(&mut self, stored: &GameServer) -> bool {
        let Some(write) = self.sent.take_if(|write| write.base != stored.metadata.resource_version) else {
            return false;
        };
        if !write.shows_in(stored) {
            self.requeue(write, stored);
        }
        true
    }

    /// For a write that was not stored, and never will be.
    fn requeue(&mut self, Write { mut changes, claims, is_isolated, .. }: Write, stored: &GameServer) {
        self.waiting.splice(..0, claims);
        if is_isolated {
            self.isolated.push_front(changes);
        } else {
            changes.absorb(take(&mut self.pending));
            changes.trim(stored);
            self.pending = changes;
        }
    }

    /// The unsettled patch again, or else a new one. `None` if the next changes turn out to change nothing.
    pub(super) fn next_patch(&mut self, stored: &GameServer, now: Timestamp) -> Option<Value> {
        if let Some(write) = self.sent.take_if(|write| write.is_withdrawn() && !write.is_in_doubt) {
            self.requeue(write, stored);
        }
        if self.sent.is_none() {
            self.sent = self.next_write(stored, now);
        }
        let write = self.sent.as_mut()?;
        if write.is_withdrawn() && write.is_in_doubt {
            write.fence();
        }
        write.is_in_flight = true;
        Some(write.patch.clone())
    }

    fn next_write(&mut self, stored: &GameServer, now: Timestamp) -> Option<Write> {
        let is_isolated = !self.isolated.is_empty();
        let (changes, mut claims) = match self.isolated.pop_front() {
            Some(changes) => (changes, Vec::new()),
            None => (take(&mut self.pending), take(&mut self.waiting)),
        };
        claims.retain(SdkClaim::is_awaited);
        let mut draft = ServerDraft::new(stored, [&changes], Mode::Cluster, now);
        claims.iter_mut().for_each(|claim| claim.evaluate(&mut draft));

        let base = stored.metadata.resource_version.clone();
        let id = (draft.needs_id())
            .then(|| format!("{}.{}", base.as_deref().unwrap_or_default(), now.subsec_nanosecond()));
        match &id {
            Some(id) => {
                let counts = (!draft.touched.is_empty())
                    .then(|| sdk_counts::annotation(&draft.server, &draft.touched, &draft.arrivals, id));
                let annotations = draft.server.metadata.annotations.get_or_insert_default();
                annotations.insert(WRITE_ID.into(), id.clone());
                annotations.extend(counts.map(|counts| (SDK_COUNTS.into(), counts)));
            }
            // No claim changed anything, so their results do not depend on the write.
            None => claims.drain(..).for_each(SdkClaim::answer),
        }
        let mut patch = draft.patch(stored)?;
        patch["metadata"]["resourceVersion"] = json!(base);
        Some(Write {
            changes,
            claims,
            patch,
            result: draft.server,
            base,
            id,
            is_isolated,
            is_in_flight: false,
            is_in_doubt: false,
            is_fenced: false,
        })
    }

    /// Call it once the answer has been observed. A fence's write is left for `settle`.
    pub(super) fn written(&mut self) {
        if let Some(write) = self.sent.take_if(|write| !write.is_fenced) {
            write.claims.into_iter().for_each(SdkClaim::answer);
        }
    }

    /// The patch in flight was not stored.
    pub(super) fn failed(&mut self) {
        if let Some(write) = &mut self.sent {
            write.is_in_flight = false;
        }
    }

    pub(super) fn mark_in_doubt(&mut self) {
        if let Some(write) = &mut self.sent {
            (write.is_in_flight, write.is_in_doubt) = (false, true);
        }
    }

    pub(super) fn refused(&mut self, reason: &str) {
        let Some(Write { changes, claims, is_in_doubt, .. }) = self.sent.take() else { return };
        let parts = changes.split();
        let has_several_parts = parts.len() + usize::from(!claims.is_empty()) > 1;
        // A retry was refused, but the first try may still have been stored.
        if has_several_parts {
            self.isolated.extend(parts.into_iter().filter(|part| part.is_repeatable() || !is_in_doubt));
        }
        if is_in_doubt {
            claims.into_iter().for_each(|claim| claim.refuse(outcome_unknown()));
        } else if has_several_parts {
            self.waiting.splice(..0, claims);
        } else {
            let refusal = failed_precondition(format_args!("the API server refused the write: {reason}"));
            claims.into_iter().for_each(|claim| claim.refuse(refusal.clone()));
        }
    }
}
