//! Searches that take more than one slice go one at a time, so that however many there are, other work goes on.

use std::time::Duration;

use muster_model::request::{AllocationRequest, Effort};
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::yield_now;
use tokio::time::sleep;

/// Leaves the lock and the core to others for most of the time.
const HEAVY_PAUSE: Duration = Duration::from_millis(1);
const SLICES_PER_TURN: usize = 16;

/// Each may need a look at every server.
const MAX_LIGHT_SELECTORS: usize = 4;

/// A search that outlasts its first turn is heavy from then on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Queue {
    Light,
    Heavy,
}

#[derive(Default)]
pub(super) struct Turns {
    light: Mutex<()>,
    /// Apart, so that an ordinary request never waits behind them.
    heavy: Mutex<()>,
}

pub(super) struct Turn<'a> {
    _held: MutexGuard<'a, ()>,
    is_heavy: bool,
    slices: usize,
}

impl Queue {
    pub(super) fn of(request: &AllocationRequest) -> Self {
        let is_light = request.effort() == Effort::Ordinary && request.selectors.len() <= MAX_LIGHT_SELECTORS;
        if is_light { Self::Light } else { Self::Heavy }
    }
}

impl Turns {
    pub(super) async fn take(&self, queue: Queue) -> Turn<'_> {
        let is_heavy = queue == Queue::Heavy;
        let queue = if is_heavy { &self.heavy } else { &self.light };
        Turn { _held: queue.lock().await, is_heavy, slices: 0 }
    }
}

impl Turn<'_> {
    /// Comes before each slice.
    pub(super) async fn pause(&mut self) {
        self.slices += 1;
        if self.is_heavy { sleep(HEAVY_PAUSE).await } else { yield_now().await }
    }

    pub(super) fn is_over(&self) -> bool {
        self.slices >= SLICES_PER_TURN
    }
}
