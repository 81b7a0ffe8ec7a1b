//! A peer, whatever carries its calls.

use std::sync::Arc;
use std::time::Duration;

use crate::agent::Interest;
use async_trait::async_trait;
use futures::stream::BoxStream;
use muster_model::allocation::{Allocation, FailureKind};
use muster_model::attempt::{Attempt, AttemptId, Backup, Release};
use muster_model::demand::Demand;
use muster_model::listing::{Page, PageRequest};
use muster_model::report::Report;
use muster_model::request::AllocationRequest;
use muster_net::{Address, ClientSecurity};
use tokio::time::timeout;
use tonic::Code;

/// Makes a peer without contacting it.
pub type Dial = Arc<dyn Fn(&Address, &ClientSecurity) -> Arc<dyn Peer> + Send + Sync>;

/// It ends when the agent stops or the connection breaks.
pub type Reports = BoxStream<'static, Report>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PeerError {
    /// The peer never saw the call.
    NotSent(String),
    /// Only Muster gives a `reason`.
    Answered { code: Code, reason: Option<FailureKind>, message: String },
    /// The call was sent, and no answer came.
    Broken(String),
}

/// No method has a time limit of its own, apart from dialling. Dropping a call cancels it.
#[async_trait]
pub trait Peer: Send + Sync {
    /// Returns at once while a connection is open.
    async fn connect(&self) -> Result<(), String>;

    /// Makes the next call dial afresh. Calls in flight go on.
    fn reconnect(&self);

    async fn allocate(
        &self,
        request: &AllocationRequest,
        attempt: &Attempt,
        timeout: Duration,
    ) -> Result<Allocation, PeerError>;

    /// `grpc.health.v1`: whether the peer says that it is serving.
    async fn probe(&self) -> Result<bool, PeerError>;

    async fn watch(&self, interest: Interest) -> Result<Reports, PeerError>;

    async fn release(&self, attempt: AttemptId) -> Result<Release, PeerError>;

    async fn backup(&self, backup: Backup) -> Result<(), PeerError>;

    async fn demand(&self, demand: Demand) -> Result<(), PeerError>;

    /// By default, the answer of an allocator that has no such method.
    async fn list_servers(&self, _request: &PageRequest) -> Result<Page, PeerError> {
        Err(PeerError::Answered { code: Code::Unimplemented, reason: None, message: String::new() })
    }
}

impl std::fmt::Display for PeerError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::NotSent(message) | Self::Broken(message) | Self::Answered { message, .. }) = self;
        f.write_str(message)
    }
}

/// `None` if `reply` takes longer than `silence`.
///
/// The last tenth is a second wait, so that a pause of this very process does not pass for the peer's silence.
pub async fn unless_silent<T>(silence: Duration, reply: impl Future<Output = T>) -> Option<T> {
    let mut reply = std::pin::pin!(reply);
    match timeout(silence - silence / 10, &mut reply).await {
        Ok(reply) => Some(reply),
        Err(_) => timeout(silence / 10, reply).await.ok(),
    }
}

/// A replica that is stopping turns the first try away, and the next connection reaches another.
pub async fn retry_unsent<F: Future>(
    send: impl Fn() -> F,
    was_not_sent: impl Fn(&F::Output) -> bool,
) -> F::Output {
    let first = send().await;
    if was_not_sent(&first) { send().await } else { first }
}
