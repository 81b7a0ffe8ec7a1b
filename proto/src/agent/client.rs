//! Calls to an agent.

use futures::StreamExt;
use futures::stream::BoxStream;
use muster_model::attempt::{AttemptId, Backup, Release};
use muster_model::demand::Demand;
use muster_model::report::Report;
use tonic::Status;

use super::attempts;
use super::reports::Decoder;
use super::service::Interest;
use crate::generated::agent as pb;
use crate::generated::agent::agent_client::AgentClient;
use crate::protocol::Transport;

pub async fn watch(
    connection: impl Transport,
    interest: Interest,
) -> Result<BoxStream<'static, Result<Report, Status>>, Status> {
    let request = pb::WatchRequest { health_only: interest == Interest::HealthOnly, takes_changes: true };
    let reports = AgentClient::new(connection).watch(request).await?.into_inner();
    let mut decoder = Decoder::default();
    let malformed = || Status::internal("a report is malformed");
    Ok(reports.map(move |report| decoder.decode(report?).ok_or_else(malformed)).boxed())
}

pub async fn release(connection: impl Transport, attempt: AttemptId) -> Result<Release, Status> {
    let request = pb::ReleaseRequest { attempt_id: attempt.0.into() };
    Ok(attempts::release_from(AgentClient::new(connection).release(request).await?.into_inner()))
}

pub async fn backup(connection: impl Transport, backup: Backup) -> Result<(), Status> {
    AgentClient::new(connection).backup(attempts::backup_to(backup)).await.map(drop)
}

pub async fn demand(connection: impl Transport, demand: Demand) -> Result<(), Status> {
    AgentClient::new(connection).demand(super::demand::to_wire(demand)).await.map(drop)
}
