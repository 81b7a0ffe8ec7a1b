//! What a running module's imports work on.

use std::time::{Duration, Instant};

use wasmi::{Error, StoreLimits};

use super::kernel::Kernel;

pub(super) struct Host {
    pub(super) kernel: Kernel,
    pub(super) limits: StoreLimits,
    pub(super) deadline: Instant,
    pub(super) time_limit: Duration,
}

impl Host {
    /// A host function costs no fuel, so those whose work can be large ask too.
    pub(super) fn check_time(&self) -> Result<(), Error> {
        match Instant::now() < self.deadline {
            true => Ok(()),
            false => Err(Error::new(format!("it ran for more than {:?}", self.time_limit))),
        }
    }
}
