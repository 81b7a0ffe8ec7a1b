//! Chooses one replica by Lease: conditional writes, and expiry by the local monotonic clock.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::LeaseSpec;
use serde_json::{Value, json};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::Environment;
use crate::store::{Key, Kind, Object, Revision, Store, StoreError};

const ADDRESS: &str = "muster.dev/address";

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Role {
    Leader,
    /// With the leader's address, if there is a leader and it has published one.
    Follower(Option<String>),
}

pub(crate) struct Election {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) lease: Key,
    /// Published for the other replicas.
    pub(crate) address: Option<String>,
    /// In whole seconds, which is all that a Lease can say.
    pub(crate) lease_duration: Duration,
    pub(crate) interval: Duration,
    pub(crate) environment: Environment,
}

/// An election's state, shared with the allocator or controller that it elects.
#[derive(Default)]
pub(crate) struct Leadership {
    pub(crate) role: watch::Sender<Role>,
    /// Until when this replica can be sure that no other leads.
    sure_until: watch::Sender<Option<Instant>>,
    /// The Lease's own, which every replica sees alike.
    pub(crate) lease_uid: watch::Sender<Option<String>>,
    /// Gives the Lease up, and leaves the election.
    pub(crate) resign: CancellationToken,
    /// Looks at the Lease at once.
    pub(crate) recheck: Notify,
}

struct Candidate {
    identity: String,
    /// The Lease's latest revision, and when this replica first saw it.
    seen: Option<(Revision, Instant)>,
    is_leading: bool,
    lease_uid: Option<String>,
}

impl Default for Role {
    fn default() -> Self {
        Self::Follower(None)
    }
}

impl Leadership {
    pub(crate) async fn acquired(&self) {
        self.sure_until.subscribe().wait_for(|until| *until > Some(Instant::now())).await.ok();
    }

