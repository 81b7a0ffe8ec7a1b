//! Drives one server's write queue: a conditional write at a time, until nothing is left to write.
//!
//! It runs as a task of its own, so a caller that hangs up never cuts a write short.

use std::sync::Arc;
use std::time::Duration;

use muster_model::receipt::MAX_PER_WRITE;
use muster_model::request::{MetadataPatch, Skipped};
use muster_model::resources::State;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::admission::Write;
use super::batch::Batch;
use super::cache::AllocationCache;
use super::claim::{Claim, ClaimOutcome};
use super::core::Core;
use super::lag::Finding;
use super::probes::set_aside_if_at_fault;
use super::stored::Stored;
use crate::events::Severity;
use crate::store::{Key, Kind, Object, Store, StoreError};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_THROTTLE_PAUSE: Duration = Duration::from_secs(1);
/// Nobody waits for a write that only reclaims.
const RECLAIM_PAUSE: Duration = Duration::from_secs(1);
/// A write that served this many shows a server that is in demand.
const BUSY_BATCH: usize = 8;
const GATHER_STEP: Duration = Duration::from_millis(1);
/// Less than a write takes.
const MAX_GATHER_STEPS: usize = 3;

enum WriteOutcome {
    Confirmed(Object),
    /// The server's receipt shows this very write.
    Found(Object),
    /// It has not landed and never will. The cache knows the server's newer state.
    Overtaken,
    Failed(StoreError),
    /// Everyone left before the API server gave a clear answer, or the server may hold another match by now.
    Unresolved,
}

pub(super) fn spawn(core: &Arc<Core>, key: Key, urgent: Arc<Notify>) {
    core.writers.spawn(drive(core.clone(), key, urgent));
}

async fn drive(core: Arc<Core>, key: Key, urgent: Arc<Notify>) {
    let now = || (Instant::now(), core.environment.now());
    loop {
        // Waiting comes before planning, so that a claim which expires meanwhile starts no write.
        let slot = core.write_slots.acquire(&urgent).await;
        // A throttled write keeps its slot and is timed until it is done, so that admission sees it as slow.
        let (mut measured, mut pause) = (None, RETRY_PAUSE);
        let (batch, written) = loop {
            let batch = core.with_cache(|cache| {
                let now = now();
                let batch = cache.next_batch(&key, now);
                if batch.is_some() {
                    measured.get_or_insert_with(|| cache.admission.begin(now.0));
                } else {
                    end_measurement(cache, measured.take());
                }
                batch
            });
            let Some(batch) = batch else { return };
            match write(&core, &key, &batch).await {
                WriteOutcome::Failed(StoreError::Throttled) => {
                    core.with_cache(|cache| cache.requeue(&key, batch.into_claims()));
                    sleep(core.environment.jitter(pause)).await;
                    pause = LONGEST_THROTTLE_PAUSE.min(2 * pause);
                }
                written => break (batch, written),
            }
        };
        drop(slot);
        let is_busy = batch.claims().count() >= BUSY_BATCH;
        match written {
            WriteOutcome::Confirmed(object) => {
                record_events(&core, &object, &batch);
                let metadata = batch.claims().next().map(|claim| &claim.request.body.actions.metadata);
                if let Some(metadata) = metadata.filter(|it| **it != MetadataPatch::default()) {
                    core.with_cache(|cache| {
                        cache.refusals.note_accepted(&key.namespace, metadata, Instant::now())
                    });
                }
                batch.grant(&object);
            }
            WriteOutcome::Found(object) => batch.grant(&object),
            WriteOutcome::Overtaken => core.with_cache(|cache| cache.requeue(&key, batch.into_claims())),
            WriteOutcome::Failed(error) => {
                // What follows takes time that is not the write's.
                core.with_cache(|cache| end_measurement(cache, measured.take()));
                fail(&core, &key, batch.into_claims(), &error).await;
            }
            WriteOutcome::Unresolved => {}
        }
        if is_busy {
            core.with_cache(|cache| end_measurement(cache, measured.take()));
            gather(&core, &key).await;
        }
        let stays_open = core.with_cache(|cache| {
            end_measurement(cache, measured);
            cache.stays_open(&key, now())
        });
        if !stays_open {
            return;
        }
    }
}

