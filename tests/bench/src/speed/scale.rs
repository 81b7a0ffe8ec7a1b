//! How much smaller than usual a run is.

use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy)]
pub(crate) struct Scale(f64);

impl Scale {
    pub(crate) fn count(self, full: u32) -> usize {
        (f64::from(full) * self.0).round() as usize
    }

    pub(crate) fn seconds(self, full: f64) -> Duration {
        Duration::from_secs_f64(full * self.0)
    }
}

impl FromStr for Scale {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let factor = text.parse().ok().filter(|factor| (0.01..=1.0).contains(factor));
        factor.map(Self).ok_or("expected a number from 0.01 to 1")
    }
}
