//! How much a search may do in one hold of the cache's lock.
//!
//! Work is counted, not timed, so that a run on virtual time repeats exactly. One unit is about one comparison of a label.

/// About a millisecond.
const SLICE: usize = 16 * 1024;
/// Looking one server up, before any selector is matched against it.
pub(super) const VISIT: usize = 4;

pub(super) struct Budget(usize);

/// The budget is spent. The same call with a new one goes on from there.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Unfinished;

impl Budget {
    pub(super) fn slice() -> Self {
        Self(SLICE)
    }

    #[cfg(test)]
    pub(super) fn of(work: usize) -> Self {
        Self(work)
    }

    pub(super) fn covers(&self, work: usize) -> bool {
        work <= self.0
    }

    pub(super) fn spend(&mut self, work: usize) {
        self.0 = self.0.saturating_sub(work);
    }

    /// Comes after a step and not before it, so that a step which outweighs a whole slice is still made.
    pub(super) fn check(&self) -> Result<(), Unfinished> {
        if self.0 == 0 { Err(Unfinished) } else { Ok(()) }
    }
}
