//! `grpc.health.v1`, following one flag.

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::sync::watch;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse, health_server};

pub(super) const SERVICE_NAME: &str = "allocation.AllocationService";

pub(super) struct Health {
    pub(super) serving: watch::Receiver<bool>,
}

#[async_trait]
impl health_server::Health for Health {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        if !is_known(request.get_ref()) {
            return Err(Status::not_found("no such service"));
        }
        Ok(Response::new(report(*self.serving.borrow())))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        if !is_known(request.get_ref()) {
            let unknown = HealthCheckResponse { status: ServingStatus::ServiceUnknown.into() };
            return Ok(Response::new(stream::iter([Ok(unknown)]).boxed()));
        }
        let mut serving = self.serving.clone();
        let first = *serving.borrow_and_update();
        // Ends after the fall from serving, since an open stream would hold up a graceful stop.
        let changes = stream::unfold(Some((serving, first)), |state| async {
            let (mut serving, last) = state?;
            let now = *serving.wait_for(|now| *now != last).await.ok()?;
            Some((now, now.then_some((serving, now))))
        });
        Ok(Response::new(stream::iter([first]).chain(changes).map(report).map(Ok).boxed()))
    }
}

fn is_known(request: &HealthCheckRequest) -> bool {
    matches!(request.service.as_str(), "" | SERVICE_NAME)
}

fn report(serving: bool) -> HealthCheckResponse {
    let status = if serving { ServingStatus::Serving } else { ServingStatus::NotServing };
    HealthCheckResponse { status: status.into() }
}
