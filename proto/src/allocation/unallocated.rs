//! The status by which a port says "no server matches". Agones lets each install choose it.

use std::str::FromStr;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use muster_model::allocation::FailureKind;
use serde_json::Value;
use tonic::{Code, Status};

use super::header_names::{ATTEMPT, REASON};
use crate::limits::MAX_BYTES;
use crate::protocol::error_json;

/// Each with the gRPC code that goes with it.
const STATUSES: [(u16, Code); 11] = [
    (400, Code::InvalidArgument),
    (401, Code::Unauthenticated),
    (403, Code::PermissionDenied),
    (404, Code::NotFound),
    (409, Code::AlreadyExists),
    (429, Code::ResourceExhausted),
    (499, Code::Cancelled),
    (500, Code::Internal),
    (501, Code::Unimplemented),
    (503, Code::Unavailable),
    (504, Code::DeadlineExceeded),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnallocatedStatus {
    http: StatusCode,
    pub code: Code,
}

impl FromStr for UnallocatedStatus {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let status = text.trim().parse().ok().and_then(Self::of);
        status.ok_or_else(|| format!("expected one of {}", STATUSES.map(|it| it.0.to_string()).join(", ")))
    }
}

impl UnallocatedStatus {
    pub fn of(http: u16) -> Option<Self> {
        // Agones turns it into a gRPC code and back.
        let wanted = if http == 422 { 400 } else { http };
        let (http, code) = STATUSES.into_iter().find(|(status, _)| *status == wanted)?;
        Some(Self { http: StatusCode::from_u16(http).ok()?, code })
    }

    /// Muster's gateways and replicas, which name their attempts, still get the usual status.
    pub fn applied_to(self, routes: Router) -> Router {
        if self.code == Code::ResourceExhausted {
            return routes;
        }
        routes.layer(from_fn(move |request: Request, next: Next| async move {
            let is_from_muster = request.headers().contains_key(ATTEMPT);
            let response = next.run(request).await;
            let is_full = response.headers().get(REASON).is_some_and(|it| it == FailureKind::Full.as_str());
            if is_full && !is_from_muster { self.rewrite(response).await } else { response }
        }))
    }

    async fn rewrite(self, mut response: Response) -> Response {
        if let Some(code) = response.headers_mut().get_mut(Status::GRPC_STATUS) {
            *code = i32::from(self.code).into();
            return response;
        }
        let (mut head, body) = response.into_parts();
        let body = to_bytes(body, MAX_BYTES).await.unwrap_or_default();
        let error: Value = serde_json::from_slice(&body).unwrap_or_default();
        head.status = self.http;
        head.headers.remove(CONTENT_LENGTH);
        Response::from_parts(
            head,
            error_json(self.code, error["message"].as_str().unwrap_or_default()).into(),
        )
    }
}
