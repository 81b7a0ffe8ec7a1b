//! Carries requests, replies, cancellations and reports, or fails to.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use muster_agent::allocator::Allocator;
use muster_model::allocation::Allocation;
use muster_model::attempt::{Attempt, AttemptId, Backup, Release};
use muster_model::demand::Demand;
use muster_model::request::AllocationRequest;
use muster_proto::agent::{ReleaseService as _, Service as _};
use muster_proto::allocation::Call;
use muster_proto::peer::{Code, Dial, Interest, Peer, PeerError, Reports};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::faults::Fault;
use crate::processes::{Process, Service};
use crate::record::CallId;
use crate::world::{CLUSTERS, Dice, Node, World};

const DIAL_LIMIT: Duration = Duration::from_secs(5);
/// The share of messages that an episode of loss or delay hits.
const SEVERITY: f64 = 0.6;

tokio::task_local! {
    /// The caller's call that the running handler works for.
    pub(crate) static SERVING: CallId;
}

/// What an address leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Host {
    Replica(Node),
    Balancer { cluster: usize },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Leg {
    Request,
    Reply,
    Report,
}

pub(crate) struct Connection {
    world: Arc<World>,
    /// `None` for a matchmaker.
    from: Option<Arc<Process>>,
    to: Arc<Process>,
    dice: Dice,
}

struct Link {
    world: Arc<World>,
    owner: Arc<Process>,
    host: Host,
    dice: Dice,
    current: Mutex<Option<Arc<Connection>>>,
}

impl Host {
    pub(crate) fn address(self) -> String {
        match self {
            Self::Replica(node) => format!("{node}.test:443"),
            Self::Balancer { cluster } => format!("c{cluster}.test:443"),
        }
    }

    pub(crate) fn cluster(self) -> usize {
        match self {
            Self::Replica(node) => node.cluster().expect("only agents are dialled"),
            Self::Balancer { cluster } => cluster,
        }
    }
}

impl World {
    /// Those that the cluster's policy names.
    pub(crate) fn hosts_of(&self, cluster: usize) -> Vec<Host> {
        match self.is_balanced[cluster] {
            true => vec![Host::Balancer { cluster }],
            false => Node::replicas_of(cluster).map(Host::Replica).collect(),
        }
    }
}

pub(crate) fn dial(world: &Arc<World>, owner: &Arc<Process>) -> Dial {
    let (world, owner, dice) = (world.clone(), owner.clone(), world.dice.fork());
    Arc::new(move |address, _| {
        let replicas = (0..CLUSTERS).flat_map(Node::replicas_of).map(Host::Replica);
        let mut hosts = replicas.chain((0..CLUSTERS).map(|cluster| Host::Balancer { cluster }));
        let host = hosts.find(|host| host.address() == address.to_string()).expect("the address is known");
        let (world, owner) = (world.clone(), owner.clone());
        Arc::new(Link { world, owner, host, dice: dice.fork(), current: Mutex::default() })
    })
}

impl Connection {
    pub(crate) fn new(
        world: &Arc<World>,
        from: Option<Arc<Process>>,
        to: Arc<Process>,
        dice: Dice,
    ) -> Arc<Self> {
        Arc::new(Self { world: world.clone(), from, to, dice })
    }

    fn is_open(&self) -> bool {
        !self.to.closed.is_cancelled() && !self.to.reset.is_cancelled()
    }

    /// How long a fault holds up a message that is sent now. `None` if it is lost.
    fn hindrance(&self, leg: Leg, dice: &Dice) -> Option<Duration> {
        let Some(from) = &self.from else {
            return (leg == Leg::Request || dice.chance(0.97)).then_some(Duration::ZERO);
        };
        let (from, to) = (from.id.node, self.to.id.node);
        let is_from_gateway = from.cluster().is_none();
        let hindrance = self.world.troubles().filter(|episode| episode.touches(to)).find_map(|episode| {
            let is_hit = |wanted| leg == wanted && dice.chance(SEVERITY);
            // What a partition does not lose, TCP delivers once it has healed.
            let cut =
                || dice.chance(0.5).then(|| episode.during.end - self.world.now() + dice.millis(0..1500));
            let delay = match episode.fault {
                Fault::LostRequests if is_hit(Leg::Request) => None,
                Fault::LostReplies if is_hit(Leg::Reply) => None,
                Fault::LateRequests if is_hit(Leg::Request) => Some(dice.millis(200..9000)),
                Fault::LateReplies if is_hit(Leg::Reply) => Some(dice.millis(200..7000)),
                Fault::GatewayPartition if is_from_gateway && episode.touches(from) => cut(),
                Fault::ReplicaPartition if !is_from_gateway => cut(),
                _ => return None,
            };
            self.world.record().count_fault(episode.fault);
            Some(delay)
        });
        hindrance.unwrap_or(Some(Duration::ZERO))
    }

