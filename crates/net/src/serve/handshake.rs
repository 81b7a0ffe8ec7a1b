//! Admits one TLS client.

use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::server::TlsStream;

use crate::tls::{ClientTrust, explain};
use crate::{Caller, ServerTls};

const LINGER_TIME: Duration = Duration::from_millis(500);
const LINGER_BYTES: u64 = 1 << 20;

pub(super) struct Accepted {
    pub(super) stream: TlsStream<TcpStream>,
    pub(super) caller: Caller,
    pub(super) trust: ClientTrust,
    pub(super) chain: Vec<CertificateDer<'static>>,
}

pub(super) enum HandshakeError {
    /// Nothing was sent, as with a load balancer's TCP probe.
    Silent,
    Failed {
        cause: String,
        stream: Option<TcpStream>,
    },
}

pub(super) async fn accept(
    tls: &ServerTls,
    stream: TcpStream,
    limit: Duration,
) -> Result<Accepted, HandshakeError> {
    let failed = |cause, stream| HandshakeError::Failed { cause, stream };
    let deadline = Instant::now() + limit;
    if !matches!(timeout_at(deadline, stream.peek(&mut [0])).await, Ok(Ok(1))) {
        return Err(HandshakeError::Silent);
    }
    let trust = tls.client_trust();
    let stream = timeout_at(deadline, trust.acceptor().accept(stream).into_fallible())
        .await
        .map_err(|_| failed(format!("the TLS handshake took more than {limit:?}"), None))?
        .map_err(|(error, stream)| failed(explain(&error, "client"), Some(stream)))?;

    let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
    match trust.caller(&chain) {
        Some(caller) => Ok(Accepted { stream, caller, trust, chain }),
        None => Err(failed("the client sent no usable certificate".into(), None)),
    }
}

/// Closing with unread input resets the connection, and the client may then miss the alert that says why.
pub(super) async fn linger(mut stream: TcpStream) {
    let discard = async {
        stream.shutdown().await?;
        io::copy(&mut stream.take(LINGER_BYTES), &mut io::sink()).await
    };
    let _ = timeout(LINGER_TIME, discard).await;
}
