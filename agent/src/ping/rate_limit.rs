//! Limits pings for each source and in all, in a fixed amount of memory.
//!
//! A map by source, as the usual crates keep, would grow with every forged address. Here sources hash into a fixed
//! table, so two may share an allowance, and none can exceed it.

use std::hash::BuildHasher;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::time::Duration;

use super::metrics::Refusal;

const SLOTS: usize = 1 << 16;
/// A second's allowance may be used at once.
const BURST: Duration = Duration::from_secs(1);

/// Pings a second.
#[derive(Debug, Clone, Copy)]
pub struct Rates {
    pub per_source: NonZeroU32,
    pub total: NonZeroU32,
}

impl Rates {
    pub const DEFAULT: Self = Self {
        per_source: NonZeroU32::new(50).expect("it is not 0"),
        total: NonZeroU32::new(10_000).expect("it is not 0"),
    };
}

/// Each token bucket is kept as the time at which it will be full again.
pub(super) struct RateLimiter<S> {
    rates: Rates,
    hasher: S,
    sources: Box<[Duration]>,
    total: Duration,
}

impl<S: BuildHasher> RateLimiter<S> {
    pub(super) fn new(rates: Rates, hasher: S) -> Self {
        Self { rates, hasher, sources: vec![Duration::ZERO; SLOTS].into(), total: Duration::ZERO }
    }

    /// A refused ping costs nothing, so one source cannot use up the total. `now` counts from any fixed moment.
    pub(super) fn admit(&mut self, source: IpAddr, now: Duration) -> Result<(), Refusal> {
        let slot = &mut self.sources[self.hasher.hash_one(subscriber(source)) as usize % SLOTS];
        let charged = charge(*slot, self.rates.per_source, now).ok_or(Refusal::SourceLimit)?;
        self.total = charge(self.total, self.rates.total, now).ok_or(Refusal::TotalLimit)?;
        *slot = charged;
        Ok(())
    }
}

fn charge(full_at: Duration, rate: NonZeroU32, now: Duration) -> Option<Duration> {
    Some(full_at.max(now) + Duration::from_secs(1) / rate.get()).filter(|full_at| *full_at <= now + BURST)
}

/// An IPv6 subscriber has a whole /64 to send from.
fn subscriber(source: IpAddr) -> IpAddr {
    match source.to_canonical() {
        IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
        ip @ IpAddr::V4(_) => ip,
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasherDefault, DefaultHasher};

    use super::*;

    fn limiter(per_source: u32, total: u32) -> RateLimiter<BuildHasherDefault<DefaultHasher>> {
        let rates = Rates { per_source: per_source.try_into().unwrap(), total: total.try_into().unwrap() };
        RateLimiter::new(rates, BuildHasherDefault::default())
    }

    #[test]
    fn each_subscriber_has_an_allowance_within_the_total() {
        let mut limiter = limiter(2, 5);
        let steps = [
            (0, "192.0.2.1", Ok(())),
            (0, "::ffff:192.0.2.1", Ok(())),
            (0, "192.0.2.1", Err(Refusal::SourceLimit)),
            (0, "2001:db8::1", Ok(())),
            (0, "2001:db8::2", Ok(())),
            (0, "2001:db8::3", Err(Refusal::SourceLimit)),
            (0, "2001:db8:0:1::1", Ok(())),
            (0, "192.0.2.2", Err(Refusal::TotalLimit)),
            (0, "192.0.2.2", Err(Refusal::TotalLimit)),
            (200, "192.0.2.2", Ok(())),
            (499, "192.0.2.1", Err(Refusal::SourceLimit)),
            (500, "192.0.2.1", Ok(())),
            (60_000, "192.0.2.1", Ok(())),
            (60_000, "192.0.2.1", Ok(())),
            (60_000, "192.0.2.1", Err(Refusal::SourceLimit)),
        ];
        for (step, (millis, source, want)) in steps.into_iter().enumerate() {
            assert_eq!(limiter.admit(source.parse().unwrap(), Duration::from_millis(millis)), want, "{step}");
        }
    }

    #[test]
    fn a_crowd_of_sources_gets_the_total_and_no_more() {
        let mut limiter = limiter(50, 1000);
        let admitted = (0..=200_000_u32).filter(|n| {
            limiter.admit(n.to_be_bytes().into(), Duration::from_micros(u64::from(*n) * 10)).is_ok()
        });
        assert_eq!(admitted.count(), 3000, "the burst and two seconds");
    }
}
