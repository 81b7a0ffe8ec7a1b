//! What stands behind the gateway-agent protocol.

use async_trait::async_trait;
use futures::stream::BoxStream;
use http::Extensions;
use muster_model::attempt::{AttemptId, Backup, Release};
use muster_model::demand::Demand;
use muster_model::report::Report;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    Everything,
    HealthOnly,
}

#[async_trait]
pub trait ReleaseService: Send + Sync + 'static {
    /// A release can end a match, so a caller that is no longer listed may send none.
    fn may_release(&self, extensions: &Extensions) -> bool;

    async fn release(&self, attempt: AttemptId) -> Release;
}

pub trait Service: ReleaseService {
    /// The stream must end when the agent stops. `extensions` are the request's.
    fn watch(&self, interest: Interest, extensions: &Extensions) -> BoxStream<'static, Report>;

    fn backup(&self, backup: Backup, extensions: &Extensions);

    fn demand(&self, demand: Demand, extensions: &Extensions);
}
