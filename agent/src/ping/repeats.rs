//! Ends echo loops.
//!
//! One datagram with another echo service as its forged sender would go back and forth for ever, below any rate limit.
//! It looks like a player who always sends the same bytes, so only one in many is dropped. That ends a loop.

use std::hash::BuildHasher;
use std::net::SocketAddr;

use super::metrics::Refusal;

const SLOTS: usize = 1 << 16;
const DROP_EVERY: u8 = 100;

#[derive(Clone, Copy, Default)]
struct Seen {
    digest: u64,
    times: u8,
}

pub(super) struct Repeats<S> {
    hasher: S,
    slots: Box<[Seen]>,
}

impl<S: BuildHasher> Repeats<S> {
    pub(super) fn new(hasher: S) -> Self {
        Self { hasher, slots: vec![Seen::default(); SLOTS].into() }
    }

    pub(super) fn admit(&mut self, source: SocketAddr, payload: &[u8]) -> Result<(), Refusal> {
        let digest = self.hasher.hash_one((source, payload));
        let slot = &mut self.slots[digest as usize % SLOTS];
        let before = if slot.digest == digest { slot.times } else { 0 };
        *slot = Seen { digest, times: (before + 1) % DROP_EVERY };
        if slot.times == 0 { Err(Refusal::Repeated) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::hash::RandomState;

    use super::*;

    #[test]
    fn only_the_same_bytes_from_the_same_port_are_ever_dropped() {
        let mut repeats = Repeats::new(RandomState::new());
        let from = |port| SocketAddr::from(([192, 0, 2, 1], port));
        let dropped = Vec::from_iter((1..=300).filter(|_| repeats.admit(from(4000), b"ping").is_err()));
        assert_eq!(dropped, [100, 200, 300]);
        assert!((0..200_000_u32).all(|n| repeats.admit(from(4000), &n.to_be_bytes()).is_ok()));
        assert!((5000..6000).all(|port| repeats.admit(from(port), b"ping").is_ok()));
    }
}
