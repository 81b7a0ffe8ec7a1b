//! Which calls an allocator takes on. It decides from their headers, before any body is read.

use http::HeaderMap;
use muster_model::allocation::Failure;
use muster_proto::allocation::header_names::ATTEMPT;
use muster_proto::allocation::{ConcurrencyLimit, Permit};

const MAX_CALLS: usize = 10_000;

/// Two limits, since a gateway may send back the very calls that this agent is passing on to it.
pub(super) struct Admission {
    attempts: ConcurrencyLimit,
    direct: ConcurrencyLimit,
}

impl Admission {
    pub(super) fn new() -> Self {
        let limit = || ConcurrencyLimit::new("the agent", MAX_CALLS);
        Self { attempts: limit(), direct: limit() }
    }

    pub(super) fn admit(&self, headers: &HeaderMap) -> Result<Permit, Failure> {
        if headers.contains_key(ATTEMPT) { &self.attempts } else { &self.direct }.try_acquire()
    }
}
