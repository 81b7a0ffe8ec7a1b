//! The gateway's link port: reads each greeting, and has the agent prove its name.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGauge, Opts, PullingGauge, Registry};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::greeting::{Answer, Greeting, ReplicaId, Verdict};
use super::idle::IdleTimeout;
use super::links::Links;
use super::pool::{Link, Pool};
use super::unproven::{Place, Source, Unproven};
use crate::dial::tune;
use crate::serve::{ACCEPT_PAUSE, Throttle, bind_socket};
use crate::{BindError, Connection, DialError, LinkName};

const GREETING_LIMIT: Duration = Duration::from_secs(3);
const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
/// For each of the two steps, so that connections which say nothing cannot evict a handshake.
const MAX_UNPROVEN: u64 = 1024;

/// How a connection to the link port ended up.
#[derive(Clone, Copy)]
enum Outcome {
    Linked,
    Spare,
    UnknownName,
    Refused,
    NoGreeting,
    Evicted,
}

impl Outcome {
    const ALL: [Self; 6] =
        [Self::Linked, Self::Spare, Self::UnknownName, Self::Refused, Self::NoGreeting, Self::Evicted];

    fn label(self) -> &'static str {
        match self {
            Self::Linked => "linked",
            Self::Spare => "spare",
            Self::UnknownName => "unknown_name",
            Self::Refused => "refused",
            Self::NoGreeting => "no_greeting",
            Self::Evicted => "evicted",
        }
    }
}

/// A bound port that accepts links.
#[derive(Debug)]
pub struct LinkListener {
    socket: TcpListener,
    address: SocketAddr,
}

impl LinkListener {
    pub async fn bind(address: SocketAddr) -> Result<Self, BindError> {
        bind_socket(address).map(|(socket, address)| Self { socket, address })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Registers its metrics, and gives the accept loop, which never ends: a gateway that is stopping still needs
    /// links for its last calls and releases.
    pub fn serve(
        self,
        links: Links,
        registry: &Registry,
    ) -> prometheus::Result<impl Future<Output = ()> + Send + use<>> {
        let help = "Connections to the link port: linked, spare (it has that link already), unknown_name, refused, \
            no_greeting or evicted.";
        let outcomes =
            IntCounterVec::new(Opts::new("muster_gateway_link_connections_total", help), &["outcome"])?;
        for outcome in Outcome::ALL {
            outcomes.with_label_values(&[outcome.label()]);
        }
        let help = "Connections to the link port that have proved nothing yet.";
        let unproven = IntGauge::new("muster_gateway_link_connections_unproven", help)?;
        let counted = links.clone();
        let help = "Open links that have proved their name, in use or standing by.";
        let open =
            PullingGauge::new("muster_gateway_links", help, Box::new(move || counted.open_links() as f64))?;
        registry.register(Box::new(outcomes.clone()))?;
        registry.register(Box::new(unproven.clone()))?;
        registry.register(Box::new(open))?;

        // Together the two steps take at most a quarter of the files that this process may open.
        let limit = MAX_UNPROVEN.min(crate::open_files::limit() / 8) as usize;
        let port = LinkPort {
            id: ReplicaId::random(),
            links,
            greeting: Unproven::new(limit),
            proving: Unproven::new(limit),
            outcomes,
            warnings: Mutex::default(),
        };
        tracing::info!(address = %self.address, "accepting links");
        Ok(accept(self.socket, Arc::new(port), 2 * limit, unproven))
    }
}

async fn accept(socket: TcpListener, port: Arc<LinkPort>, limit: usize, unproven: IntGauge) {
    let mut connections = JoinSet::new();
    loop {
        unproven.set(connections.len() as i64);
        tokio::select! {
            biased;
            Some(_) = connections.join_next() => {}
            // An evicted connection holds its file until its task has run.
            accepted = socket.accept(), if connections.len() <= limit => match accepted {
                Ok((stream, peer)) => {
                    let (port, place) = (port.clone(), port.greeting.enter(peer.ip().into()));
                    connections.spawn(async move {
                        let outcome = port.admit(stream, crate::bind::canonical(peer), place).await.unwrap_or(Outcome::Evicted);
                        port.outcomes.with_label_values(&[outcome.label()]).inc();
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    port.warn(None, None, &format!("cannot accept: {error}"));
                    sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
}

struct LinkPort {
    id: ReplicaId,
    links: Links,
    greeting: Unproven<Source>,
    proving: Unproven<(Source, LinkName)>,
    outcomes: IntCounterVec,
    warnings: Mutex<Throttle>,
}

impl LinkPort {
    /// `None` if it is evicted.
    async fn admit(&self, mut stream: TcpStream, peer: SocketAddr, place: Place<Source>) -> Option<Outcome> {
        let (greeting, pool) = match place.hold_for(timeout(GREETING_LIMIT, self.greet(&mut stream))).await? {
            Ok(Ok((greeting, Ok(pool)))) => (greeting, pool),
            Ok(Ok((greeting, Err(Verdict::UnknownName)))) => {
                self.warn(Some(peer), Some(&greeting.name), "no usable policy has this link");
                return Some(Outcome::UnknownName);
            }
            Ok(Ok(_)) => return Some(Outcome::Spare),
            // A load balancer's probe is one of these, so they are not logged.
            Ok(Err(_)) | Err(_) => return Some(Outcome::NoGreeting),
        };
        let place = self.proving.enter((peer.ip().into(), greeting.name));
        place.hold_for(self.prove(stream, peer, greeting.agent, &pool)).await
    }

    async fn greet(&self, stream: &mut TcpStream) -> io::Result<(Greeting, Result<Arc<Pool>, Verdict>)> {
        let greeting = Greeting::read(stream).await?;
        if let Err(error) = tune(stream) {
            tracing::debug!(%error, "cannot set socket options");
        }
        let pool = self.links.pool_for(&greeting);
        let verdict = pool.as_ref().err().copied().unwrap_or(Verdict::Wanted);
        stream.write_all(&Answer { gateway: self.id, verdict }.to_bytes()).await?;
        Ok((greeting, pool))
    }

    async fn prove(&self, stream: TcpStream, peer: SocketAddr, agent: ReplicaId, pool: &Pool) -> Outcome {
        let ((stream, last_read), host) = (IdleTimeout::new(stream), pool.name.as_host());
        let handshake = timeout(HANDSHAKE_LIMIT, Connection::handshake(stream, &host, &pool.security));
        match handshake.await.unwrap_or(Err(DialError::TimedOut(HANDSHAKE_LIMIT))) {
            Ok(connection) => {
                if !pool.add(Link { agent, connection, last_read }) {
                    return Outcome::Spare;
                }
                tracing::info!(link = %pool.name, %peer, "accepted a link");
                Outcome::Linked
            }
            Err(cause) => {
                self.warn(Some(peer), Some(&pool.name), &cause.to_string());
                pool.note_refusal(peer.ip().to_canonical(), &cause);
                Outcome::Refused
            }
        }
    }

    fn warn(&self, peer: Option<SocketAddr>, link: Option<&LinkName>, cause: &str) {
        let admitted = self.warnings.lock().admit(Instant::now());
        if let Some(suppressed) = admitted {
            let (peer, link) = (peer.map(tracing::field::display), link.map(LinkName::as_str));
            let suppressed = (suppressed > 0).then_some(suppressed);
            tracing::warn!(link, peer, cause, suppressed, "refused a link");
        }
    }
}
