//! The latest decisions, in bounded memory. Each is also one log line.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use muster_model::admin_api::{Decision, Verdict, search_digest};
use parking_lot::Mutex;

const MAX_DECISIONS: usize = 10_000;
const MAX_BYTES: usize = 16 << 20;
/// What an entry takes besides its texts.
const OVERHEAD: usize = 128;

#[derive(Default)]
pub(crate) struct Decisions(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    oldest_first: VecDeque<Arc<Entry>>,
    bytes: usize,
}

struct Entry {
    decision: Decision,
    /// The [`search_digest`] of its idempotency key. It is never shown.
    key: Option<String>,
}

impl Decisions {
    pub(crate) fn record(&self, decision: Decision, key: Option<String>) {
        log(&decision);
        let mut kept = self.0.lock();
        kept.bytes += size(&decision);
        kept.oldest_first.push_back(Arc::new(Entry { decision, key }));
        while kept.bytes > MAX_BYTES || kept.oldest_first.len() > MAX_DECISIONS {
            let Some(oldest) = kept.oldest_first.pop_front() else { break };
            kept.bytes -= size(&oldest.decision);
        }
    }

    /// Newest first. `digest` is that of a request id, an idempotency key or a server's name.
    pub(crate) fn find(&self, digest: Option<&str>, limit: usize) -> Vec<Decision> {
        // The search runs on a copy, so that no allocation waits for it.
        let searched = if digest.is_some() { MAX_DECISIONS } else { limit };
        let entries: Vec<_> = self.0.lock().oldest_first.iter().rev().take(searched).cloned().collect();
        let is_wanted = |entry: &&Arc<Entry>| {
            let mut names = [&entry.decision.request_id].into_iter().chain(&entry.decision.server);
            digest.is_none_or(|it| {
                entry.key.as_deref() == Some(it) || names.any(|name| search_digest(name.as_bytes()) == it)
            })
        };
        entries.iter().filter(is_wanted).take(limit).map(|entry| entry.decision.clone()).collect()
    }
}

fn log(decision: &Decision) {
    let Decision { request_id, namespace, outcome, cluster, server, took_ms, .. } = decision;
    let passed_over = || {
        let passed =
            decision.clusters.iter().filter(|it| matches!(it.verdict, Verdict::Skipped | Verdict::Failed));
        let reasons: Vec<_> = passed.map(|it| format!("{}: {}", it.cluster, it.reason)).collect();
        Some(reasons.join("; ")).filter(|text| !text.is_empty())
    };
    let error = Some(&decision.message).filter(|message| !message.is_empty());
    tracing::info!(
        request_id,
        namespace,
        outcome,
        cluster,
        server,
        took_ms,
        passed_over = passed_over(),
        error,
        "decided"
    );
}

fn size(decision: &Decision) -> usize {
    let clusters: usize =
        decision.clusters.iter().map(|it| OVERHEAD + it.cluster.len() + it.reason.len()).sum();
    4 * OVERHEAD + clusters + decision.message.len() + decision.server.as_ref().map_or(0, String::len)
}

/// To a hundredth.
pub(crate) fn millis(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e5).round() / 100.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_is_found_three_ways_until_newer_ones_push_it_out() {
        let decisions = Decisions::default();
        let first =
            Decision { request_id: "id".into(), server: Some("server".into()), ..Decision::default() };
        decisions.record(first, Some(search_digest(b"key")));
        let found = |text: &str| decisions.find(Some(&search_digest(text.as_bytes())), 10).len();
        assert_eq!(["id", "server", "key", "other"].map(found), [1, 1, 1, 0]);

        (0..MAX_DECISIONS).for_each(|_| decisions.record(Decision::default(), None));
        assert_eq!((found("id"), decisions.find(None, usize::MAX).len()), (0, MAX_DECISIONS));
        (0..20).for_each(|_| {
            decisions.record(Decision { message: "x".repeat(1 << 20), ..Decision::default() }, None)
        });
        assert_eq!(decisions.find(None, usize::MAX).len(), 15);
    }
}
