//! The gateway-agent protocol, `muster.agent.v1`: the report stream, attempts, and their release.

mod client;
mod convert;
mod server;

use async_trait::async_trait;
pub use client::{release, watch};
pub(crate) use convert::{attempt_from_bytes, attempt_to_bytes};
use futures::stream::BoxStream;
use http::Extensions;
use muster_model::attempt::{AttemptId, Release};
use muster_model::report::Report;
pub use server::router;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    Everything,
    HealthOnly,
}

/// What stands behind [`router`].
#[async_trait]
pub trait Service: Send + Sync + 'static {
    /// The stream must end when the agent stops. `extensions` are the request's.
    fn watch(&self, interest: Interest, extensions: &Extensions) -> BoxStream<'static, Report>;

    async fn release(&self, attempt: AttemptId) -> Release;
}
