//! The agent's side: dials the gateways, and hands the connections that they want to its listener.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use prometheus::{IntCounterVec, IntGauge, Opts, Registry};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::greeting::{Answer, Greeting, ReplicaId, Verdict};
use super::pace::Pace;
use crate::address::Host;
use crate::dial::tune;
use crate::serve::Dialled;
use crate::{Address, DialError, LinkName, Listener};

/// For one IP address to accept the connection.
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const ANSWER_LIMIT: Duration = Duration::from_secs(5);
/// How long one dial holds up the next. A load balancer may have a gateway that is dead.
const HEAD_START: Duration = Duration::from_secs(1);
const LOOKUP_INTERVAL: Duration = Duration::from_secs(5);
/// Of a name's IP addresses, for one dial.
const MAX_TRIES: usize = 4;
/// Links and dials under way, for each address.
const MAX_CONNECTIONS: usize = 1024;
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// Why a dial gave no link that the gateway lacked.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Unreachable(#[from] DialError),
    #[error(
        "it did not answer as a gateway's --link-listen does; it may be another port, or a proxy with nothing behind it"
    )]
    NotALinkPort,
    #[error("the gateway has no usable policy with the endpoint link://{0}")]
    UnknownName(LinkName),
    #[error("the TLS handshake failed; `muster status` or the gateway's log says why")]
    Refused,
}

const LINKED: &str = "linked";
const SPARE: &str = "spare";

impl Failure {
    const LABELS: [&str; 3] = ["unreachable", "unknown_name", "refused"];

    fn label(&self) -> &'static str {
        let [unreachable, unknown_name, refused] = Self::LABELS;
        match self {
            Self::Unreachable(_) | Self::NotALinkPort => unreachable,
            Self::UnknownName(_) => unknown_name,
            Self::Refused => refused,
        }
    }
}

/// Keeps a link open to every gateway behind some addresses.
pub struct LinkDialer {
    greeting: Greeting,
    listener: mpsc::Sender<Dialled>,
    links: IntGauge,
    dials: IntCounterVec,
}

impl LinkDialer {
    /// `listener` will serve each link as it does a connection that it accepted.
    pub fn new(name: LinkName, listener: &Listener, registry: &Registry) -> prometheus::Result<Self> {
        let links = IntGauge::new("muster_agent_links", "Open links to gateways.")?;
        let help = "Dials of a gateway's link port: linked, spare, unknown_name, refused or unreachable.";
        let dials = IntCounterVec::new(Opts::new("muster_agent_link_dials_total", help), &["outcome"])?;
        for label in [LINKED, SPARE].into_iter().chain(Failure::LABELS) {
            dials.with_label_values(&[label]);
        }
        registry.register(Box::new(links.clone()))?;
        registry.register(Box::new(dials.clone()))?;
        let greeting = Greeting { agent: ReplicaId::random(), name };
        Ok(Self { greeting, listener: listener.dialled(), links, dials })
    }

    /// Dials until the listener stops.
    pub async fn run(self, mut addresses: Vec<Address>) {
        addresses.sort();
        addresses.dedup();
        let dialer = Arc::new(self);
        let targets = addresses.into_iter().map(|address| {
            let (pace, warned_at, changed) = Default::default();
            Arc::new(Target { dialer: dialer.clone(), address, pace, warned_at, changed }).run()
        });
        tokio::select! {
            _ = join_all(targets) => {}
            () = dialer.listener.closed() => {}
        }
    }
}

/// One address, with any number of gateways behind it.
struct Target {
    dialer: Arc<LinkDialer>,
    address: Address,
    pace: Mutex<Pace>,
    warned_at: Mutex<Option<Instant>>,
    /// Told when a link begins or ends.
    changed: Notify,
}

type Resolved = Result<Vec<SocketAddr>, DialError>;

impl Target {
    async fn run(self: Arc<Self>) {
        let resolved = watch::Sender::new(Ok(Vec::new()));
        tokio::join!(self.follow_dns(&resolved), self.keep_dialling(resolved.subscribe()));
    }

    /// Apart from the dials, so that a slow or failed lookup leaves the last answer in use.
    async fn follow_dns(&self, resolved: &watch::Sender<Resolved>) {
        let port = self.address.port;
        let name = match &self.address.host {
            Host::Ip(ip) => return drop(resolved.send_replace(Ok(vec![SocketAddr::new(*ip, port)]))),
            Host::Name(name) => name.as_str(),
        };
        let mut has_answer = false;
        loop {
            match tokio::net::lookup_host((name, port)).await.map(Vec::from_iter) {
                Ok(mut answer) if !answer.is_empty() => {
                    answer.sort();
                    has_answer = true;
                    drop(resolved.send_replace(Ok(answer)));
                }
                _ if has_answer => {}
                failed => {
                    let cause = failed.err().map_or_else(|| "it has no address".into(), |it| it.to_string());
                    drop(resolved.send_replace(Err(DialError::UnknownHost(cause))));
                }
            }
            sleep(LOOKUP_INTERVAL.mul_f64(rand::random_range(0.8..1.2))).await;
        }
    }

