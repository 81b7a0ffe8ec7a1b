//! The allocator behind the allocation API.

use std::time::Duration;

use async_trait::async_trait;
use muster_model::allocation::{FailureKind, time_allowed};
use muster_model::validation::Invalid;
use muster_wire::allocation::{Call, Reply, Service};
use tokio::time::Instant;

use super::Allocator;

#[async_trait]
impl Service for Allocator {
    async fn allocate(&self, call: Call) -> Reply {
        let start = Instant::now();
        let outcome = if call.request.multi_cluster.is_some() {
            let reason = "this is one cluster's agent; send multi-cluster requests to a gateway";
            Err(Invalid::new("multiClusterSetting.enabled", reason).into())
        } else {
            self.allocate(call.request, start + time_allowed(call.timeout)).await
        };
        self.shared
            .metrics
            .count_request(outcome.as_ref().err().map(|failure| failure.kind), start.elapsed());
        Reply { outcome, headers: http::HeaderMap::new() }
    }

    fn count_invalid(&self) {
        self.shared.metrics.count_request(Some(FailureKind::Invalid), Duration::ZERO);
    }
}
