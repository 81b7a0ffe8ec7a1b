//! How failures look in each protocol.

use http::StatusCode;
use muster_model::allocation::FailureKind;
use tonic::Code;

pub(crate) fn code_of(kind: FailureKind) -> Code {
    codes(kind).0
}

pub(super) fn codes(kind: FailureKind) -> (Code, StatusCode) {
    match kind {
        FailureKind::Invalid => (Code::InvalidArgument, StatusCode::BAD_REQUEST),
        FailureKind::Full => (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS),
        FailureKind::Contention => (Code::Aborted, StatusCode::CONFLICT),
        FailureKind::NoPolicy | FailureKind::WriteRefused => {
            (Code::Unknown, StatusCode::INTERNAL_SERVER_ERROR)
        }
        FailureKind::Overloaded | FailureKind::Unavailable | FailureKind::RateLimited => {
            (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE)
        }
        FailureKind::Denied => (Code::PermissionDenied, StatusCode::FORBIDDEN),
        FailureKind::TimedOut => (Code::DeadlineExceeded, StatusCode::GATEWAY_TIMEOUT),
    }
}
