//! An endpoint's round trip, from its latest probes.

use std::collections::VecDeque;
use std::time::Duration;

const SAMPLES: usize = 4;

#[derive(Default)]
pub(super) struct RoundTrip(VecDeque<Duration>);

impl RoundTrip {
    pub(super) fn add(&mut self, sample: Duration) {
        self.0.truncate(SAMPLES - 1);
        self.0.push_front(sample);
    }

    /// The shortest, since a stall or a queue says nothing of the distance.
    pub(super) fn get(&self) -> Option<Duration> {
        self.0.iter().min().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_is_ignored_and_a_longer_route_is_followed() {
        let mut round_trip = RoundTrip::default();
        let seen = [10, 1500, 300, 300, 300].map(|millis| {
            round_trip.add(Duration::from_millis(millis));
            round_trip.get().unwrap().as_millis()
        });
        assert_eq!(seen, [10, 10, 10, 10, 300]);
    }
}
