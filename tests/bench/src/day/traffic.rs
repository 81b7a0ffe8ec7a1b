//! The day's parties: when each arrives, in which region, and how long it plays. Times are in seconds.

use std::f64::consts::TAU;
use std::ops::Range;

pub(crate) const HOUR: f64 = 3600.0;
pub(crate) const DAY: f64 = 24.0 * HOUR;
/// Each region's parties a second at its busiest, and the hour of that.
const REGIONS: [(f64, f64); 3] = [(0.5, 20.0), (0.3, 2.0), (0.2, 12.0)];
/// The quietest hour, as a share of the busiest.
const TROUGH: f64 = 0.2;
const MATCH: Range<f64> = 600.0..1200.0;

const LAUNCH_AT: f64 = 16.0 * HOUR;
const LAUNCH_RISE: f64 = 300.0;
const LAUNCH_HALF_LIFE: f64 = 1800.0;
const LAUNCH_FACTOR: f64 = 3.0;

/// The first region is lost, and the others share its new parties equally.
const OUTAGE: Range<f64> = 21.0 * HOUR..22.0 * HOUR;
/// For how long gateways announce that.
const FAILOVER_NOTICE: f64 = 60.0;

/// Which of the day's two events take place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Events {
    LaunchAndOutage,
    None,
}

pub(crate) struct Party {
    pub(crate) arrives_at: f64,
    pub(crate) plays_for: f64,
}

/// All that comes to one region.
pub(crate) struct Traffic {
    pub(crate) seed: u64,
    /// Its busiest rate, as a share of the largest region's.
    pub(crate) size: f64,
    /// In order of arrival.
    pub(crate) parties: Vec<Party>,
    announced_failover: u32,
}

impl Traffic {
    pub(crate) fn failover_per_minute(&self, now: f64) -> u32 {
        let is_announced = (OUTAGE.start..OUTAGE.start + FAILOVER_NOTICE).contains(&now);
        if is_announced { self.announced_failover } else { 0 }
    }
}

pub(crate) fn day(seed: u64, events: Events) -> Vec<Traffic> {
    let mut chance = Chance(seed);
    let highest = REGIONS[0].0 * LAUNCH_FACTOR;
    let traffic = |region: usize| {
        // A Poisson process at the highest rate, thinned to the rate of the moment.
        let (mut parties, mut now) = (Vec::new(), 0.0);
        while now < DAY {
            if chance.within(0.0..highest) < rate(region, now, events) {
                parties.push(Party { arrives_at: now, plays_for: chance.within(MATCH) });
            }
            now -= (1.0 - chance.within(0.0..1.0)).ln() / highest;
        }
        let gained = rate(region, OUTAGE.start, events) - own_rate(region, OUTAGE.start, events);
        let announced_failover = (gained * 60.0).round() as u32;
        Traffic { seed: chance.next(), size: REGIONS[region].0 / REGIONS[0].0, parties, announced_failover }
    };
    (0..REGIONS.len()).map(traffic).collect()
}

fn rate(region: usize, now: f64, events: Events) -> f64 {
    match region {
        _ if events == Events::None || !OUTAGE.contains(&now) => own_rate(region, now, events),
        0 => 0.0,
        _ => own_rate(region, now, events) + own_rate(0, now, events) / 2.0,
    }
}

fn own_rate(region: usize, now: f64, events: Events) -> f64 {
    let (peak, hour) = REGIONS[region];
    let curve = (1.0 + (TAU * (now - hour * HOUR) / DAY).cos()) / 2.0;
    let launch = match now - LAUNCH_AT {
        since if since < 0.0 || events == Events::None => 0.0,
        since if since < LAUNCH_RISE => since / LAUNCH_RISE,
        since => ((LAUNCH_RISE - since) / LAUNCH_HALF_LIFE).exp2(),
    };
    peak * (TROUGH + (1.0 - TROUGH) * curve) * (1.0 + (LAUNCH_FACTOR - 1.0) * launch)
}

/// SplitMix64, so that a seed gives the same day whatever the versions of dependencies.
pub(crate) struct Chance(pub(crate) u64);

impl Chance {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub(crate) fn within(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }
}
