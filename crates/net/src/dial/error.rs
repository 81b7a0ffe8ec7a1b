//! Why a dial failed.

use std::io;
use std::time::Duration;

/// Why a server could not be reached. No request was sent. The message leaves the address to the caller.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DialError {
    #[error("unknown host: {0}")]
    UnknownHost(String),
    #[error("connection refused")]
    Refused,
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("timed out after {0:?} without an answer")]
    TimedOut(Duration),
    #[error("{0}")]
    Handshake(String),
    #[error("the server expects TLS, but was dialled in plaintext")]
    ExpectsTls,
    #[error("the server does not speak HTTP/2")]
    NotHttp2,
    #[error(
        "the server closed the connection without answering; it may expect TLS or another client \
         certificate, or be a proxy with nothing behind it"
    )]
    Closed,
    #[error("{0}")]
    NoLink(String),
}

/// For a connector that could get no stream.
impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => Self::Refused,
            _ => Self::Unreachable(error.to_string()),
        }
    }
}

impl DialError {
    pub(super) fn of_handshake(error: &io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Self::Closed,
            _ => Self::Handshake(crate::tls::explain(error, "server")),
        }
    }

    /// Whether something accepted the connection. Such a failure says more than one where nothing did.
    pub(super) fn reached_a_server(&self) -> bool {
        matches!(self, Self::Handshake(_) | Self::ExpectsTls | Self::NotHttp2 | Self::Closed)
    }
}
