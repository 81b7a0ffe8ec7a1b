//! The latest decisions, in bounded memory. Each is also one log line. Their reasons are worded when they are read.

mod packed;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use muster_model::admin_api::{Considered, Decision, Verdict, search_digest};
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::request::AllocationRequest;
use packed::{Packed, Text};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::routing::{Latency, LogEntry, Reason};

const MAX_DECISIONS: usize = 10_000;
const MAX_CALLER_BYTES: usize = 200;
const MAX_BYTES: usize = 16 << 20;
/// What a decision takes besides its clusters and its texts.
const OVERHEAD: usize = 512;
/// Under overload most calls are refused. Keeping them all would cost the CPU and the room that the served ones need.
const SHED_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Decisions(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    oldest_first: VecDeque<Arc<Packed>>,
    bytes: usize,
    last_shed: Option<Instant>,
}

pub(crate) struct Entry {
    pub(crate) decision: Decision,
    pub(crate) entries: Vec<LogEntry>,
    /// The [`search_digest`] of its idempotency key. It is never shown.
    key: Option<String>,
}

/// A decision in the making. It is kept when dropped, so also when the caller hangs up.
pub(crate) struct DecisionRecord<'a> {
    decisions: &'a Decisions,
    pub(crate) entry: Entry,
    start: Instant,
    waiting_since: Option<Instant>,
}

impl DecisionRecord<'_> {
    /// Thousands may wait, so it keeps only its first cluster's reason until its next try.
    pub(crate) fn wait(&mut self) {
        self.waiting_since.get_or_insert_with(Instant::now);
        let Entry { entries, decision, .. } = &mut self.entry;
        decision.omitted += entries.len().saturating_sub(1);
        entries.truncate(1);
        entries.shrink_to_fit();
    }

    pub(crate) fn finish(mut self, outcome: &Result<Allocation, Failure>) {
        match outcome {
            Ok(allocation) => {
                self.entry.decision.outcome = "allocated".into();
                self.entry.decision.server = Some(allocation.name.clone());
            }
            Err(failure) => set_failure(&mut self.entry.decision, failure),
        }
    }
}

impl Drop for DecisionRecord<'_> {
    fn drop(&mut self) {
        self.entry.decision.took_ms = millis(self.start.elapsed());
        self.entry.decision.waited_ms = self.waiting_since.map(|it| millis(it.elapsed()));
        let is_shed = self.entry.decision.outcome == FailureKind::Overloaded.as_str();
        if !is_shed || self.decisions.take_turn_for_shed(Instant::now()) {
            self.decisions.push(&mut self.entry);
        }
    }
}

impl Decisions {
    pub(crate) fn begin(
        &self,
        request_id: String,
        request: &AllocationRequest,
        caller: &str,
        key: Option<String>,
    ) -> DecisionRecord<'_> {
        let caller = caller[..caller.floor_char_boundary(MAX_CALLER_BYTES)].into();
        let entry =
            Entry { decision: Decision { caller, ..blank(request_id, request) }, entries: Vec::new(), key };
        DecisionRecord { decisions: self, entry, start: Instant::now(), waiting_since: None }
    }

    /// Newest first. `digest` is the [`search_digest`] of a request id, an idempotency key or a server's name.
    pub(crate) fn find(&self, digest: Option<&str>, limit: usize) -> Vec<Decision> {
        // The search runs on a copy, so that no allocation waits for it.
        let searched = if digest.is_some() { MAX_DECISIONS } else { limit };
        let entries: Vec<_> = self.0.lock().oldest_first.iter().rev().take(searched).cloned().collect();
        let is_wanted = |entry: &&Arc<Packed>| {
            let mut names = [Text::RequestId, Text::Server].into_iter().filter_map(|it| entry.text(it));
            digest.is_none_or(|it| {
                entry.text(Text::Key) == Some(it) || names.any(|name| search_digest(name.as_bytes()) == it)
            })
        };
        entries.iter().filter(is_wanted).take(limit).map(|it| worded(&it.decision(), &it.entries)).collect()
    }

    fn take_turn_for_shed(&self, now: Instant) -> bool {
        let last = &mut self.0.lock().last_shed;
        let is_due = last.is_none_or(|it| now - it >= SHED_INTERVAL);
        if is_due {
            *last = Some(now);
        }
        is_due
    }

    fn push(&self, entry: &mut Entry) {
        entry.log();
        let packed = Arc::new(Packed::new(&entry.decision, entry.key.as_deref(), take(&mut entry.entries)));
        let mut kept = self.0.lock();
        kept.bytes += size(&packed);
        kept.oldest_first.push_back(packed);
        while kept.bytes > MAX_BYTES || kept.oldest_first.len() > MAX_DECISIONS {
            let Some(oldest) = kept.oldest_first.pop_front() else { break };
            kept.bytes -= size(&oldest);
        }
    }
}