    /// Returns before another replica can take the Lease, even if the API server is out of reach.
    pub(crate) async fn lost(&self) {
        let mut sure_until = self.sure_until.subscribe();
        loop {
            let Some(until) = *sure_until.borrow_and_update() else { return };
            if timeout_at(until, sure_until.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(crate) async fn released(&self) {
        self.role.subscribe().wait_for(|role| *role != Role::Leader).await.ok();
    }
}

impl Election {
    pub(crate) async fn run(self, leadership: &Leadership) {
        let identity = format!("muster-{:016x}", self.environment.random::<u64>());
        let mut candidate = Candidate { identity, seen: None, is_leading: false, lease_uid: None };
        let mut last_error = None;
        // When another replica may take the Lease, unless this one has renewed it.
        let mut held_until = None;
        loop {
            let is_resigning = leadership.resign.is_cancelled();
            let asked_at = Instant::now();
            let result =
                self.unless_lapsed(leadership, held_until, self.step(&mut candidate, is_resigning)).await;
            leadership.lease_uid.send_replace(candidate.lease_uid.clone());
            candidate.is_leading = result == Ok(Role::Leader);
            match result {
                Ok(role) => {
                    last_error = None;
                    // The margin is for writes in flight, and for clocks that run at different rates.
                    leadership
                        .sure_until
                        .send_replace(candidate.is_leading.then(|| asked_at + self.lease_duration * 2 / 3));
                    held_until = candidate.is_leading.then(|| asked_at + self.lease_duration);
                    self.announce(leadership, role);
                }
                Err(StoreError::Conflict) => leadership.recheck.notify_one(),
                Err(error) if last_error.replace(error.clone()).is_none() => {
                    tracing::warn!(lease = %self.lease, %error, "cannot read or write the Lease");
                }
                Err(_) => {}
            }
            // A slow renewal has used up part of the Lease already.
            let next_at = if candidate.is_leading { asked_at } else { Instant::now() } + self.interval;
            let pause = async {
                tokio::select! {
                    biased;
                    () = leadership.resign.cancelled(), if !is_resigning => {}
                    () = leadership.recheck.notified() => sleep(self.interval / 20).await,
                    () = sleep_until(next_at) => {}
                }
            };
            self.unless_lapsed(leadership, held_until, pause).await;
        }
    }

    /// Runs `step` to its end, and stops claiming to lead if the Lease runs out meanwhile.
    async fn unless_lapsed<T>(
        &self,
        leadership: &Leadership,
        held_until: Option<Instant>,
        step: impl Future<Output = T>,
    ) -> T {
        let mut step = pin!(step);
        if let Some(until) = held_until {
            if Instant::now() < until
                && let Ok(result) = timeout_at(until, &mut step).await
            {
                return result;
            }
            self.announce(leadership, Role::Follower(None));
        }
        step.await
    }

    fn announce(&self, leadership: &Leadership, role: Role) {
        if *leadership.role.borrow() != role {
            tracing::info!(lease = %self.lease, ?role, "the Lease has changed");
            leadership.role.send_replace(role);
        }
    }

    async fn step(&self, candidate: &mut Candidate, is_resigning: bool) -> Result<Role, StoreError> {
        let (revision, transitions) = match candidate.seen.filter(|_| candidate.is_leading) {
            Some((revision, _)) => (revision, None),
            None => match self.store.get(Kind::Lease, &self.lease).await {
                Ok(lease) => match candidate.rival_in(&lease, is_resigning) {
                    Some(role) => return Ok(role),
                    None => (lease.revision(), candidate.transitions_after_taking(&lease)),
                },
                Err(StoreError::NotFound) if is_resigning => return Ok(Role::Follower(None)),
                Err(StoreError::NotFound) => {
                    let claim = self.claim(candidate, Some(0));
                    let created = self.store.create(Kind::Lease, &self.lease.namespace, claim).await?;
                    return Ok(candidate.lead(&created));
                }
                Err(error) => return Err(error),
            },
        };
        if is_resigning {
            let vacant = json!({ "metadata": { "annotations": { ADDRESS: null } }, "spec": { "holderIdentity": null } });
            self.store.update(Kind::Lease, &self.lease, revision, vacant).await?;
            return Ok(Role::Follower(None));
        }
        let claim = self.claim(candidate, transitions);
        let renewed = self.store.update(Kind::Lease, &self.lease, revision, claim).await?;
        Ok(candidate.lead(&renewed))
    }

    /// With `transitions` it takes the Lease, and without it renews it.
    fn claim(&self, candidate: &Candidate, transitions: Option<i32>) -> Value {
        // The API server wants exactly six decimals.
        let now = format!("{:.6}", self.environment.now());
        let mut claim = json!({
            "metadata": { "name": &*self.lease.name, "annotations": { ADDRESS: self.address.as_deref().unwrap_or_default() } },
            "spec": {
                "holderIdentity": candidate.identity,
                "leaseDurationSeconds": self.lease_duration.as_secs(),
                "renewTime": now,
            },
        });
        if let Some(transitions) = transitions {
            claim["spec"]["acquireTime"] = now.into();
            claim["spec"]["leaseTransitions"] = transitions.into();
        }
        claim
    }
}

impl Candidate {
    fn lead(&mut self, lease: &Object) -> Role {
        self.seen = Some((lease.revision(), Instant::now()));
        self.lease_uid.clone_from(&lease.metadata.uid);
        Role::Leader
    }

    /// `None` if this replica holds it already.
    fn transitions_after_taking(&self, lease: &Object) -> Option<i32> {
        let spec: LeaseSpec = lease.spec().unwrap_or_default();
        let is_held = spec.holder_identity.as_ref() == Some(&self.identity);
        (!is_held).then(|| spec.lease_transitions.unwrap_or_default().saturating_add(1))
    }

    /// `None` if the Lease is this replica's to write.
    fn rival_in(&mut self, lease: &Object, is_resigning: bool) -> Option<Role> {
        let spec: LeaseSpec = lease.spec().unwrap_or_default();
        self.lease_uid.clone_from(&lease.metadata.uid);
        let unchanged = self.seen.filter(|(revision, _)| *revision == lease.revision());
        let (_, since) = *self.seen.insert(unchanged.unwrap_or((lease.revision(), Instant::now())));
        let seconds = spec.lease_duration_seconds.unwrap_or_default();
        let has_expired = since.elapsed().as_secs() >= seconds.try_into().unwrap_or_default();
        match spec.holder_identity.filter(|holder| !holder.is_empty()) {
            Some(holder) if holder == self.identity => None,
            Some(_) if !has_expired => {
                Some(Role::Follower(lease.annotation(ADDRESS).filter(|a| !a.is_empty()).map(String::from)))
            }
            _ => is_resigning.then_some(Role::Follower(None)),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio_util::task::AbortOnDropHandle;

    use super::*;
    use crate::store::MemoryStore;
    use crate::store::faulty::FaultyStore;

    const DURATION: Duration = Duration::from_secs(5);
    const INTERVAL: Duration = Duration::from_millis(500);

    async fn stand(store: &MemoryStore, address: &str) -> (Arc<Leadership>, AbortOnDropHandle<()>) {
        stand_on(Arc::new(store.clone()), address).await
    }

    async fn stand_on(store: Arc<dyn Store>, address: &str) -> (Arc<Leadership>, AbortOnDropHandle<()>) {
        let election = Election {
            store,
            lease: Key::new("system", "lease"),
            address: Some(address.into()),
            lease_duration: DURATION,
            interval: INTERVAL,
            environment: Environment::real(),
        };
        let leadership = Arc::new(Leadership::default());
        let own = leadership.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move { election.run(&own).await }));
        leadership.role.subscribe().changed().await.unwrap();
        (leadership, task)
    }

    async fn time_to_lead(leadership: &Leadership) -> Duration {
        let start = Instant::now();
        leadership.role.subscribe().wait_for(|role| *role == Role::Leader).await.unwrap();
        start.elapsed()
    }

    #[tokio::test(start_paused = true)]
    async fn a_resignation_hands_over_at_once_and_a_crash_after_the_lease() {
        let store = MemoryStore::default();
        let ((a, _a), (b, b_task)) = (stand(&store, "a:1").await, stand(&store, "b:1").await);
        sleep(10 * DURATION).await;
        assert_eq!(*a.role.borrow(), Role::Leader);
        assert_eq!(*b.role.borrow(), Role::Follower(Some("a:1".into())));

        a.resign.cancel();
        assert!(time_to_lead(&b).await <= INTERVAL);
        let (c, _c) = stand(&store, "c:1").await;
        drop(b_task);
        assert!(time_to_lead(&c).await >= DURATION);
        assert_ne!(*a.role.borrow(), Role::Leader);
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_that_cannot_renew_stops_saying_that_it_leads() {
        let store = MemoryStore::default();
        let faulty = FaultyStore::over(store.clone());
        let (a, _a) = stand_on(faulty.clone(), "a:1").await;
        let (b, _b) = stand(&store, "b:1").await;
        faulty.leases_refused.send_replace(true);
        time_to_lead(&b).await;
        assert_eq!(*a.role.borrow(), Role::Follower(None));
    }

    #[tokio::test(start_paused = true)]
    async fn a_term_that_is_not_renewed_ends_before_the_next_begins() {
        let store = MemoryStore::default();
        let ((a, a_task), (b, _b)) = (stand(&store, "a:1").await, stand(&store, "b:1").await);
        assert!(tokio::time::timeout(10 * DURATION, a.lost()).await.is_err());
        drop(a_task);
        tokio::select! {
            biased;
            () = b.acquired() => panic!("two terms overlap"),
            () = a.lost() => b.acquired().await,
        }
    }
}
