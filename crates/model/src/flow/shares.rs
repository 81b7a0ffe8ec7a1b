//! Which callers have lately had how much of a cluster.
//!
//! Calls in flight would not tell: a heavy caller's come in waves, and between two it would look like a light one.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Flow, Flows};

const MEMORY: Duration = Duration::from_secs(4);
const MAX_CALLS: usize = 1024;

#[derive(Default)]
pub struct Shares {
    oldest_first: VecDeque<(Instant, Flow)>,
    flows: Flows,
}

/// The part of an equal share that one caller has had, up to 1.
#[derive(Clone, Copy)]
pub struct Share(pub f64);

impl Shares {
    pub fn of(&mut self, flow: Flow, now: Instant) -> Share {
        self.forget(now);
        Share(self.flows.share_used(flow))
    }

    pub fn note(&mut self, flow: Flow, now: Instant) {
        self.forget(now);
        self.oldest_first.push_back((now, flow));
        self.flows.add(flow);
    }

    fn forget(&mut self, now: Instant) {
        let is_old = |(at, _): &mut (Instant, Flow), count| *at + MEMORY < now || count >= MAX_CALLS;
        while let Some((_, flow)) = self.oldest_first.pop_front_if(|it| is_old(it, self.flows.total())) {
            self.flows.remove(flow);
        }
    }
}

impl Share {
    pub const WHOLE: Self = Self(1.0);

    /// Such a caller is spared the others' overload. Callers that are about level take turns by arrival.
    pub fn is_light(self) -> bool {
        self.0 <= 0.8
    }
}
