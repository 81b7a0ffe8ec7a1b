//! Calls to one allocator, be it a Muster agent or stock Agones.

use std::error::Error;
use std::time::Duration;

use async_trait::async_trait;
use http::HeaderMap;
use muster_model::allocation::{Allocation, FailureKind};
use muster_model::request::AllocationRequest;
use muster_transport::{Link, SendError};
use muster_wire::allocation::{self, CallError};
use tonic::Code;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum PeerError {
    /// The allocator never saw the call.
    NotSent(String),
    /// Only a Muster agent gives a `reason`.
    Answered { code: Code, reason: Option<FailureKind>, message: String },
    /// The call was sent, and no answer came.
    Broken(String),
}

#[async_trait]
pub(crate) trait Peer: Send + Sync {
    /// Returns at once while a connection is open.
    async fn connect(&self) -> Result<(), String>;

    async fn allocate(&self, request: &AllocationRequest, timeout: Duration)
    -> Result<Allocation, PeerError>;
}

#[async_trait]
impl Peer for Link {
    async fn connect(&self) -> Result<(), String> {
        Link::connect(self).await.map(drop).map_err(|error| error.to_string())
    }

    async fn allocate(
        &self,
        request: &AllocationRequest,
        timeout: Duration,
    ) -> Result<Allocation, PeerError> {
        let connection = Link::connect(self).await.map_err(|error| PeerError::NotSent(error.to_string()))?;
        Ok(allocation::allocate(connection, request, timeout, HeaderMap::new()).await?.allocation)
    }
}

impl From<CallError> for PeerError {
    fn from(CallError { status, reason }: CallError) -> Self {
        let message = status.message().to_owned();
        if SendError::never_sent(&status) {
            Self::NotSent(message)
        } else if status.source().is_some() {
            Self::Broken(message)
        } else {
            Self::Answered { code: status.code(), reason, message }
        }
    }
}
