//! Turns the claims on one server into one conditional write, and that write into their replies.

use std::collections::{BTreeMap, VecDeque};

use jiff::Timestamp;
use muster_model::allocation::Allocation;
use muster_model::labels::{Annotations, LAST_ALLOCATED};
use muster_model::receipt::{self, Receipt};
use muster_model::request::Skipped;
use muster_model::resources::State;
use muster_model::server::Server;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::claim::{Claim, Verdict};
use super::stored::{Stored, allocation_of};
use crate::store::{Object, Revision};

pub(super) struct Batch {
    pub(super) seen: Revision,
    pub(super) patch: Value,
    /// The server once the write has landed.
    pub(super) server: Server,
    members: Vec<Member>,
}

struct Member {
    claim: Claim,
    skipped: Vec<Skipped>,
    /// The server as this claim left it, if a later one may have changed it.
    snapshot: Option<(Server, Annotations)>,
}

impl Batch {
    /// Takes claims from the front of `queue`, and settles those that the server no longer suits.
    /// `None` leaves the queue empty.
    ///
    /// Sharing a write needs the server's `annotations`, to give each claim the reply it would get alone.
    pub(super) fn plan(
        stored: &Stored,
        annotations: Option<&Annotations>,
        queue: &mut VecDeque<Claim>,
        (now, wall): (Instant, Timestamp),
    ) -> Option<Self> {
        let before = &*stored.entry.server;
        let mut server = before.clone();
        // A server that is Ready again starts a new life.
        let mut receipt =
            if server.state == State::Ready { Receipt::default() } else { stored.receipt.clone() };
        let (mut members, mut written) = (Vec::<Member>::new(), Annotations::new());
        let stamp = format!("{wall:.9}");

        while let Some(claim) = queue.pop_front() {
            if !claim.is_wanted(now) {
                continue;
            }
            if stored.entry.withdrawn || !claim.suits(&server) {
                claim.settle(Verdict::Lost);
                continue;
            }
            let has_room = members.len() < receipt::MAX_PER_WRITE;
            if let Some(last) = members.last_mut() {
                let Some(annotations) = annotations.filter(|_| has_room && !last.claim.alone && !claim.alone)
                else {
                    queue.push_front(claim);
                    break;
                };
                last.snapshot =
                    Some((server.clone(), annotations.clone().into_iter().chain(written.clone()).collect()));
            }
            let skipped = claim.request.actions.apply(&mut server);
            written.extend(claim.request.actions.metadata.annotations.clone());
            written.insert(LAST_ALLOCATED.into(), stamp.clone());
            receipt.add(claim.holder);
            members.push(Member { claim, skipped, snapshot: None });
        }
        if members.is_empty() {
            return None;
        }
        written.insert(receipt::ANNOTATION.into(), receipt.to_text());
        Some(Self { seen: stored.revision, patch: patch(before, &server, &written), server, members })
    }

    pub(super) fn is_wanted(&self, now: Instant) -> bool {
        self.members.iter().any(|member| member.claim.is_wanted(now))
    }

    /// Whether `object` shows that this write landed.
    pub(super) fn landed_in(&self, object: &Object) -> bool {
        let receipt = object.annotation(receipt::ANNOTATION).and_then(Receipt::parse);
        receipt.is_some_and(|receipt| self.members.iter().any(|member| receipt.holds(member.claim.holder)))
    }

    pub(super) fn skipped(&self) -> impl Iterator<Item = &Skipped> {
        self.members.iter().flat_map(|member| &member.skipped)
    }

    pub(super) fn grant(self, object: &Object) {
        let allocation = allocation_of(object);
        for Member { claim, skipped, snapshot } in self.members {
            let Some(allocation) = &allocation else {
                claim.settle(Verdict::Lost);
                continue;
            };
            let mut reply = Allocation {
                warnings: skipped.iter().map(Skipped::to_string).collect(),
                ..allocation.clone()
            };
            if let Some((Server { labels, counters, lists, .. }, annotations)) = snapshot {
                reply = Allocation { labels, annotations, counters, lists, ..reply };
            }
            claim.settle(Verdict::Granted(Box::new(reply)));
        }
    }

    pub(super) fn into_claims(self) -> Vec<Claim> {
        self.members.into_iter().map(|member| member.claim).collect()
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
