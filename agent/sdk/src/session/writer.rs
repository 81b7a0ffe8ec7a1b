//! The one task that writes: when it does, and what it makes of each answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::cache::ServerCache;
use super::shared::SessionState;
use crate::{Handle, PatchError};

const PATCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The gap before a change of state or a claim, and before the first retry.
const SHORT_GAP: Duration = Duration::from_millis(50);
const LONGEST_RETRY_GAP: Duration = Duration::from_secs(2);

pub(super) struct Writer {
    shared: Arc<SessionState>,
    interval: Duration,
    last_write: Option<Instant>,
    /// Failures since the store last moved on.
    failures: u32,
}

enum WriterStep {
    Send(Value),
    Wait(Option<Instant>),
}

impl Writer {
    pub(super) fn new(shared: Arc<SessionState>, interval: Duration) -> Self {
        Self { shared, interval, last_write: None, failures: 0 }
    }

    pub(super) async fn run(mut self, handle: Arc<dyn Handle>) {
        loop {
            match self.step(Instant::now()) {
                WriterStep::Send(patch) => self.send(&*handle, patch).await,
                WriterStep::Wait(deadline) => self.shared.wait_for_work(deadline).await,
            }
        }
    }

    fn step(&mut self, now: Instant) -> WriterStep {
        let mut cache = self.shared.cache.lock();
        let stored = cache.stored.clone();
        if cache.queue.settle(&stored) {
            (self.last_write, self.failures) = (None, 0);
        }
        cache.expire(now);
        if cache.is_orphaned {
            cache.queue = Default::default();
        }
        while !cache.queue.is_empty() {
            let due = self.last_write.map_or(Some(now), |last| last.checked_add(self.gap(&cache)));
            if due.is_none_or(|due| due > now) {
                return WriterStep::Wait(due.into_iter().chain(cache.expiry()).min());
            }
            if let Some(patch) = cache.queue.next_patch(&stored, Timestamp::now()) {
                return WriterStep::Send(patch);
            }
        }
        self.shared.is_flushing.store(false, Relaxed);
        self.shared.drained.notify_waiters();
        WriterStep::Wait(cache.expiry())
    }

    fn gap(&self, cache: &ServerCache) -> Duration {
        let is_flushing = self.shared.is_flushing.load(Relaxed);
        match self.failures {
            0 if is_flushing => Duration::ZERO,
            0 if cache.queue.is_urgent() => SHORT_GAP.min(self.interval),
            0 => self.interval,
            _ if is_flushing => SHORT_GAP,
            failures => SHORT_GAP.saturating_mul(2_u32.saturating_pow(failures - 1)).min(LONGEST_RETRY_GAP),
        }
    }

    async fn send(&mut self, handle: &dyn Handle, patch: Value) {
        let answer = timeout(PATCH_TIMEOUT, handle.patch(patch)).await;
        let mut cache = self.shared.cache.lock();
        self.last_write = Some(Instant::now());
        let answer = answer.unwrap_or_else(|_| Err(PatchError::Unknown("no answer in time".into())));
        let is_first_failure = self.failures == 0;
        let is_settled = matches!(answer, Ok(_) | Err(PatchError::Refused(_)));
        self.failures = if is_settled { 0 } else { self.failures.saturating_add(1) };
        match answer {
            Ok(server) => {
                cache.observe(server);
                cache.queue.written();
            }
            Err(PatchError::Refused(reason)) => {
                tracing::warn!(reason, "a write to the GameServer was refused");
                cache.queue.refused(&reason);
            }
            Err(PatchError::Unknown(reason)) => {
                if is_first_failure {
                    tracing::warn!(reason, "a write to the GameServer failed; retrying");
                }
                cache.queue.mark_in_doubt();
            }
            Err(PatchError::Unavailable(reason)) if is_first_failure => {
                tracing::warn!(reason, "the API server took no write; retrying");
                cache.queue.failed();
            }
            Err(PatchError::Unavailable(_) | PatchError::Conflict) => cache.queue.failed(),
        }
    }
}
