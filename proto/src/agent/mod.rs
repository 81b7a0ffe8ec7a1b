//! The gateway-agent protocol, `muster.agent.v1`: the report stream, attempts, and their release.

mod client;
mod convert;
mod server;

use async_trait::async_trait;
pub use client::{backup, release, watch};
pub(crate) use convert::{attempt_from_bytes, attempt_to_bytes};
use futures::stream::BoxStream;
use http::Extensions;
use muster_model::attempt::{AttemptId, Backup, Release};
use muster_model::report::Report;
pub use server::{release_router, router};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    Everything,
    HealthOnly,
}

/// What stands behind [`release_router`].
#[async_trait]
pub trait ReleaseService: Send + Sync + 'static {
    async fn release(&self, attempt: AttemptId) -> Release;
}

/// What stands behind [`router`].
pub trait Service: ReleaseService {
    /// The stream must end when the agent stops. `extensions` are the request's.
    fn watch(&self, interest: Interest, extensions: &Extensions) -> BoxStream<'static, Report>;

    fn backup(&self, backup: Backup);
}