impl Entry {
    fn log(&self) {
        let Decision {
            request_id,
            namespace,
            outcome,
            cluster,
            server,
            build,
            took_ms,
            waited_ms,
            message,
            ..
        } = &self.decision;
        let passed_over = || {
            let passed = self
                .entries
                .iter()
                .filter(|it| matches!(it.reason.verdict(), Verdict::Skipped | Verdict::Failed));
            let reasons = Vec::from_iter(passed.map(|it| format!("{}: {}", it.cluster, it.words(None))));
            (!reasons.is_empty()).then(|| reasons.join("; "))
        };
        let (caller, selectors) = (&self.decision.caller, &self.decision.selectors);
        let error = Some(message).filter(|message| !message.is_empty());
        // Log filters name this target.
        tracing::info!(target: "muster_gateway::decisions", request_id, caller, namespace, selectors, outcome, cluster, server, build,
            took_ms, waited_ms, passed_over = passed_over(), error, "decided");
    }
}

fn size(kept: &Packed) -> usize {
    let texts = kept.entries.iter().map(|it| match &it.reason {
        Reason::Failed { failure, .. } => it.cluster.len() + failure.message.len(),
        _ => it.cluster.len(),
    });
    OVERHEAD + size_of_val(&*kept.entries) + texts.sum::<usize>() + kept.text_bytes()
}

pub(super) fn blank(request_id: String, request: &AllocationRequest) -> Decision {
    let namespace = request.namespace.chars().take(63).collect();
    Decision {
        request_id,
        at: Timestamp::now(),
        namespace,
        selectors: request.selectors_in_short(),
        outcome: "cancelled".into(),
        ..Decision::default()
    }
}

pub(super) fn set_failure(decision: &mut Decision, failure: &Failure) {
    decision.outcome = failure.kind.as_str().into();
    decision.message.clone_from(&failure.message);
}

pub(super) fn worded(decision: &Decision, entries: &[LogEntry]) -> Decision {
    let word = |it: &LogEntry| Considered {
        cluster: it.cluster.to_string(),
        verdict: it.reason.verdict(),
        reason: it.words(decision.server.as_deref()).to_string(),
        took_ms: it.took.map(millis),
        latency_ms: if let Latency::Worst(worst) = it.latency { Some(worst.0) } else { None },
    };
    Decision { clusters: entries.iter().map(word).collect(), ..decision.clone() }
}

/// To a hundredth.
pub(super) fn millis(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e5).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_refusals_leaves_samples_and_pushes_nothing_out() {
        let decisions = Decisions::default();
        let request = AllocationRequest::any_ready("default");
        decisions.begin("served".into(), &request, "", None).finish(&Ok(Allocation::default()));
        for _ in 0..2 {
            for _ in 0..MAX_DECISIONS {
                let busy = Err(Failure::new(FailureKind::Overloaded, "busy"));
                decisions.begin("shed".into(), &request, "", None).finish(&busy);
            }
            tokio::time::advance(SHED_INTERVAL).await;
        }
        let kept = Vec::from_iter(decisions.find(None, 10).into_iter().map(|it| it.request_id));
        assert_eq!(kept, ["shed", "shed", "served"]);
    }

    #[test]
    fn a_decision_is_found_three_ways_until_newer_ones_push_it_out() {
        let decisions = Decisions::default();
        let record = |decision, key| decisions.push(&mut Entry { decision, entries: Vec::new(), key });
        let first =
            Decision { request_id: "id".into(), server: Some("server".into()), ..Decision::default() };
        record(first, Some(search_digest(b"key")));
        let found = |text: &str| decisions.find(Some(&search_digest(text.as_bytes())), 10).len();
        assert_eq!(["id", "server", "key", "other"].map(found), [1, 1, 1, 0]);

        (0..MAX_DECISIONS).for_each(|_| record(Decision::default(), None));
        assert_eq!((found("id"), decisions.find(None, usize::MAX).len()), (0, MAX_DECISIONS));
        (0..20).for_each(|_| record(Decision { message: "x".repeat(1 << 20), ..Decision::default() }, None));
        assert_eq!(decisions.find(None, usize::MAX).len(), 15);
    }
}