/// A group commit: the next write waits while claims keep arriving, since those who miss it wait for a whole write.
async fn gather(core: &Arc<Core>, key: &Key) {
    let queued = || core.with_cache(|cache| cache.queued(key));
    for _ in 0..MAX_GATHER_STEPS {
        let before = queued();
        if before >= MAX_PER_WRITE {
            return;
        }
        sleep(GATHER_STEP).await;
        if queued() == before {
            return;
        }
    }
}

fn end_measurement(cache: &mut AllocationCache, measured: Option<Write>) {
    if let Some(write) = measured {
        cache.admission.end(write, Instant::now());
    }
}

async fn write(core: &Arc<Core>, key: &Key, batch: &Batch) -> WriteOutcome {
    let remember = |object: Object| {
        let (stored, _) = Stored::read(&object);
        core.with_cache(|cache| cache.correct(&object, stored, batch.seen));
        object
    };
    // Once in doubt, only the very same write may follow: of two with one revision, at most one lands.
    let mut in_doubt = false;
    loop {
        let result = core.store.update(Kind::GameServer, key, batch.seen, batch.patch.clone()).await;
        core.metrics.count_write(result.as_ref().err());
        let error = match result {
            Ok(object) => return WriteOutcome::Confirmed(remember(object)),
            Err(StoreError::Conflict)
                if !in_doubt && core.with_cache(|l| l.revision(key)) != Some(batch.seen) =>
            {
                return WriteOutcome::Overtaken;
            }
            Err(StoreError::Conflict) => match core.store.get(Kind::GameServer, key).await.map(remember) {
                Ok(object) if batch.landed_in(&object) => return found(object),
                // Something else, such as a webhook, answers with conflicts.
                Ok(object) if object.revision() == batch.seen => {
                    StoreError::Refused("it reports a conflict with no change".into())
                }
                Ok(object) => {
                    core.with_cache(|cache| {
                        cache.lag.found(Finding::Changed(object.revision()), Instant::now())
                    });
                    return WriteOutcome::Overtaken;
                }
                Err(error) => error,
            },
            Err(error) => {
                in_doubt |= matches!(error, StoreError::Unknown(_));
                error
            }
        };
        if error == StoreError::NotFound {
            core.with_cache(|cache| cache.found_deleted(key, batch.seen, Instant::now()));
            return WriteOutcome::Overtaken;
        }
        if !in_doubt {
            return WriteOutcome::Failed(error);
        }
        sleep(RETRY_PAUSE).await;
        if !batch.is_wanted(Instant::now()) {
            tracing::warn!(server = %key, %error, "a write may have landed, and nobody waits for it");
            return WriteOutcome::Unresolved;
        }
    }
}

fn found(object: Object) -> WriteOutcome {
    let (Stored { receipt, marks, .. }, _) = Stored::read(&object);
    if receipt.is_current(&marks) { WriteOutcome::Found(object) } else { WriteOutcome::Unresolved }
}

async fn fail(core: &Arc<Core>, key: &Key, mut claims: Vec<Claim>, error: &StoreError) {
    match error {
        _ if claims.is_empty() => sleep(core.environment.jitter(RECLAIM_PAUSE)).await,
        StoreError::Refused(_) if let Some(words) = set_aside_if_at_fault(core, key).await => {
            claims.drain(..).for_each(|claim| claim.settle(ClaimOutcome::SetAside(words.clone())));
        }
        StoreError::Refused(_) if claims.len() > 1 => claims.iter_mut().for_each(|claim| claim.alone = true),
        _ => claims.drain(..).for_each(|claim| claim.settle(ClaimOutcome::Failed(error.clone()))),
    }
    core.with_cache(|cache| cache.requeue(key, claims));
}

fn record_events(core: &Core, server: &Object, batch: &Batch) {
    for skipped in batch.skipped() {
        let reason = match skipped {
            Skipped::MissingCounter(_) | Skipped::UnknownChange(..) => "CounterActionError",
            Skipped::MissingList(_) | Skipped::ListTooLarge(_) => "ListActionError",
        };
        core.events.record(Kind::GameServer, server, Severity::Warning, reason, &skipped.to_string());
    }
    if batch.server.state == State::Shutdown {
        core.events.record(
            Kind::GameServer,
            server,
            Severity::Normal,
            "Shutdown",
            "Reclaimed: its allocation reached no caller",
        );
    } else if batch.claims().next().is_some() {
        core.events.record(Kind::GameServer, server, Severity::Routine, "Allocated", "Allocated");
    }
}
