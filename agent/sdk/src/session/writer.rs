//! The one task that writes: when it does, and what it makes of each answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::shared::Shared;
use super::view::View;
use crate::{Handle, PatchError};

const PATCH_TIMEOUT: Duration = Duration::from_secs(10);
/// The gap before a change of state or a claim, and before the first retry.
const SHORT_GAP: Duration = Duration::from_millis(50);
const LONGEST_RETRY_GAP: Duration = Duration::from_secs(2);

pub(super) struct Writer {
    shared: Arc<Shared>,
    interval: Duration,
    last_write: Option<Instant>,
    /// Failures since the store last moved on.
    failures: u32,
}

enum Step {
    Send(Value),
    Wait(Option<Instant>),
}

impl Writer {
    pub(super) fn new(shared: Arc<Shared>, interval: Duration) -> Self {
        Self { shared, interval, last_write: None, failures: 0 }
    }

    pub(super) async fn run(mut self, handle: Arc<dyn Handle>) {
        loop {
            match self.step(Instant::now()) {
                Step::Send(patch) => self.send(&*handle, patch).await,
                Step::Wait(deadline) => self.shared.wait_for_work(deadline).await,
            }
        }
    }

    fn step(&mut self, now: Instant) -> Step {
        let mut view = self.shared.view.lock();
        let stored = view.stored.clone();
        if view.outbox.settle(&stored) {
            (self.last_write, self.failures) = (None, 0);
        }
        view.expire(now);
        if view.is_orphaned {
            view.outbox = Default::default();
        }
        while !view.outbox.is_empty() {
            let due = self.last_write.map_or(Some(now), |last| last.checked_add(self.gap(&view)));
            if due.is_none_or(|due| due > now) {
                return Step::Wait(due.into_iter().chain(view.expiry()).min());
            }
            if let Some(patch) = view.outbox.next_patch(&stored, Timestamp::now()) {
                return Step::Send(patch);
            }
        }
        self.shared.is_flushing.store(false, Relaxed);
        self.shared.drained.notify_waiters();
        Step::Wait(view.expiry())
    }

    fn gap(&self, view: &View) -> Duration {
        let is_flushing = self.shared.is_flushing.load(Relaxed);
        match self.failures {
            0 if is_flushing => Duration::ZERO,
            0 if view.outbox.is_urgent() => SHORT_GAP.min(self.interval),
            0 => self.interval,
            _ if is_flushing => SHORT_GAP,
            failures => SHORT_GAP.saturating_mul(2_u32.saturating_pow(failures - 1)).min(LONGEST_RETRY_GAP),
        }
    }

    async fn send(&mut self, handle: &dyn Handle, patch: Value) {
        let answer = timeout(PATCH_TIMEOUT, handle.patch(patch)).await;
        let mut view = self.shared.view.lock();
        self.last_write = Some(Instant::now());
        self.failures = match answer.unwrap_or_else(|_| Err(PatchError::Unknown("no answer in time".into())))
        {
            Ok(server) => {
                view.observe(server);
                view.outbox.written();
                0
            }
            Err(PatchError::Refused(reason)) => {
                tracing::warn!(reason, "a write to the GameServer was refused");
                view.outbox.refused(&reason);
                0
            }
            Err(PatchError::Unknown(reason)) => {
                if self.failures == 0 {
                    tracing::warn!(reason, "a write to the GameServer failed; retrying");
                }
                view.outbox.doubted();
                self.failures.saturating_add(1)
            }
            Err(PatchError::Unavailable(reason)) => {
                if self.failures == 0 {
                    tracing::warn!(reason, "the API server took no write; retrying");
                }
                view.outbox.failed();
                self.failures.saturating_add(1)
            }
            Err(PatchError::Conflict) => {
                view.outbox.failed();
                self.failures.saturating_add(1)
            }
        };
    }
}
