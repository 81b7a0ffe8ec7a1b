//! Searches that take more than one slice go a slice at a time, so that however many there are, other work goes on.

use std::time::Duration;

use muster_model::request::{AllocationRequest, Effort};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::yield_now;
use tokio::time::sleep;

use super::budget::SLICE;

/// Leaves the lock and the core to others for much of the time.
const HEAVY_PAUSE: Duration = Duration::from_millis(1);
const SLICES_PER_HEAVY_PAUSE: usize = 24;
/// Not a number of slices, since those are cut short while the lock is busy.
const WORK_PER_TURN: usize = 384 * SLICE;

/// Each may need a look at every server.
const MAX_LIGHT_SELECTORS: usize = 4;
/// Light searches queue by how many servers they may look at, so that none waits for a much longer one.
const LIGHT_SIZES: [usize; 4] = [256, 1024, 4096, 16 * 1024];

/// A search that outlasts its first turn is heavy from then on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Queue {
    /// With the number of `LIGHT_SIZES` that it exceeds.
    Light(usize),
    Heavy,
}

#[derive(Default)]
pub(super) struct Turns {
    light: [Mutex<()>; LIGHT_SIZES.len() + 1],
    /// Apart, so that an ordinary request never waits behind them.
    heavy: Mutex<()>,
    /// Those whose turn it is pass this around, so that together they cost others no more than one.
    next_slice: Mutex<()>,
}

pub(super) struct Turn<'a> {
    _held: MutexGuard<'a, ()>,
    next_slice: &'a Mutex<()>,
    is_heavy: bool,
    slices: usize,
    work: usize,
}

impl Queue {
    /// `servers` tells how many it may look at.
    pub(super) fn of(request: &AllocationRequest, servers: impl FnOnce() -> usize) -> Self {
        if request.effort() == Effort::Heavy || request.selectors.len() > MAX_LIGHT_SELECTORS {
            return Self::Heavy;
        }
        let servers = servers();
        Self::Light(LIGHT_SIZES.partition_point(|size| *size < servers))
    }
}

impl Turns {
    pub(super) async fn take(&self, queue: Queue) -> Turn<'_> {
        let waiting = match queue {
            Queue::Light(size) => &self.light[size],
            Queue::Heavy => &self.heavy,
        };
        let is_heavy = queue == Queue::Heavy;
        Turn { _held: waiting.lock().await, next_slice: &self.next_slice, is_heavy, slices: 0, work: 0 }
    }
}

impl Turn<'_> {
    /// Lets others go first. `slice` also returns the work that it did.
    pub(super) async fn slice<T>(&mut self, slice: impl FnOnce() -> (T, usize)) -> T {
        if self.is_heavy && self.slices.is_multiple_of(SLICES_PER_HEAVY_PAUSE) {
            sleep(HEAVY_PAUSE).await;
        }
        self.slices += 1;
        let _next = self.next_slice.lock().await;
        yield_now().await;
        let (result, work) = slice();
        self.work += work.min(SLICE);
        result
    }

    pub(super) fn is_over(&self) -> bool {
        self.work >= WORK_PER_TURN
    }
}
