//! Frees large collections a little at a time. Dropping one at once is a pass over all its items.

use std::collections::VecDeque;

/// Whoever adds to a view or to the log of changes frees more than that here, which bounds it.
#[derive(Default)]
pub(super) struct Discards(VecDeque<Box<dyn Iterator<Item = ()> + Send>>);

impl Discards {
    pub(super) fn push(&mut self, items: impl Iterator + Send + 'static) {
        self.0.push_back(Box::new(items.map(drop)));
    }

    pub(super) fn free(&mut self, items: usize) {
        for _ in 0..items {
            let Some(oldest) = self.0.front_mut() else { return };
            if oldest.next().is_none() {
                self.0.pop_front();
            }
        }
    }

    /// Frees them all.
    #[cfg(test)]
    pub(super) fn count(&mut self) -> usize {
        self.0.drain(..).flatten().count()
    }
}
