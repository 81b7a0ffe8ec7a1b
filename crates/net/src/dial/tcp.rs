//! One dial: resolve, connect, shake hands, and wait for the server's first HTTP/2 frame.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::uri::{Authority, Scheme};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::Connection;
use super::error::Cause;
use super::preface::Watched;
use crate::address::Host;
use crate::{Address, ClientSecurity};

const DIAL_LIMIT: Duration = Duration::from_secs(5);
/// How long one of a host's addresses is tried alone before the next joins it.
const HEAD_START: Duration = Duration::from_millis(300);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(15);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);

const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 16 << 20;
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// Cancelled calls to remember, so that replies which cross the cancellation are ignored.
const REMEMBERED_RESETS: usize = 10_000;

pub(super) async fn establish(address: &Address, security: &ClientSecurity) -> Result<Connection, Cause> {
    let deadline = Instant::now() + DIAL_LIMIT;
    let targets = match address.host() {
        Host::Ip(ip) => vec![SocketAddr::new(*ip, address.port())],
        Host::Name(name) => timeout_at(deadline, lookup_host((name.as_str(), address.port())))
            .await
            .map_err(|_| Cause::UnknownHost("the lookup timed out".into()))?
            .map_err(|error| Cause::UnknownHost(error.to_string()))?
            .collect(),
    };
    first_to_answer(targets, address, security, deadline).await
}

async fn first_to_answer(
    targets: Vec<SocketAddr>,
    address: &Address,
    security: &ClientSecurity,
    deadline: Instant,
) -> Result<Connection, Cause> {
    let mut targets = targets.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure: Option<Cause> = None;
    loop {
        attempts.extend(targets.next().map(|target| attempt(target, address, security)));
        tokio::select! {
            result = attempts.next() => match result {
                Some(Ok(connection)) => return Ok(connection),
                Some(Err(cause)) => failure = failure.filter(Cause::reached_a_server).or(Some(cause)),
                None => return Err(failure.unwrap_or_else(|| Cause::UnknownHost("it has no address".into()))),
            },
            () = sleep(HEAD_START), if targets.len() > 0 => {}
            () = sleep_until(deadline) => {
                return Err(failure.filter(Cause::reached_a_server).unwrap_or(Cause::TimedOut(DIAL_LIMIT)));
            }
        }
    }
}

async fn attempt(
    target: SocketAddr,
    address: &Address,
    security: &ClientSecurity,
) -> Result<Connection, Cause> {
    let stream = TcpStream::connect(target).await.map_err(Cause::of_connect)?;
    if let Err(error) = tune(&stream) {
        tracing::debug!(%target, %error, "cannot set socket options");
    }
    let ClientSecurity::Tls(tls) = security else {
        return greet(stream, Scheme::HTTP, address).await;
    };
    let name = tls.server_name(address);
    let stream = tls.connector().connect(name, stream).await.map_err(|error| Cause::of_handshake(&error))?;
    greet(stream, Scheme::HTTPS, address).await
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

/// TLS 1.3 reports a rejected client certificate only after the handshake, in place of the first frame.
async fn greet(
    io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    scheme: Scheme,
    address: &Address,
) -> Result<Connection, Cause> {
    let (io, greeting, going_away) = Watched::new(io);
    let (sender, driver) = h2::client::Builder::new()
        .enable_push(false)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_header_list_size(MAX_HEADER_BYTES)
        .max_concurrent_reset_streams(REMEMBERED_RESETS)
        // This count never falls, so any limit would in time end a healthy connection.
        .max_local_error_reset_streams(None)
        .handshake(io)
        .await
        .map_err(|error| Cause::Handshake(error.to_string()))?;
    tokio::spawn(driver);
    greeting.await.unwrap_or(Err(Cause::Closed))?;
    let authority = Authority::try_from(address.to_string()).expect("an Address prints as host:port");
    Ok(Connection::new(sender, scheme, authority, going_away))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;
    use crate::Security;
    use crate::tests::Server;

    async fn dial(targets: &[SocketAddr], limit: Duration) -> Result<Connection, Cause> {
        let address = "localhost".parse().unwrap();
        first_to_answer(targets.to_vec(), &address, &ClientSecurity::Plaintext, Instant::now() + limit).await
    }

    #[tokio::test]
    async fn a_silent_address_does_not_hide_the_next() {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let silent_address = silent.local_addr().unwrap();
        let server = Server::start(Security::Insecure).await;
        assert!(dial(&[silent_address, server.address], DIAL_LIMIT).await.unwrap().is_open());
        assert!(matches!(dial(&[silent_address], Duration::from_millis(50)).await, Err(Cause::TimedOut(_))));
    }
}
