//! Turns what is asked of one server into one conditional write, and that write into replies.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use jiff::Timestamp;
use muster_model::allocation::Allocation;
use muster_model::attempt::{Holder, StoredKey};
use muster_model::labels::{Annotations, LAST_ALLOCATED};
use muster_model::receipt::{self, Receipt};
use muster_model::request::Skipped;
use muster_model::resources::State;
use muster_model::server::Server;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::claim::{Claim, ClaimOutcome};
use super::entry::Entry;
use super::stored::{Stored, allocation_of};
use crate::store::{Object, Revision};

pub(super) struct Batch {
    pub(super) seen: Revision,
    pub(super) patch: Value,
    /// The server once the write has landed.
    pub(super) server: Server,
    members: Vec<Member>,
}

/// The holders that a write takes off the receipt.
pub(super) struct Departures<'a> {
    /// What they took is given back.
    pub(super) abandoned: &'a [Holder],
    /// What they took is theirs for good.
    pub(super) answered: &'a [Holder],
}

struct Member {
    claim: Claim,
    skipped: Vec<Skipped>,
    /// The server as this claim left it, if a later one may have changed it.
    snapshot: Option<(Server, Annotations)>,
}

/// The server as the claims so far leave it.
struct Draft {
    server: Server,
    receipt: Receipt,
    written: Annotations,
    now: Timestamp,
}

impl Batch {
    /// Takes claims from the front of `queue`, settles those that the server no longer suits, and then
    /// gives up the `abandoned` holders. `None` means that there is nothing to write, and the queue is empty.
    ///
    /// Sharing a write needs the server's `annotations`, to give each claim the reply it would get alone.
    pub(super) fn plan(
        stored: &Stored,
        annotations: Option<&Annotations>,
        queue: &mut VecDeque<Claim>,
        Departures { abandoned, answered }: Departures<'_>,
        write_time: Duration,
        (now, wall): (Instant, Timestamp),
    ) -> Option<Self> {
        let before = &*stored.entry.server;
        let mut draft = Draft {
            server: before.clone(),
            receipt: stored.receipt.clone(),
            written: Annotations::new(),
            now: wall,
        };
        draft.receipt.forget(answered);
        let mut members = Vec::<Member>::new();

        while let Some(claim) = queue.pop_front() {
            if !claim.is_wanted(now) {
                continue;
            }
            if let Some(outcome) = draft.objection(&claim, &stored.entry) {
                claim.settle(outcome);
                continue;
            }
            // A burst is admitted before it can be measured, so this is the last moment to refuse.
            if members.is_empty()
                && claim.request.deadline < now + write_time
                && draft.known_key(&claim).is_none()
            {
                claim.settle(ClaimOutcome::Busy(write_time));
                continue;
            }
            let has_room = members.len() < receipt::MAX_PER_WRITE;
            if let Some(last) = members.last_mut() {
                let Some(annotations) = annotations.filter(|_| has_room && !last.claim.alone && !claim.alone)
                else {
                    queue.push_front(claim);
                    break;
                };
                let annotations = annotations.clone().into_iter().chain(draft.written.clone());
                last.snapshot = Some((draft.server.clone(), annotations.collect()));
            }
            members.push(Member { skipped: draft.admit(&claim), claim, snapshot: None });
        }
        if members.is_empty() && abandoned.is_empty() {
            return None;
        }
        abandoned.iter().for_each(|holder| draft.receipt.give_up(*holder, &mut draft.server));
        draft.receipt.seal(before, &draft.server, &stored.marks);

        let Draft { server, receipt, mut written, .. } = draft;
        written.insert(receipt::ANNOTATION.into(), receipt.to_text());
        Some(Self { seen: stored.revision, patch: patch(before, &server, &written), server, members })
    }

    pub(super) fn is_wanted(&self, now: Instant) -> bool {
        self.members.iter().any(|member| member.claim.is_wanted(now))
    }

