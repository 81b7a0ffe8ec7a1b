//! A peer at the other end of a kept-open HTTP/2 connection.

use std::error::Error;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use crate::{agent, allocation, servers};
use async_trait::async_trait;
use futures::{StreamExt, stream};
use http::HeaderMap;
use muster_model::allocation::{Allocation, FailureKind};
use muster_model::attempt::{Attempt, AttemptId, Backup, Release};
use muster_model::demand::Demand;
use muster_model::listing::{Page, PageRequest};
use muster_model::request::AllocationRequest;
use muster_net::{Channel, Connection, SendError};
use tonic::Status;

use super::client::{Dial, Peer, PeerError, Reports};
use crate::agent::Interest;

/// Dials real peers.
pub fn grpc() -> Dial {
    Arc::new(|address, security| grpc_over(Channel::new(address.clone(), security.clone()), address))
}

/// The peer at `address`, whatever makes the channel's connections.
pub fn grpc_over(channel: Channel, address: &impl ToString) -> Arc<dyn Peer> {
    Arc::new(Grpc { channel, endpoint: address.to_string() })
}

struct Grpc {
    channel: Channel,
    endpoint: String,
}

impl Grpc {
    async fn connection(&self) -> Result<Connection, PeerError> {
        self.channel.connect().await.map_err(|error| PeerError::NotSent(error.to_string()))
    }
}

#[async_trait]
impl Peer for Grpc {
    async fn connect(&self) -> Result<(), String> {
        self.channel.connect().await.map(drop).map_err(|error| error.to_string())
    }

    fn reconnect(&self) {
        self.channel.reset();
    }

    async fn allocate(
        &self,
        request: &AllocationRequest,
        attempt: &Attempt,
        timeout: Duration,
    ) -> Result<Allocation, PeerError> {
        let connection = self.connection().await?;
        // With room for those that the call adds.
        let mut headers = HeaderMap::with_capacity(6);
        headers.extend([allocation::attempt_header(attempt)]);
        match allocation::allocate_at(Some(&self.endpoint), connection, request, timeout, headers).await {
            Ok(answer) => Ok(answer.allocation),
            Err(error) => Err(classify(&error.status, error.reason)),
        }
    }

    async fn probe(&self) -> Result<bool, PeerError> {
        allocation::check_health(self.connection().await?).await.map_err(|status| classify(&status, None))
    }

    async fn watch(&self, interest: Interest) -> Result<Reports, PeerError> {
        let failed = |status| classify(&status, None);
        let connection = self.connection().await?;
        let moved = self.channel.moved_from(&connection);
        let mut reports = agent::watch(connection, interest).await.map_err(failed)?;
        // Some servers send their headers before they say that there is no such method.
        let first = reports.next().await.transpose().map_err(failed)?;
        // Reports must be those of the server that gets the calls.
        let rest = reports.scan((), |(), report| ready(report.ok())).take_until(moved);
        Ok(stream::iter(first).chain(rest).boxed())
    }

    async fn demand(&self, demand: Demand) -> Result<(), PeerError> {
        agent::demand(self.connection().await?, demand).await.map_err(|status| classify(&status, None))
    }

    async fn list_servers(&self, request: &PageRequest) -> Result<Page, PeerError> {
        servers::list(self.connection().await?, request).await.map_err(|status| classify(&status, None))
    }

    async fn backup(&self, backup: Backup) -> Result<(), PeerError> {
        agent::backup(self.connection().await?, backup).await.map_err(|status| classify(&status, None))
    }

    async fn release(&self, attempt: AttemptId) -> Result<Release, PeerError> {
        agent::release(self.connection().await?, attempt).await.map_err(|status| classify(&status, None))
    }
}

fn classify(status: &Status, reason: Option<FailureKind>) -> PeerError {
    let message = status.message().to_owned();
    if SendError::never_sent(status) {
        PeerError::NotSent(message)
    } else if status.source().is_some() {
        PeerError::Broken(message)
    } else {
        PeerError::Answered { code: status.code(), reason, message }
    }
}
