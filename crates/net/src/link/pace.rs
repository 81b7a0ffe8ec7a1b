//! How long an agent pauses between dials of one address.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::greeting::ReplicaId;

/// A round has one dial for each gateway that has lately answered, and one for a gateway that may be new.
const SHORTEST_ROUND: Duration = Duration::from_millis(50);
const LONGEST_ROUND: Duration = Duration::from_secs(2);
const ROUNDS_PER_DOUBLING: u32 = 2;
const GATEWAY_MEMORY: Duration = Duration::from_secs(30);
/// Anyone can answer with any id, so this bounds the rate of dials too.
const MAX_GATEWAYS: usize = 31;

#[derive(Default)]
pub(super) struct Pace {
    answered_at: HashMap<ReplicaId, Instant>,
    dials_since_change: u32,
}

impl Pace {
    pub(super) fn answered(&mut self, gateway: ReplicaId, now: Instant) {
        if self.answered_at.len() < MAX_GATEWAYS || self.answered_at.contains_key(&gateway) {
            self.answered_at.insert(gateway, now);
        }
    }

    /// A link began or ended, so some gateway probably lacks one.
    pub(super) fn hurry(&mut self) {
        self.dials_since_change = 0;
    }

    /// `chance` is from 0 to 1.
    pub(super) fn next_pause(&mut self, now: Instant, chance: f64) -> Duration {
        self.answered_at.retain(|_, at| now - *at < GATEWAY_MEMORY);
        let dials = self.answered_at.len() as u32 + 1;
        let doublings = self.dials_since_change / (dials * ROUNDS_PER_DOUBLING);
        self.dials_since_change = self.dials_since_change.saturating_add(1);
        let round = SHORTEST_ROUND.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_ROUND);
        (round / dials).mul_f64(0.5 + chance)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dials_slow_down_to_a_round_in_two_seconds() {
        // Gateways that answered, seconds since then, earlier dials, chance, and the pause in milliseconds.
        let cases = [
            (0, 0, 0, 0.5, 50),
            (0, 0, 4, 0.5, 200),
            (0, 0, 1000, 0.5, 2000),
            (0, 0, 1000, 0.0, 1000),
            (0, 0, 1000, 1.0, 3000),
            (4, 0, 9, 0.5, 10),
            (4, 0, 10, 0.5, 20),
            (4, 29, 1000, 0.5, 400),
            (4, 30, 1000, 0.5, 2000),
            (5000, 0, 1000, 0.5, 62),
        ];
        for case @ (gateways, seconds, dials_since_change, chance, want) in cases {
            let (mut pace, start) = (Pace { dials_since_change, ..Pace::default() }, Instant::now());
            (0..gateways).for_each(|id| pace.answered(ReplicaId(id), start));
            let now = start + Duration::from_secs(seconds);
            assert_eq!(pace.next_pause(now, chance).as_millis(), want, "{case:?}");
            pace.hurry();
            assert!(pace.next_pause(now, 0.5) <= SHORTEST_ROUND, "{case:?}");
        }
    }
}
