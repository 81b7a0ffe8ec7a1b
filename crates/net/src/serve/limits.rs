//! The limits and timeouts of a listener.

use std::time::Duration;

/// What one listener allows. `docs/limits.md` lists these.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) connections: usize,
    pub(crate) streams_per_connection: u32,
    pub(crate) header_bytes: u32,
    pub(crate) handshake: Duration,
    /// For the HTTP/2 preface, or the headers of the first HTTP/1.1 request.
    pub(crate) opening: Duration,
    /// For the headers of each later HTTP/1.1 request, idle time included.
    pub(crate) idle: Duration,
    /// The silence before an HTTP/2 ping, and then the wait for its answer.
    pub(crate) ping: Duration,
    /// After a stop, for a request that is already on its way.
    pub(crate) grace: Duration,
    /// After a stop, for calls in flight.
    pub(crate) drain: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 10_000,
            streams_per_connection: 10_000,
            header_bytes: 64 << 10,
            handshake: Duration::from_secs(10),
            opening: Duration::from_secs(10),
            // Longer than the usual client pools keep a connection (Go: 90 s), so that they close first
            // and no request crosses our close.
            idle: Duration::from_secs(120),
            ping: Duration::from_secs(20),
            grace: Duration::from_secs(1),
            // Inside Kubernetes' default termination grace period of 30 s.
            drain: Duration::from_secs(20),
        }
    }
}
