//! The links that have proved one name to one set of credentials: one from each replica of the agent.
//!
//! One carries the calls. The others stand by, so that the loss of a replica needs no dial.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::greeting::ReplicaId;
use super::idle::LastRead;
use crate::{ClientSecurity, Connection, Connector, DialError, LinkName};

const MAX_REPLICAS: usize = 16;
/// How long calls wait for a new pool's first link. An agent dials each gateway about every 2 s.
const FIRST_WAIT: Duration = Duration::from_secs(3);
/// The same after the last link has ended, when the agent dials at once.
const RELINK_WAIT: Duration = Duration::from_secs(1);
/// A link in use carries several reports a second.
const SILENCE: Duration = Duration::from_millis(500);
const REFUSAL_MEMORY: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Link {
    pub(super) agent: ReplicaId,
    pub(super) connection: Connection,
    pub(super) last_read: LastRead,
}

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) name: LinkName,
    pub(super) security: ClientSecurity,
    state: Mutex<PoolState>,
    added: Notify,
}

#[derive(Debug)]
struct PoolState {
    /// With when it came into use.
    in_use: Option<(Link, Instant)>,
    /// The newest first, since a rolling restart stops it last.
    standby: VecDeque<Link>,
    wait_until: Instant,
    has_linked: bool,
    refusal: Option<(String, Instant)>,
}

impl Pool {
    pub(super) fn new(name: LinkName, security: ClientSecurity) -> Self {
        let state = PoolState {
            in_use: None,
            standby: VecDeque::new(),
            wait_until: Instant::now() + FIRST_WAIT,
            has_linked: false,
            refusal: None,
        };
        Self { name, security, state: Mutex::new(state), added: Notify::new() }
    }

    pub(super) fn open_links(&self) -> usize {
        self.state.lock().open().count()
    }

    pub(super) fn wants(&self, agent: ReplicaId) -> bool {
        self.state.lock().wants(agent)
    }

    /// False if another link from that replica came first.
    pub(super) fn add(&self, link: Link) -> bool {
        let mut state = self.state.lock();
        if !state.wants(link.agent) {
            return false;
        }
        state.standby.retain(|link| link.connection.is_open());
        state.standby.push_front(link);
        (state.has_linked, state.refusal) = (true, None);
        self.added.notify_waiters();
        true
    }

    pub(super) fn note_refusal(&self, peer: IpAddr, cause: &DialError) {
        let refusal = format!("a link from {peer} was refused: {cause}");
        self.state.lock().refusal = Some((refusal, Instant::now()));
    }

    async fn next_connection(&self) -> Result<Connection, DialError> {
        let deadline = self.state.lock().change_link(Instant::now());
        loop {
            let added = self.added.notified();
            if let Some(connection) = self.state.lock().connection(Instant::now()) {
                return Ok(connection);
            }
            if timeout_at(deadline, added).await.is_err() {
                return Err(DialError::NoLink(self.state.lock().why_none(&self.name)));
            }
        }
    }
}

impl PoolState {
    fn open(&self) -> impl Iterator<Item = &Link> {
        let in_use = self.in_use.iter().map(|(link, _)| link);
        in_use.chain(&self.standby).filter(|link| link.connection.is_open())
    }

    fn wants(&self, agent: ReplicaId) -> bool {
        self.open().count() < MAX_REPLICAS && self.open().all(|link| link.agent != agent)
    }

    /// Stops using the present link, unless it works and no other does. Returns how long to wait for another.
    fn change_link(&mut self, now: Instant) -> Instant {
        if let Some((link, since)) = self.in_use.take() {
            self.wait_until = now + RELINK_WAIT;
            self.standby.retain(|link| link.connection.is_open());
            // A silent one is closed, so that its replica can link again.
            if link.connection.is_open() && now - link.last_read.at().max(since) < SILENCE {
                if self.standby.is_empty() {
                    self.in_use = Some((link, since));
                } else {
                    self.standby.push_back(link);
                }
            }
        }
        self.wait_until
    }

    fn connection(&mut self, now: Instant) -> Option<Connection> {
        while !self.in_use.as_ref().is_some_and(|(link, _)| link.connection.is_open()) {
            self.in_use = Some((self.standby.pop_front()?, now));
        }
        self.in_use.as_ref().map(|(link, _)| link.connection.clone())
    }

    fn why_none(&self, name: &LinkName) -> String {
        match &self.refusal {
            Some((refusal, at)) if at.elapsed() < REFUSAL_MEMORY => refusal.clone(),
            _ if self.has_linked => {
                "its link ended or went silent, and no agent has linked again; see the agent's log".into()
            }
            _ => format!(
                "no agent has linked; it needs --cluster-name {name}, and a --link-to that reaches this gateway"
            ),
        }
    }
}

#[derive(Debug)]
pub(super) struct PoolConnector(pub(super) Arc<Pool>);

impl Connector for PoolConnector {
    fn connect(&self) -> BoxFuture<'_, Result<Connection, DialError>> {
        Box::pin(self.0.next_connection())
    }
}
