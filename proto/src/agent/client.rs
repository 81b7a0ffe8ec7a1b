//! Calls to an agent.

use axum::BoxError;
use axum::body::HttpBody;
use bytes::Bytes;
use futures::StreamExt;
use futures::stream::BoxStream;
use muster_model::attempt::{AttemptId, Backup, Release};
use muster_model::report::Report;
use tonic::Status;
use tonic::body::Body;
use tonic::client::GrpcService;

use super::convert;
use super::service::Interest;
use crate::generated::agent as pb;
use crate::generated::agent::agent_client::AgentClient;

pub async fn watch<C>(
    connection: C,
    interest: Interest,
) -> Result<BoxStream<'static, Result<Report, Status>>, Status>
where
    C: GrpcService<Body>,
    C::ResponseBody: HttpBody<Data = Bytes> + Send + 'static,
    <C::ResponseBody as HttpBody>::Error: Into<BoxError> + Send,
{
    let request = pb::WatchRequest { health_only: interest == Interest::HealthOnly };
    let reports = AgentClient::new(connection).watch(request).await?.into_inner();
    let read = |report| convert::report_from(report).ok_or_else(|| Status::internal("a report is malformed"));
    Ok(reports.map(move |report| report.and_then(read)).boxed())
}

pub async fn release<C>(connection: C, attempt: AttemptId) -> Result<Release, Status>
where
    C: GrpcService<Body>,
    C::ResponseBody: HttpBody<Data = Bytes> + Send + 'static,
    <C::ResponseBody as HttpBody>::Error: Into<BoxError> + Send,
{
    let request = pb::ReleaseRequest { attempt_id: attempt.0.into() };
    Ok(convert::release_from(AgentClient::new(connection).release(request).await?.into_inner()))
}

pub async fn backup<C>(connection: C, backup: Backup) -> Result<(), Status>
where
    C: GrpcService<Body>,
    C::ResponseBody: HttpBody<Data = Bytes> + Send + 'static,
    <C::ResponseBody as HttpBody>::Error: Into<BoxError> + Send,
{
    AgentClient::new(connection).backup(convert::backup_to(backup)).await.map(drop)
}
