//! How much a pass over servers may do in one hold of the cache's lock, or before it lets other tasks run.
//!
//! Work is counted, not timed, so that a run on virtual time repeats exactly. One unit is about one comparison of a label.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A fraction of a millisecond.
pub(super) const SLICE: usize = 2 * 1024;
/// Looking one server up, before any selector is matched against it.
pub(super) const VISIT: usize = 4;

pub(super) struct Budget {
    left: usize,
    spent: usize,
    waiters: Option<Waiters>,
}

/// Counts the threads that wait for the cache's lock.
#[derive(Clone, Default)]
pub(super) struct Waiters(Arc<AtomicUsize>);

/// The budget is spent. The same call with a new one goes on from there.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Unfinished;

impl Budget {
    pub(super) fn slice() -> Self {
        Self::of(SLICE)
    }

    /// A slice that [`give_way`](Self::give_way) can cut short.
    pub(super) fn slice_ahead_of(waiters: &Waiters) -> Self {
        Self { left: SLICE, spent: 0, waiters: Some(waiters.clone()) }
    }

    pub(super) fn of(work: usize) -> Self {
        Self { left: work, spent: 0, waiters: None }
    }

    pub(super) fn covers(&self, work: usize) -> bool {
        work <= self.left
    }

    pub(super) fn spend(&mut self, work: usize) {
        self.left = self.left.saturating_sub(work);
        self.spent = self.spent.saturating_add(work);
    }

    pub(super) fn spent(&self) -> usize {
        self.spent
    }

    /// Ends the slice if a thread waits. A call takes the lock several times, and would wait a slice for each.
    pub(super) fn give_way(&mut self) {
        if self.waiters.as_ref().is_some_and(|waiters| waiters.0.load(Ordering::Relaxed) > 0) {
            self.left = 0;
        }
    }

    /// Comes after a step and not before it, so that a step which outweighs a whole slice is still made.
    pub(super) fn check(&self) -> Result<(), Unfinished> {
        if self.left == 0 { Err(Unfinished) } else { Ok(()) }
    }
}

impl Waiters {
    pub(super) fn during<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.0.fetch_add(1, Ordering::Relaxed);
        let result = wait();
        self.0.fetch_sub(1, Ordering::Relaxed);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_is_cut_short_only_while_a_thread_waits() {
        let waiters = Waiters::default();
        let goes_on = || {
            let mut budget = Budget::slice_ahead_of(&waiters);
            budget.give_way();
            budget.check().is_ok()
        };
        assert_eq!([goes_on(), waiters.during(goes_on), goes_on()], [true, false, true]);
    }
}
