//! One request at this replica: it claims a server, and then another for as long as that makes sense.

use std::mem::replace;
use std::sync::Arc;

use muster_model::allocation::{Allocation, Failure, FailureKind};
use muster_model::attempt::Holder;
use muster_model::resources::Scheduling;
use muster_model::validation::Invalid;
use tokio::time::{Instant, timeout_at};

use super::budget::Budget;
use super::cache::{Choice, Search};
use super::claim::{Basis, ClaimOutcome, Request};
use super::core::Core;
use super::probes::restore_for;
use super::turns::Queue;
use super::watches::catch_up;
use crate::store::{Key, StoreError};

/// How often other writers may take the chosen server first. Each loss is someone else's progress.
const MAX_LOSSES: usize = 32;
/// Another allocator that packs wants the very same servers, so a request that keeps losing stops packing.
const LOSSES_BEFORE_SCATTERING: usize = 3;
/// After this many servers that turn out to be gone, the watch is the faster way to learn of the rest.
const GONE_BEFORE_WAITING: usize = 32;
/// How many servers are tried when the API server refuses this request's write, and would take another's.
const MAX_REFUSALS: usize = 5;
/// How many are tried when it would take nobody's. They may all be on the fullest nodes, so packing stops on the way.
const MAX_SET_ASIDE: usize = 16;
const SET_ASIDE_BEFORE_SCATTERING: usize = 6;

/// Only `TimedOut` leaves open whether something was written.
pub(super) async fn allocate(core: &Arc<Core>, request: Request) -> Result<Allocation, Failure> {
    struct Active<'a>(&'a Arc<Core>, Holder);
    impl Drop for Active<'_> {
        fn drop(&mut self) {
            self.0.with_cache(|cache| cache.holders.end(self.1));
        }
    }
    if !core.listed.initialized() {
        return Err(Failure::new(FailureKind::Unavailable, "the agent has not yet listed its GameServers"));
    }
    if !core.with_cache(|cache| cache.holders.begin(request.holder)) {
        return Err(repeated());
    }
    let _active = Active(core, request.holder);
    timeout_at(request.deadline, try_servers(core, request)).await.unwrap_or_else(|_| Err(timed_out()))
}

async fn try_servers(core: &Arc<Core>, mut request: Request) -> Result<Allocation, Failure> {
    let mut refused = Vec::<Key>::new();
    let mut refusal = None;
    let (mut losses, mut gone, mut set_aside) = (0, 0, 0);
    let mut has_waited = false;
    while losses < MAX_LOSSES {
        if losses + gone >= LOSSES_BEFORE_SCATTERING || set_aside >= SET_ASIDE_BEFORE_SCATTERING {
            scatter(&mut request);
        }
        let (key, basis, outcome) = match choose(core, &request, &refused).await? {
            Choice::Claimed(key, basis, outcome) => (key, basis, outcome),
            Choice::Refused(_) if set_aside == 0 && restore_for(core, &request.body).await => continue,
            Choice::Refused(words) => return Err(unwritable(&words)),
            Choice::Nothing if let Some(failure) = refusal.take() => return Err(failure),
            // The watch may have more servers to tell of.
            Choice::Nothing if !has_waited && catch_up(core, request.deadline).await? => {
                has_waited = true;
                continue;
            }
            Choice::Nothing => return Err(Failure::full()),
        };
        has_waited = false;
        match outcome.await.map_err(|_| timed_out())? {
            ClaimOutcome::Granted(allocation) => {
                core.metrics.replays.inc_by((basis == Basis::Key).into());
                return Ok(*allocation);
            }
            ClaimOutcome::Lost => losses += usize::from(!matches!(basis, Basis::Contested(_))),
            ClaimOutcome::Gone => {
                gone += 1;
                if gone % GONE_BEFORE_WAITING == 0 {
                    catch_up(core, request.deadline).await?;
                }
            }
            ClaimOutcome::Busy(wait) => {
                let message = format!("the cluster is busy: a write would take about {wait:.1?}");
                return Err(Failure::new(FailureKind::Overloaded, message));
            }
            ClaimOutcome::Repeated => return Err(repeated()),
            ClaimOutcome::KeyMisused => {
                return Err(
                    Invalid::new("idempotency-key", "was already used for a different request").into()
                );
            }
            ClaimOutcome::SetAside(words) => {
                set_aside += 1;
                // Any other server would be the key's second.
                if basis == Basis::Key || set_aside == MAX_SET_ASIDE {
                    return Err(unwritable(&words));
                }
            }
            // Another server may have room for what the request adds.
            ClaimOutcome::Failed(error @ StoreError::Refused(_)) => {
                let failure =
                    Failure::new(FailureKind::WriteRefused, format!("cannot update {key}: {error}"));
                refused.push(key);
                if refused.len() == MAX_REFUSALS {
                    return Err(failure);
                }
                refusal = Some(failure);
            }
            ClaimOutcome::Failed(error) => {
                return Err(Failure::new(FailureKind::Unavailable, error.to_string()));
            }
        }
    }
    Err(Failure::new(FailureKind::Contention, "other writers kept taking the chosen GameServer first"))
}

async fn choose(core: &Arc<Core>, request: &Request, avoid: &[Key]) -> Result<Choice, Failure> {
    /// Hands a half-built view to the index, which frees it a little at a time.
    struct Searching<'a>(&'a Arc<Core>, Search);
    impl Drop for Searching<'_> {
        fn drop(&mut self) {
            self.0.with_cache(|cache| cache.end_search(&mut self.1));
        }
    }
    let inputs = || (core.environment.now(), core.environment.random());
    let first = inputs();
    if let Ok(choice) = core
        .with_cache(|cache| cache.choose(request, avoid, first, &mut Search::default(), &mut Budget::slice()))
    {
        return Ok(choice);
    }
    let in_turns = async {
        let mut searching = Searching(core, Search::resumable());
        let search = &mut searching.1;
        let mut queue = Queue::of(&request.body, || core.with_cache(|cache| cache.reach(&request.body)));
        loop {
            let mut turn = core.turns.take(replace(&mut queue, Queue::Heavy)).await;
            // A turn is not given up with half a view, or every search that waits could hold one.
            while !turn.is_over() || search.index.is_building_view() {
                let slice = || {
                    let inputs = inputs();
                    core.slice(|cache, budget| {
                        (cache.choose(request, avoid, inputs, search, budget), budget.spent())
                    })
                };
                if let Ok(choice) = turn.slice(slice).await {
                    return choice;
                }
            }
        }
    };
    // The write needs the rest. And a call that timed out would count against the cluster's health.
    let limit = request.deadline - (request.deadline - Instant::now()) / 4;
    timeout_at(limit, Box::pin(in_turns)).await.map_err(|_| {
        Failure::new(FailureKind::Overloaded, "the cluster is busy: matching the selectors took too long")
    })
}

fn scatter(request: &mut Request) {
    if request.body.scheduling != Scheduling::Distributed {
        Arc::make_mut(&mut request.body).scheduling = Scheduling::Distributed;
    }
}

fn unwritable(words: &str) -> Failure {
    Failure::new(
        FailureKind::WriteRefused,
        format!("the API server refuses to allocate GameServers: {words}"),
    )
}

/// Its first arrival may have allocated, and this is the kind that says so.
fn repeated() -> Failure {
    Failure::new(FailureKind::TimedOut, "this attempt was already made, or was given up")
}

fn timed_out() -> Failure {
    Failure::new(FailureKind::TimedOut, "the deadline passed before the API server confirmed the write")
}
