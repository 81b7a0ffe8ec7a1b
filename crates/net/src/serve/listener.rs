//! The accept loop.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::Router;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::handshake;
use super::http::Http;
use super::limits::Limits;
use super::streams::TaskPer;
use super::throttle::Throttle;
use crate::bind::{BACKLOG, bind_tcp, canonical};
use crate::tls::Refusal;
use crate::{Caller, Security, ServerTls};

/// Errors such as EMFILE last until some connection closes.
pub(crate) const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// An address that cannot be listened on.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}")]
pub struct BindError {
    address: SocketAddr,
    cause: io::Error,
}

/// A bound port that serves HTTP/1.1 and HTTP/2.
#[derive(Debug)]
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    security: Security,
    pub(crate) limits: Limits,
    task_per: TaskPer,
    dialled: (mpsc::Sender<Dialled>, mpsc::Receiver<Dialled>),
}

/// A connection that this process opened, to be served like one that it accepted.
pub(crate) struct Dialled {
    pub(crate) stream: TcpStream,
    pub(crate) peer: SocketAddr,
    /// Set once the client is admitted, and dropped when the connection ends.
    pub(crate) is_admitted: watch::Sender<bool>,
}

pub(crate) fn bind_socket(address: SocketAddr) -> Result<(TcpListener, SocketAddr), BindError> {
    let bind = || {
        let socket = bind_tcp(address)?;
        socket.local_addr().map(|bound| (socket, bound))
    };
    bind().map_err(|cause| BindError { address, cause })
}

impl Listener {
    pub async fn bind(address: SocketAddr, security: Security) -> Result<Self, BindError> {
        let (socket, address) = bind_socket(address)?;
        Ok(Self {
            socket,
            address,
            security,
            limits: Limits::default(),
            task_per: TaskPer::Stream,
            dialled: mpsc::channel(1),
        })
    }

    /// Takes connections that this process has opened. It closes when the listener stops.
    pub(crate) fn dialled(&self) -> mpsc::Sender<Dialled> {
        self.dialled.0.clone()
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Allows a client two hours of silence. It is for clients on the same host, such as a game that stalls while it
    /// loads a map: the kernel reports their end, and some never reopen a stream.
    #[must_use]
    pub fn patient(self) -> Self {
        let long = Duration::from_hours(2);
        Self { limits: Limits { opening: long, idle: long, ping: long, ..self.limits }, ..self }
    }

    /// Handles all the calls of an HTTP/2 connection in one task. That costs less, but they share one core, so it is
    /// for handlers that only pass calls on.
    #[must_use]
    pub fn with_one_task_per_connection(self) -> Self {
        Self { task_per: TaskPer::Connection, ..self }
    }

    /// Serves until `stop`, then closes the port and gives calls in flight up to 20 s to finish.
    ///
    /// Every request carries a [`Caller`]. A handler is dropped when its caller leaves, and dropping this
    /// future ends every connection at once.
    pub async fn serve(self, app: Router, stop: CancellationToken) {
        let Self { socket, address, security, limits, task_per, dialled: (_, mut dialled) } = self;
        let _reloading =
            security.tls().map(|tls| AbortOnDropHandle::new(tokio::spawn(tls.clone().follow_files())));
        let http = Http::new(app, limits, task_per, stop.clone());
        let port = Arc::new(ListenerState { address, security, limits, http, warnings: Mutex::default() });
        let mut connections = JoinSet::new();

        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                Some(Dialled { stream, peer, is_admitted }) = dialled.recv() => {
                    port.admit(&mut connections, stream, peer, move || _ = is_admitted.send(true));
                }
                accepted = socket.accept() => match accepted {
                    Ok((stream, peer)) => port.admit(&mut connections, stream, peer, || ()),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    Err(error) => {
                        port.warn(None, Refusal::other(format!("cannot accept: {error}")));
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }

        drop(dialled);
        for (stream, peer) in close(socket) {
            port.admit(&mut connections, stream, peer, || ());
        }
        if timeout(limits.drain, async { while connections.join_next().await.is_some() {} }).await.is_err() {
            tracing::warn!(%address, connections = connections.len(), "ending calls that outlasted the stop");
            connections.shutdown().await;
        }
    }
}

/// Closes the port, and returns the connections that were waiting: their clients think them open.
fn close(socket: TcpListener) -> Vec<(TcpStream, SocketAddr)> {
    let Ok(socket) = socket.into_std() else { return Vec::new() };
    std::iter::from_fn(|| socket.accept().ok())
        .take(BACKLOG as usize)
        .filter_map(|(stream, peer)| {
            stream.set_nonblocking(true).ok()?;
            Some((TcpStream::from_std(stream).ok()?, peer))
        })
        .collect()
}

/// What a listener's connections share.
struct ListenerState {
    address: SocketAddr,
    security: Security,
    limits: Limits,
    http: Http,
    warnings: Mutex<Throttle>,
}

impl ListenerState {
    /// `admitted` is called if the client gets in, and is kept until the connection ends.
    fn admit(
        self: &Arc<Self>,
        connections: &mut JoinSet<()>,
        stream: TcpStream,
        peer: SocketAddr,
        admitted: impl Fn() + Send + Sync + 'static,
    ) {
        let peer = canonical(peer);
        if connections.len() >= self.limits.connections {
            return self.warn(
                Some(peer),
                Refusal::other(format!("{} connections are open already", connections.len())),
            );
        }
        if let Err(error) = stream.set_nodelay(true) {
            tracing::debug!(%peer, %error, "cannot set TCP_NODELAY");
        }
        let port = self.clone();
        connections.spawn(async move {
            match port.security.tls() {
                Some(tls) => port.serve_tls(tls, stream, peer, &admitted).await,
                None => {
                    admitted();
                    port.http.serve(stream, peer, Caller::insecure(), std::future::pending()).await;
                }
            }
        });
    }

    async fn serve_tls(&self, tls: &ServerTls, stream: TcpStream, peer: SocketAddr, admitted: impl Fn()) {
        let handshake =
            handshake::accept(tls, stream, self.limits.handshake, |refusal| self.warn(Some(peer), refusal));
        let client = tokio::select! {
            client = handshake => client,
            () = self.http.grace_ended() => None,
        };
        let Some(client) = client else { return };
        admitted();
        let trust_changed = client.trust.changed(&client.chain, client.caller.clone());
        self.http.serve(client.stream, peer, client.caller, trust_changed).await;
    }

    fn warn(&self, peer: Option<SocketAddr>, refusal: Refusal) {
        if let Some((tls, peer)) = self.security.tls().zip(peer) {
            tls.refusals().record(&refusal, peer.ip(), SystemTime::now());
        }
        let admitted = self.warnings.lock().admit(Instant::now());
        if let Some(suppressed) = admitted {
            let peer = peer.map(tracing::field::display);
            let suppressed = (suppressed > 0).then_some(suppressed);
            let (subject, issuer) = refusal.names.map(|it| (it.subject, it.issuer)).unzip();
            tracing::warn!(address = %self.address, peer, cause = refusal.cause, subject, issuer, suppressed, "refused a connection");
        }
    }
}
