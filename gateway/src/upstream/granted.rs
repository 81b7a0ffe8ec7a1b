//! Lets a caller give back what it was given, as `muster load` does. It names its call with an id of its own.

use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use muster_model::attempt::{AttemptId, Release};

use super::endpoint::Endpoint;
use super::releases::{ReleaseOutcome, send};

const MAX_CALLS: u64 = 200_000;
const LIFETIME: Duration = Duration::from_hours(1);

/// By the caller's id: the attempt that served the call.
pub(crate) struct Granted(Cache<AttemptId, (Arc<Endpoint>, AttemptId)>);

impl Default for Granted {
    fn default() -> Self {
        let builder = Cache::builder().max_capacity(MAX_CALLS).eviction_policy(EvictionPolicy::lru());
        Self(builder.time_to_live(LIFETIME).build())
    }
}

impl Granted {
    pub(crate) fn remember(&self, call: AttemptId, endpoint: &Arc<Endpoint>, attempt: AttemptId) {
        self.0.insert(call, (endpoint.clone(), attempt));
    }

    pub(crate) async fn release(&self, call: AttemptId) -> Release {
        let Some((endpoint, attempt)) = self.0.get(&call) else { return Release::NotFound };
        match send(attempt, &endpoint).await {
            Some(ReleaseOutcome::Answered(release)) => release,
            Some(_) => Release::Kept,
            None => Release::Pending,
        }
    }
}
