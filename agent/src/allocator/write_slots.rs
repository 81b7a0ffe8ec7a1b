//! Limits the writes in flight, and lets releases, keyed retries and light callers pass the backlog of new allocations.

use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use crate::store::MAX_WRITES;

pub(super) struct WriteSlots {
    /// The backlog waits here, which keeps the queue for `slots` short.
    new_work: Semaphore,
    /// The permits that `new_work` has, taken or not.
    limit: AtomicUsize,
    slots: Semaphore,
}

pub(super) struct WriteSlot<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Default for WriteSlots {
    fn default() -> Self {
        Self { new_work: Semaphore::new(0), limit: AtomicUsize::new(0), slots: Semaphore::new(MAX_WRITES) }
    }
}

impl WriteSlots {
    /// For new work, and from one caller at a time. It shrinks only by slots that are free.
    pub(super) fn set_limit(&self, wanted: usize) {
        let limit = self.limit.load(Ordering::Relaxed);
        if wanted > limit {
            self.new_work.add_permits(wanted - limit);
            self.limit.store(wanted, Ordering::Relaxed);
        } else if wanted < limit {
            self.limit.store(limit - self.new_work.forget_permits(limit - wanted), Ordering::Relaxed);
        }
    }

    /// Leaves the backlog as soon as `urgent` is notified.
    pub(super) async fn acquire(&self, urgent: &Notify) -> WriteSlot<'_> {
        let new_work = tokio::select! {
            biased;
            permit = self.new_work.acquire() => permit.ok(),
            () = urgent.notified() => None,
        };
        WriteSlot { _permits: [self.slots.acquire().await.ok(), new_work] }
    }
}