    /// Returns when a message that is sent now arrives, which may be never.
    async fn carry(&self, leg: Leg, dice: &Dice) {
        match self.hindrance(leg, dice) {
            Some(Duration::ZERO) => sleep(dice.millis(1..20)).await,
            Some(delay) => self.world.stragglers.track_future(sleep(delay)).await,
            None => pending().await,
        }
    }

    /// Runs `handler` at the other end, in a task of its own. Dropping the future sends a cancellation.
    pub(crate) async fn exchange<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        self: &Arc<Self>,
        handler: impl FnOnce(Service) -> F + Send + 'static,
    ) -> Result<T, PeerError> {
        if self.from.as_ref().is_some_and(|from| from.ended.is_cancelled()) {
            return pending().await;
        }
        let (reply, replied) = oneshot::channel();
        tokio::spawn(self.clone().serve(handler, reply, self.dice.fork()));
        tokio::select! {
            biased;
            Ok(answer) = replied => answer,
            () = self.to.reset.cancelled() => Err(PeerError::Broken("connection reset".into())),
        }
    }

    async fn serve<T, F: Future<Output = T>>(
        self: Arc<Self>,
        handler: impl FnOnce(Service) -> F,
        mut reply: oneshot::Sender<Result<T, PeerError>>,
        dice: Dice,
    ) {
        self.carry(Leg::Request, &dice).await;
        let cancellation = async |reply: &mut oneshot::Sender<_>| {
            // One that was sent before its request arrived has been through the same trouble.
            let is_lost = reply.is_closed() && dice.chance(0.5);
            reply.closed().await;
            if is_lost || self.from.as_ref().is_some_and(|from| from.is_silently_gone()) {
                pending::<()>().await;
            }
            self.carry(Leg::Request, &dice).await;
        };
        let answer = match self.to.service() {
            _ if self.to.closed.is_cancelled() => Err(PeerError::NotSent("it is stopping".into())),
            None => return,
            Some(service) => tokio::select! {
                biased;
                () = self.to.ended.cancelled() => return,
                answer = self.to.handlers.track_future(handler(service)) => Ok(answer),
                () = cancellation(&mut reply) => return,
            },
        };
        self.carry(Leg::Reply, &dice).await;
        reply.send(answer).ok();
    }

    /// In order, so a report that is lost leaves the stream silent.
    fn relay(self: Arc<Self>, reports: Reports) -> Reports {
        let dice = self.dice.fork();
        let next = |(connection, dice, mut reports): (Arc<Self>, Dice, Reports)| async move {
            let report = reports.next().await;
            if connection.to.is_silently_gone() {
                pending::<()>().await;
            }
            connection.carry(Leg::Report, &dice).await;
            Some((report?, (connection, dice, reports)))
        };
        let reset = self.to.reset.clone().cancelled_owned();
        stream::unfold((self, dice, reports), next).take_until(reset).boxed()
    }
}

impl Link {
    async fn connection(&self) -> Result<Arc<Connection>, PeerError> {
        if self.owner.ended.is_cancelled() {
            return pending().await;
        }
        if let Some(open) = self.current.lock().clone().filter(|connection| connection.is_open()) {
            return Ok(open);
        }
        let to = match self.host {
            Host::Replica(node) => self.world.process_on(node),
            Host::Balancer { cluster } => self.world.balance(Node::replicas_of(cluster), &self.dice),
        };
        let refused = || PeerError::NotSent("connection refused".into());
        let connection =
            Connection::new(&self.world, Some(self.owner.clone()), to.ok_or_else(refused)?, self.dice.fork());
        match timeout(DIAL_LIMIT, connection.exchange(async |_| ())).await {
            Ok(Ok(())) => Ok(self.current.lock().insert(connection).clone()),
            Ok(Err(_)) | Err(_) => Err(refused()),
        }
    }
}