    /// Whether `object` shows that this write landed.
    pub(super) fn landed_in(&self, object: &Object) -> bool {
        let receipt = object.annotation(receipt::ANNOTATION).and_then(Receipt::parse);
        receipt.is_some_and(|receipt| {
            self.claims()
                .any(|claim| receipt.delivery_of(claim.request.holder) == Some(claim.request.delivery))
        })
    }

    pub(super) fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.members.iter().map(|member| &member.claim)
    }

    pub(super) fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.members.iter().flat_map(|member| &member.skipped)
    }

    pub(super) fn grant(self, object: &Object) {
        let allocation = allocation_of(object);
        for Member { claim, skipped, snapshot } in self.members {
            let Some(allocation) = &allocation else {
                claim.settle(ClaimOutcome::Lost);
                continue;
            };
            let warnings = skipped.iter().map(Skipped::to_string).collect();
            let mut reply = Allocation { warnings, ..allocation.clone() };
            if let Some((Server { labels, counters, lists, .. }, annotations)) = snapshot {
                reply = Allocation { labels, annotations, counters, lists, ..reply };
            }
            claim.settle(ClaimOutcome::Granted(Box::new(reply)));
        }
    }

    pub(super) fn into_claims(self) -> Vec<Claim> {
        self.members.into_iter().map(|member| member.claim).collect()
    }
}

impl Draft {
    /// The claim's key if this server already has it, and whether it came with the same request.
    fn known_key(&self, claim: &Claim) -> Option<(StoredKey, bool)> {
        let asked = claim.request.key.filter(|_| self.server.state == State::Allocated)?;
        self.receipt.find_key(asked.key, self.now).map(|known| (known.key, known.request == asked.request))
    }

    fn objection(&self, claim: &Claim, entry: &Entry) -> Option<ClaimOutcome> {
        let has_arrived = self.receipt.holds(claim.request.holder)
            || self.receipt.delivery_of(claim.request.holder).is_some();
        match self.known_key(claim) {
            _ if entry.has_ended() => Some(ClaimOutcome::Gone),
            _ if self.server.state == State::Allocated && has_arrived => Some(ClaimOutcome::Repeated),
            // A key keeps its server while the node is away, since any other would be its second.
            Some((_, is_same_request)) => (!is_same_request).then_some(ClaimOutcome::KeyMisused),
            None => (!entry.is_candidate() || !claim.suits(&self.server)).then_some(ClaimOutcome::Lost),
        }
    }

    fn admit(&mut self, claim: &Claim) -> Vec<Skipped> {
        let (request, actions) = (&claim.request, &claim.request.body.actions);
        let mut skipped = Vec::new();
        if let Some((key, _)) = self.known_key(claim) {
            self.receipt.replay(request.holder, key);
        } else {
            skipped = self.receipt.allocate(&mut self.server, actions, request.holder, request.key, self.now);
            self.written.extend(actions.metadata.annotations.clone());
            self.written.insert(LAST_ALLOCATED.into(), self.receipt.stamp().into());
        }
        self.receipt.note(request.holder, request.delivery, &request.replaces);
        skipped
    }
}

/// Names only what changed, so that fields unknown to Muster survive.
fn patch(before: &Server, after: &Server, annotations: &Annotations) -> Value {
    let mut patch = json!({ "metadata": { "annotations": annotations }, "status": { "state": after.state } });
    for (part, field, changed) in [
        ("metadata", "labels", changed(&before.labels, &after.labels)),
        ("status", "counters", changed(&before.counters, &after.counters)),
        ("status", "lists", changed(&before.lists, &after.lists)),
    ] {
        if !changed.is_empty() {
            patch[part][field] = changed.into();
        }
    }
    patch
}

fn changed<T: PartialEq + serde::Serialize>(
    before: &BTreeMap<String, T>,
    after: &BTreeMap<String, T>,
) -> serde_json::Map<String, Value> {
    let differing = after.iter().filter(|(key, value)| before.get(*key) != Some(value));
    differing.map(|(key, value)| (key.clone(), json!(value))).collect()
}
