//! The TCP connector: resolves a host, and takes the first of its addresses to finish the handshake.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{Connection, Connector, DialError};
use crate::address::Host;
use crate::{Address, ClientSecurity};

const DIAL_LIMIT: Duration = Duration::from_secs(5);
/// How long one of a host's addresses is tried alone before the next joins it.
const HEAD_START: Duration = Duration::from_millis(300);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct TcpConnector {
    pub(super) address: Address,
    pub(super) security: ClientSecurity,
}

impl Connector for TcpConnector {
    fn connect(&self) -> BoxFuture<'_, Result<Connection, DialError>> {
        Box::pin(self.dial())
    }
}

impl TcpConnector {
    async fn dial(&self) -> Result<Connection, DialError> {
        let deadline = Instant::now() + DIAL_LIMIT;
        let Address { host, port, .. } = &self.address;
        let targets = match host {
            Host::Ip(ip) => vec![SocketAddr::new(*ip, *port)],
            Host::Name(name) => timeout_at(deadline, lookup_host((name.as_str(), *port)))
                .await
                .map_err(|_| DialError::UnknownHost("the lookup timed out".into()))?
                .map_err(|error| DialError::UnknownHost(error.to_string()))?
                .collect(),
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
        Connection::handshake(stream, &self.address, &self.security).await
    }
}

/// Agones hangs up on frequent HTTP/2 pings, so a dead peer is left to TCP to notice.
fn tune(stream: &TcpStream) -> io::Result<()> {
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
        let tcp = TcpConnector { address: "localhost".parse().unwrap(), security: ClientSecurity::Plaintext };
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
