//! Admission by namespace: writes that hang in one, as behind a webhook that never answers, must leave room for the rest.

use std::time::Duration;

use muster_model::allocation::MAX_TIMEOUT;
use muster_model::flow::Share;
use tokio::time::Instant;

use super::AllocationCache;

/// A quarter of the write slots.
const MAX_HANGING: usize = 16;
const HANGING_AFTER: Duration = Duration::from_millis(1500);

enum Standing {
    Usual,
    Hanging,
    /// The writes that get no answer are all of other namespaces.
    Untried,
}

impl AllocationCache {
    /// For a new write queue. The error is the expected wait.
    pub(super) fn admit(
        &mut self,
        namespace: &str,
        deadline: Instant,
        max_queue: Option<Duration>,
        share: Share,
    ) -> Result<(), Duration> {
        let now = Instant::now();
        match self.standing(namespace, now) {
            Standing::Usual => self.admission.admit(self.write_queues.len(), now, deadline, max_queue, share),
            Standing::Hanging => Err(MAX_TIMEOUT),
            Standing::Untried => Ok(()),
        }
    }

    /// What to allow for a write that starts now.
    pub(super) fn write_time(&self, namespace: &str, share: Share, now: Instant) -> Duration {
        match self.standing(namespace, now) {
            Standing::Usual => self.admission.write_time(self.write_queues.len(), share, now),
            Standing::Hanging => MAX_TIMEOUT,
            Standing::Untried => Duration::ZERO,
        }
    }

    fn standing(&self, namespace: &str, now: Instant) -> Standing {
        let own = || self.write_queues.iter().filter(|(key, _)| *key.namespace == *namespace);
        let is_old = |opened: Instant| opened + HANGING_AFTER < now;
        if self.admission.hanging(now) >= MAX_HANGING
            && own().filter(|(_, it)| is_old(it.opened)).nth(MAX_HANGING - 1).is_some()
        {
            Standing::Hanging
        } else if self.admission.is_silent(now) && own().next().is_none() {
            Standing::Untried
        } else {
            Standing::Usual
        }
    }
}