fn agent(service: Service) -> Arc<Allocator> {
    match service {
        Service::Agent(agent) => agent,
        Service::Gateway(_) => unreachable!("only agents are dialled"),
    }
}

#[async_trait]
impl Peer for Link {
    async fn connect(&self) -> Result<(), String> {
        if let Ok(call) = SERVING.try_get() {
            self.world.record().calls[call].clusters_tried.insert(self.host.cluster());
        }
        self.connection().await.map(drop).map_err(|error| error.to_string())
    }

    fn reconnect(&self) {
        self.current.lock().take();
    }

    async fn allocate(
        &self,
        request: &AllocationRequest,
        attempt: &Attempt,
        timeout: Duration,
    ) -> Result<Allocation, PeerError> {
        let (serving, holder, connection) = (SERVING.get(), attempt.id.holder(), self.connection().await?);
        let (world, from, to) = (self.world.clone(), self.owner.id, connection.to.id);
        world.record().attempt_sent(serving, holder, (from, to), timeout);
        let replaced: Vec<_> = attempt.replaces.iter().map(|release| release.attempt.holder()).collect();
        let (request, attempt, headers, extensions) =
            (request.clone(), Some(attempt.clone()), Default::default(), Default::default());
        let call =
            Call { request, timeout: Some(timeout), idempotency_key: None, attempt, headers, extensions };
        let handler = async move |service: Service| {
            world.record().attempt_arrived(holder, to);
            replaced.iter().for_each(|earlier| world.record().backup_kept(*earlier, to));
            let outcome = SERVING.scope(serving, service.allocate(call)).await.outcome;
            world.record().attempt_answered(holder, to, &outcome);
            outcome
        };
        let answer = connection.exchange(handler).await;
        if from.node.cluster().is_none() {
            self.world.record().attempt_returned(holder);
        }
        answer?.map_err(|failure| PeerError::Answered {
            code: Code::Unknown,
            reason: Some(failure.kind),
            message: failure.message,
        })
    }

    async fn probe(&self) -> Result<bool, PeerError> {
        let connection = self.connection().await?;
        connection.exchange(async |_| ()).await.map(|()| connection.to.is_ready())
    }

    async fn watch(&self, interest: Interest) -> Result<Reports, PeerError> {
        let connection = self.connection().await?;
        let handler = async move |service| agent(service).watch(interest, &Default::default());
        let reports = connection.exchange(handler).await?;
        let turns = connection.to.turns.clone();
        Ok(connection.relay(if interest == Interest::Everything { turns.admit(reports) } else { reports }))
    }

    async fn demand(&self, demand: Demand) -> Result<(), PeerError> {
        self.connection()
            .await?
            .exchange(async move |service| agent(service).demand(demand, &Default::default()))
            .await
    }

    async fn backup(&self, backup: Backup) -> Result<(), PeerError> {
        let (world, connection) = (self.world.clone(), self.connection().await?);
        let to = connection.to.id;
        let handler = async move |service| {
            agent(service).backup(backup, &Default::default());
            if let Backup::Keep(release) = backup {
                world.record().backup_kept(release.attempt.holder(), to);
            }
        };
        connection.exchange(handler).await
    }

    async fn release(&self, attempt: AttemptId) -> Result<Release, PeerError> {
        let (world, holder, asked_at) = (self.world.clone(), attempt.holder(), self.world.now());
        if !self.owner.ended.is_cancelled() {
            world.record().release_sent(holder, self.host);
        }
        let connection = self.connection().await?;
        let to = connection.to.id;
        let handler = async move |service| {
            let answer = agent(service).release(attempt).await;
            world.record().release_heard(holder, to, answer);
            answer
        };
        let answer = connection.exchange(handler).await?;
        if !self.owner.ended.is_cancelled() {
            self.world.record().release_answered(holder, self.owner.id, asked_at, answer);
        }
        Ok(answer)
    }
}
