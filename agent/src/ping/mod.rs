//! What players measure their latency against: a UDP echo and an HTTP reply on one port, as Agones' ping service has.
//!
//! Anyone on the internet may call it, so it shares nothing with the other roles. [`follow_services`] is the
//! allocator's part: it finds the public address to report.

mod http;
mod metrics;
mod rate_limit;
mod repeats;
mod services;
mod sockets;
#[cfg(test)]
mod tests;
mod udp;

use std::io;
use std::net::SocketAddr;

use metrics::Metrics;
use prometheus::Registry;
pub use rate_limit::Rates;
pub use services::{ServiceName, follow_services};
use tokio::task::JoinSet;

#[derive(Debug, Clone)]
pub struct Settings {
    /// `[::]` stands for every address, also on a host without IPv6.
    pub listen: SocketAddr,
    /// UDP and HTTP each get these, so that forged datagrams cannot use up the share of HTTP.
    pub rates: Rates,
    /// The body of each HTTP reply.
    pub response: String,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen for pings on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    #[error(transparent)]
    Metrics(#[from] prometheus::Error),
}

/// Serves until it is dropped.
pub struct PingServer {
    address: SocketAddr,
    _tasks: JoinSet<()>,
}

impl PingServer {
    pub fn start(settings: Settings, registry: &Registry) -> Result<Self, StartError> {
        let Settings { listen, rates, response } = settings;
        let unbound = |cause| StartError::Bind(listen, cause);
        let (listener, socket) = sockets::bind(listen).map_err(unbound)?;
        let address = listener.local_addr().map_err(unbound)?;
        let metrics = Metrics::register(registry)?;
        let mut tasks = JoinSet::new();
        tasks.spawn(udp::Echo::new(socket, rates, metrics.clone()).map_err(unbound)?.serve());
        tasks.spawn(http::serve(listener, rates, response, metrics));
        Ok(Self { address, _tasks: tasks })
    }

    /// For both UDP and TCP.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}
