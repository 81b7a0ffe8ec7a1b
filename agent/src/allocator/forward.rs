//! A standby replica's connection to the active one.
//!
//! Forwarding keeps replicas from racing for the same servers, and from giving one key two. It is not
//! needed for safety, so a replica that cannot reach the active one serves by itself.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::Attempt;
use muster_model::report::BEAT;
use muster_model::request::AllocationRequest;
use muster_net::Address;
use muster_proto::peer::{Interest, Peer, PeerError, unless_silent};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout_at};

use super::settings::Settings;
use crate::election::{Leadership, Role};

const SILENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Forwarder {
    /// The active replica, while it is heard from and can allocate.
    leader: Mutex<Option<Arc<dyn Peer>>>,
    silenced: Notify,
}

impl Forwarder {
    pub(super) fn is_connected(&self) -> bool {
        self.leader.lock().is_some()
    }

    /// `None` if this replica should serve the request by itself.
    pub(super) async fn forward(
        &self,
        request: &AllocationRequest,
        attempt: &Attempt,
        deadline: Instant,
    ) -> Option<Result<Allocation, Failure>> {
        let silenced = self.silenced.notified();
        let leader = self.leader.lock().clone()?;
        let answer = tokio::select! {
            biased;
            answer = timeout_at(deadline, leader.allocate(request, attempt, deadline - Instant::now())) => answer.ok(),
            () = silenced => None,
        };
        match answer {
            Some(Ok(allocation)) => Some(Ok(allocation)),
            Some(Err(
                PeerError::NotSent(_) | PeerError::Answered { reason: Some(FailureKind::Unavailable), .. },
            )) => None,
            Some(Err(PeerError::Answered { reason: Some(kind), message, .. })) => {
                Some(Err(Failure::new(kind, message)))
            }
            // It may have allocated, and this is the kind that says so.
            _ => Some(Err(Failure::new(FailureKind::TimedOut, "the active replica did not answer"))),
        }
    }

    pub(super) async fn follow_election(&self, leadership: &Leadership, settings: &Settings) {
        let mut roles = leadership.role.subscribe();
        loop {
            let leader: Option<Address> = match &*roles.borrow_and_update() {
                Role::Follower(Some(address)) => address.parse().ok(),
                _ => None,
            };
            // After a restart, the Lease may still name this replica's own address.
            let leader = leader.filter(|address| Some(address) != settings.advertise.as_ref());
            let listen = async {
                match leader {
                    Some(address) => {
                        self.listen((settings.dial)(&address, &settings.replica_security), leadership).await
                    }
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                _ = roles.changed() => {}
                () = listen => {}
            }
            self.leader.lock().take();
        }
    }

    async fn listen(&self, leader: Arc<dyn Peer>, leadership: &Leadership) {
        loop {
            if let Some(Ok(mut reports)) = unless_silent(SILENCE, leader.watch(Interest::HealthOnly)).await {
                loop {
                    match unless_silent(SILENCE, reports.next()).await {
                        Some(Some(report)) => {
                            *self.leader.lock() = report.problem.is_none().then(|| leader.clone())
                        }
                        // It is stopping, and will finish the calls that it has.
                        Some(None) => break leadership.recheck.notify_one(),
                        None => break self.silenced.notify_waiters(),
                    }
                }
            }
            self.leader.lock().take();
            leader.reconnect();
            sleep(BEAT).await;
        }
    }
}
