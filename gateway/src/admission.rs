//! Which calls the gateway takes on. It decides from their headers, before any body is read.

use muster_model::allocation::Failure;
use muster_proto::allocation::{ConcurrencyLimit, Permit};

const MAX_CALLS: usize = 20_000;

pub(crate) struct Admission {
    calls: ConcurrencyLimit,
}

impl Admission {
    pub(crate) fn new() -> Self {
        Self { calls: ConcurrencyLimit::new(MAX_CALLS, "are already in flight at the gateway") }
    }

    pub(crate) fn admit(&self) -> Result<Permit, Failure> {
        self.calls.try_acquire()
    }
}
