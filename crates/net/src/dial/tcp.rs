//! The TCP connector: resolves a host, and takes the first of its addresses to finish the handshake.
//! It goes on resolving while it is connected, and dials again when that address has left the records.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::dns::{Lookups, Resolver, SystemResolver};
use super::{Connection, Connector, DialError};
use crate::address::Host;
use crate::{Address, ClientSecurity};

const DIAL_LIMIT: Duration = Duration::from_secs(5);
/// How long one of a host's addresses is tried alone before the next joins it.
const HEAD_START: Duration = Duration::from_millis(300);
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct TcpConnector {
    address: Address,
    security: ClientSecurity,
    pub(crate) resolver: Arc<dyn Resolver>,
    pub(crate) lookup_interval: Duration,
}

impl Connector for TcpConnector {
    fn connect(&self) -> BoxFuture<'_, Result<Connection, DialError>> {
        Box::pin(self.dial())
    }

    fn replacement<'a>(&'a self, current: &'a Connection) -> BoxFuture<'a, Option<Connection>> {
        Box::pin(self.follow(current))
    }
}

impl TcpConnector {
    pub(crate) fn new(address: Address, security: ClientSecurity) -> Self {
        Self { address, security, resolver: Arc::new(SystemResolver), lookup_interval: LOOKUP_INTERVAL }
    }

    async fn follow(&self, current: &Connection) -> Option<Connection> {
        let Address { host: Host::Name(name), port, .. } = &self.address else { return None };
        let from = current.peer?;
        let mut lookups = Lookups::new(from);
        let mut has_warned = false;
        loop {
            sleep(self.lookup_interval.mul_f64(rand::random_range(0.8..1.2))).await;
            if !current.is_open() {
                return None;
            }
            // No time limit: the system's lookup cannot be cancelled, so each abandoned one would hold a thread.
            let answer = self.resolver.resolve(name, *port).await.unwrap_or_default();
            if !lookups.should_move(&answer) {
                continue;
            }
            match self.first_to_answer(answer, Instant::now() + DIAL_LIMIT).await {
                Ok(next) => {
                    let to = next.peer.map(tracing::field::display);
                    tracing::info!(address = %self.address, %from, to, "the name has a new address");
                    return Some(next);
                }
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    tracing::warn!(address = %self.address, %from, %error, "cannot reach the name's new address");
                }
                Err(_) => {}
            }
        }
    }

    async fn dial(&self) -> Result<Connection, DialError> {
        let deadline = Instant::now() + DIAL_LIMIT;
        let Address { host, port, .. } = &self.address;
        let targets = match host {
            Host::Ip(ip) => vec![SocketAddr::new(*ip, *port)],
            Host::Name(name) => timeout_at(deadline, self.resolver.resolve(name, *port))
                .await
                .map_err(|_| DialError::UnknownHost("the lookup timed out".into()))?
                .map_err(|error| DialError::UnknownHost(error.to_string()))?,
        };
        self.first_to_answer(targets, deadline).await
    }

    async fn first_to_answer(
        &self,
        targets: Vec<SocketAddr>,
        deadline: Instant,
    ) -> Result<Connection, DialError> {
        let mut targets = targets.into_iter();
        let mut attempts = FuturesUnordered::new();
        let mut failure: Option<DialError> = None;
        loop {
            attempts.extend(targets.next().map(|target| self.attempt(target)));
            tokio::select! {
                result = attempts.next() => match result {
                    Some(Ok(connection)) => return Ok(connection),
                    Some(Err(cause)) => failure = failure.filter(DialError::reached_a_server).or(Some(cause)),
                    None => return Err(failure.unwrap_or_else(|| DialError::UnknownHost("it has no address".into()))),
                },
                () = sleep(HEAD_START), if targets.len() > 0 => {}
                () = sleep_until(deadline) => {
                    return Err(failure.filter(DialError::reached_a_server).unwrap_or(DialError::TimedOut(DIAL_LIMIT)));
                }
            }
        }
    }

    async fn attempt(&self, target: SocketAddr) -> Result<Connection, DialError> {
        let stream = TcpStream::connect(target).await?;
        if let Err(error) = tune(&stream) {
            tracing::debug!(%target, %error, "cannot set socket options");
        }
        let mut connection = Connection::handshake(stream, &self.address, &self.security).await?;
        connection.peer = Some(target);
        Ok(connection)
    }
}

/// Agones hangs up on frequent HTTP/2 pings, so a dead peer is left to TCP to notice.
pub(crate) fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(stream);
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL),
    )?;
    // Keepalive is suspended while data is unacknowledged, which by default can last 15 minutes.
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(KEEPALIVE_IDLE + 3 * KEEPALIVE_INTERVAL))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::Security;
    use crate::tests::Server;

    async fn dial(targets: &[SocketAddr], limit: Duration) -> Result<Connection, DialError> {
        let tcp = TcpConnector::new("localhost".parse().unwrap(), ClientSecurity::Plaintext);
        tcp.first_to_answer(targets.to_vec(), Instant::now() + limit).await
    }

    #[tokio::test]
    async fn a_silent_address_does_not_hide_the_next() {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let silent_address = silent.local_addr().unwrap();
        let server = Server::start(Security::Insecure).await;
        assert!(dial(&[silent_address, server.address], DIAL_LIMIT).await.unwrap().is_open());
        assert!(matches!(
            dial(&[silent_address], Duration::from_millis(50)).await,
            Err(DialError::TimedOut(_))
        ));
    }
}
