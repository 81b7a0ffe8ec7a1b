//! Keeps strangers from filling the log.

use std::time::{Duration, Instant};

const WINDOW: Duration = Duration::from_secs(10);
const LINES_PER_WINDOW: u32 = 10;

#[derive(Default)]
pub(crate) struct Throttle {
    window_start: Option<Instant>,
    lines: u32,
    suppressed: u64,
}

impl Throttle {
    /// If a line may be logged now, the number held back since the last one.
    pub(crate) fn admit(&mut self, now: Instant) -> Option<u64> {
        if self.window_start.is_none_or(|start| now.duration_since(start) >= WINDOW) {
            self.window_start = Some(now);
            self.lines = 0;
        }
        if self.lines == LINES_PER_WINDOW {
            self.suppressed += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_what_it_holds_back() {
        let mut throttle = Throttle::default();
        let start = Instant::now();
        assert_eq!((0..25).filter_map(|_| throttle.admit(start)).count(), 10);
        assert_eq!(throttle.admit(start + WINDOW), Some(15));
        assert_eq!(throttle.admit(start + WINDOW), Some(0));
    }
}
