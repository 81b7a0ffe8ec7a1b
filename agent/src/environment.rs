//! The wall clock and the source of chance, passed in so that tests can replay a run.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

#[derive(Clone)]
pub struct Environment {
    clock: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    rng: Arc<Mutex<StdRng>>,
}

impl Environment {
    pub fn real() -> Self {
        Self { clock: Arc::new(Timestamp::now), rng: Arc::new(Mutex::new(rand::make_rng())) }
    }

    pub fn seeded(seed: u64, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(clock), rng: Arc::new(Mutex::new(StdRng::seed_from_u64(seed))) }
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.clock)()
    }

    /// Between half and one and a half times `pause`.
    pub(crate) fn jitter(&self, pause: Duration) -> Duration {
        pause.mul_f64(0.5 + self.random::<f64>())
    }

    pub(crate) fn random<T>(&self) -> T
    where
        rand::distr::StandardUniform: rand::distr::Distribution<T>,
    {
        self.rng.lock().random()
    }
}