    async fn keep_dialling(self: &Arc<Self>, mut resolved: watch::Receiver<Resolved>) {
        resolved.wait_for(|it| !it.as_ref().is_ok_and(Vec::is_empty)).await.ok();
        let mut connections = JoinSet::new();
        for turn in 0usize.. {
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS {
                connections.join_next().await;
            }
            // Each of a name's addresses may be another gateway.
            let peers = resolved.borrow().clone().map(|mut peers| {
                let first = turn.checked_rem(peers.len()).unwrap_or(0);
                peers.rotate_left(first);
                peers
            });
            let (dialling, dialled) = oneshot::channel();
            connections.spawn(self.clone().link(peers, dialling));
            timeout(HEAD_START, dialled).await.ok();
            while timeout(self.next_pause(), self.changed.notified()).await.is_ok() {
                self.pace.lock().hurry();
            }
        }
    }

    fn next_pause(&self) -> Duration {
        self.pace.lock().next_pause(Instant::now(), rand::random())
    }

    /// Lasts as long as the link does, if the dial gives one. `dialling` is dropped once that is known.
    async fn link(self: Arc<Self>, peers: Resolved, dialling: oneshot::Sender<()>) {
        let LinkDialer { links, dials, .. } = &*self.dialer;
        let dialled = self.dial(peers).await;
        drop(dialling);
        let (peer, mut served) = match dialled {
            Ok(Some(link)) => link,
            Ok(None) => return dials.with_label_values(&[SPARE]).inc(),
            Err(failure) => {
                dials.with_label_values(&[failure.label()]).inc();
                return self.warn(&failure);
            }
        };
        dials.with_label_values(&[LINKED]).inc();
        links.inc();
        tracing::info!(address = %self.address, %peer, "linked to a gateway");
        self.changed.notify_one();
        while served.changed().await.is_ok() {}
        links.dec();
        tracing::info!(address = %self.address, %peer, "a link has ended");
        self.changed.notify_one();
    }

    /// `None` if the gateway that answers has its links already.
    async fn dial(&self, peers: Resolved) -> Result<Option<(SocketAddr, watch::Receiver<bool>)>, Failure> {
        let (mut stream, peer) = connect(&peers?).await?;
        let greet = async {
            tune(&stream)?;
            stream.write_all(&self.dialer.greeting.to_bytes()).await?;
            Answer::read(&mut stream).await
        };
        let answer: io::Result<_> =
            timeout(ANSWER_LIMIT, greet).await.map_err(|_| DialError::TimedOut(ANSWER_LIMIT))?;
        let Answer { gateway, verdict } = answer.map_err(|_| Failure::NotALinkPort)?;
        self.pace.lock().answered(gateway, Instant::now());
        match verdict {
            Verdict::Spare => Ok(None),
            Verdict::UnknownName => Err(Failure::UnknownName(self.dialer.greeting.name.clone())),
            Verdict::Wanted => {
                let (is_admitted, mut served) = watch::channel(false);
                // If the listener has stopped, this drops `is_admitted`.
                self.dialer.listener.send(Dialled { stream, peer, is_admitted }).await.ok();
                served.wait_for(|is_admitted| *is_admitted).await.map_err(|_| Failure::Refused)?;
                Ok(Some((peer, served)))
            }
        }
    }

    fn warn(&self, failure: &Failure) {
        let mut warned_at = self.warned_at.lock();
        if warned_at.is_none_or(|at| at.elapsed() >= WARNING_INTERVAL) {
            *warned_at = Some(Instant::now());
            tracing::warn!(address = %self.address, cause = %failure, "cannot link to a gateway");
        }
    }
}

async fn connect(peers: &[SocketAddr]) -> Result<(TcpStream, SocketAddr), DialError> {
    let mut failure = DialError::UnknownHost("it has no address".into());
    for &peer in peers.iter().take(MAX_TRIES) {
        failure = match timeout(CONNECT_LIMIT, TcpStream::connect(peer)).await {
            Ok(Ok(stream)) => return Ok((stream, peer)),
            Ok(Err(error)) => error.into(),
            Err(_) => DialError::TimedOut(CONNECT_LIMIT),
        };
    }
    Err(failure)
}
