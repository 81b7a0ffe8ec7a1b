//! Limits the writes in flight, and lets releases and keyed retries pass the backlog of new allocations.

use tokio::sync::{Notify, Semaphore, SemaphorePermit};

use crate::store::MAX_WRITES;

pub(super) struct WriteSlots {
    /// The backlog waits here, which keeps the queue for `slots` short.
    new_work: Semaphore,
    slots: Semaphore,
}

pub(super) struct WriteSlot<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
}

impl Default for WriteSlots {
    fn default() -> Self {
        Self { new_work: Semaphore::new(MAX_WRITES), slots: Semaphore::new(MAX_WRITES) }
    }
}

impl WriteSlots {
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
