//! The one task that writes: when it does, and what it makes of each answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::cache::ServerCache;
use super::claim::SdkClaim;
use super::retries::Urgency;
use super::shared::SessionState;
use crate::{Handle, PatchError};

const PATCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The gap before a change of state or a claim.
const SHORT_GAP: Duration = Duration::from_millis(50);
/// This many failures take about a second, in which a working watch brings the version that a write lost to.
const FAILURES_BEFORE_REOPENING: u32 = 6;

pub(super) struct Writer {
    shared: Arc<SessionState>,
    interval: Duration,
    last_write: Option<Instant>,
    /// Failures since the store last moved on.
    failures: u32,
    /// The jitter of the next retry.
    chance: f64,
}

enum WriterStep {
    Send(Value),
    Wait(Option<Instant>),
}

impl Writer {
    pub(super) fn new(shared: Arc<SessionState>, interval: Duration) -> Self {
        Self { shared, interval, last_write: None, failures: 0, chance: 0.0 }
    }

    pub(super) async fn run(mut self, handle: Arc<dyn Handle>) {
        loop {
            match self.step(Instant::now()) {
                WriterStep::Send(patch) => self.send(&*handle, patch).await,
                WriterStep::Wait(deadline) => tokio::select! {
                    () = self.shared.wait_for_work(deadline) => {}
                    () = handle.recovered() => self.failures = self.failures.min(1),
                },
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
            failures => urgency(cache, is_flushing).retry_gap(failures, self.chance),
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
        self.chance = rand::random();
        if self.failures >= FAILURES_BEFORE_REOPENING && matches!(answer, Err(PatchError::Conflict)) {
            handle.reopen_watch();
        }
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

fn urgency(cache: &ServerCache, is_flushing: bool) -> Urgency {
    if is_flushing {
        Urgency::Flush
    } else if cache.queue.claims().any(SdkClaim::is_awaited) {
        Urgency::Claim
    } else if cache.queue.unwritten(&cache.stored).any(|changes| changes.state.is_some()) {
        Urgency::State
    } else {
        Urgency::Other
    }
}
