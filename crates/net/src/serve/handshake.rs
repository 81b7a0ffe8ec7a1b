//! Admits one TLS client.

use std::time::Duration;

use rustls::pki_types::CertificateDer;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::server::TlsStream;

use crate::tls::{ClientTrust, Refusal, explain};
use crate::{Caller, CertificateNames, RefusalReason, ServerTls};

const LINGER_TIME: Duration = Duration::from_millis(500);
const LINGER_BYTES: u64 = 1 << 20;

pub(super) struct Accepted {
    pub(super) stream: TlsStream<TcpStream>,
    pub(super) caller: Caller,
    pub(super) trust: ClientTrust,
    pub(super) chain: Vec<CertificateDer<'static>>,
}

/// `warn` is told why a client is refused. A load balancer's TCP probe sends nothing, and gets no warning.
pub(super) async fn accept(
    tls: &ServerTls,
    stream: TcpStream,
    limit: Duration,
    warn: impl Fn(Refusal),
) -> Option<Accepted> {
    let deadline = Instant::now() + limit;
    if !matches!(timeout_at(deadline, stream.peek(&mut [0])).await, Ok(Ok(1))) {
        tracing::debug!(peer = stream.peer_addr().ok().map(display), "a connection sent nothing");
        return None;
    }
    let trust = tls.client_trust();
    let handshake = timeout_at(deadline, trust.acceptor().accept(stream).into_fallible());
    let (outcome, names) = CertificateNames::refused_in(handshake).await;
    match outcome {
        Ok(Ok(stream)) => {
            let chain = stream.get_ref().1.peer_certificates().unwrap_or_default().to_vec();
            match trust.caller(&chain) {
                Some(caller) => return Some(Accepted { stream, caller, trust, chain }),
                None => warn(Refusal::other("the client sent no usable certificate")),
            }
        }
        Ok(Err((error, stream))) => {
            warn(Refusal { reason: RefusalReason::of(&error), cause: explain(&error, "client"), names });
            linger(stream).await;
        }
        Err(_) => warn(Refusal::other(format!("the TLS handshake took more than {limit:?}"))),
    }
    None
}

/// Closing with unread input resets the connection, and the client may then miss the alert that says why.
async fn linger(mut stream: TcpStream) {
    let discard = async {
        stream.shutdown().await?;
        io::copy(&mut stream.take(LINGER_BYTES), &mut io::sink()).await
    };
    let _ = timeout(LINGER_TIME, discard).await;
}
