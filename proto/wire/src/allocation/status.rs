//! How failures look in each protocol.

use http::StatusCode;
use muster_model::allocation::FailureKind;
use tonic::Code;

/// Many clients drop a reply whose headers pass 8 KiB. This leaves room for the others.
const MAX_GRPC_MESSAGE_BYTES: usize = 4096;

pub(super) fn codes(kind: FailureKind) -> (Code, StatusCode) {
    match kind {
        FailureKind::Invalid => (Code::InvalidArgument, StatusCode::BAD_REQUEST),
        FailureKind::Full => (Code::ResourceExhausted, StatusCode::TOO_MANY_REQUESTS),
        FailureKind::Contention => (Code::Aborted, StatusCode::CONFLICT),
        FailureKind::NoPolicy | FailureKind::WriteRefused => {
            (Code::Unknown, StatusCode::INTERNAL_SERVER_ERROR)
        }
        FailureKind::Overloaded | FailureKind::Unavailable => {
            (Code::Unavailable, StatusCode::SERVICE_UNAVAILABLE)
        }
        FailureKind::TimedOut => (Code::DeadlineExceeded, StatusCode::GATEWAY_TIMEOUT),
    }
}

/// Cuts a message so that it fits `grpc-message` once percent-encoded.
pub(super) fn grpc_message(mut message: String) -> String {
    const CUT: &str = "...";
    let mut encoded = CUT.len();
    let overflow = message.char_indices().find(|(_, letter)| {
        encoded += if letter.is_ascii_alphanumeric() { 1 } else { 3 * letter.len_utf8() };
        encoded > MAX_GRPC_MESSAGE_BYTES
    });
    if let Some((end, _)) = overflow {
        message.replace_range(end.., CUT);
    }
    message
}
