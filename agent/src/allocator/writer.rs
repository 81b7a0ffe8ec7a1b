//! Drives one server's lane: a conditional write at a time, until no claim is left.
//!
//! It runs as a task of its own, so a caller that hangs up never cuts a write short.

use std::sync::Arc;
use std::time::Duration;

use muster_model::request::Skipped;
use tokio::time::{Instant, sleep};

use super::Shared;
use super::batch::Batch;
use super::claim::{Claim, Verdict};
use super::stored::Stored;
use crate::events::Severity;
use crate::store::{Key, Kind, Object, StoreError};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

enum Written {
    Landed(Object),
    /// It has not landed and never will. The ledger knows the server's newer state.
    Overtaken,
    Failed(StoreError),
    /// Everyone left before the API server gave a clear answer.
    Unresolved,
}

pub(super) async fn drive(shared: Arc<Shared>, key: Key) {
    loop {
        // Waiting comes before planning, so that a claim which expires meanwhile starts no write.
        let _slot = shared.write_slots.acquire().await;
        let now = (Instant::now(), shared.environment.now());
        let Some(batch) = shared.ledger.lock().next_batch(&key, now) else {
            return;
        };
        match write(&shared, &key, &batch).await {
            Written::Landed(object) => {
                record_events(&shared, &object, &batch);
                batch.grant(&object);
            }
            Written::Overtaken => shared.ledger.lock().requeue(&key, batch.into_claims()),
            Written::Failed(error) => fail(&shared, &key, batch.into_claims(), &error).await,
            Written::Unresolved => {}
        }
    }
}

async fn write(shared: &Shared, key: &Key, batch: &Batch) -> Written {
    // Once in doubt, only the very same write may follow: of two with one revision, at most one lands.
    let mut in_doubt = false;
    loop {
        let result = shared.store.update(Kind::GameServer, key, batch.seen, batch.patch.clone()).await;
        shared.metrics.count_write(result.as_ref().err());
        let error = match result {
            Ok(object) => return Written::Landed(remember(shared, object)),
            Err(StoreError::Conflict)
                if !in_doubt && shared.ledger.lock().revision(key) != Some(batch.seen) =>
            {
                return Written::Overtaken;
            }
            Err(StoreError::Conflict) => match shared.store.get(Kind::GameServer, key).await {
                Ok(object) if batch.landed_in(&object) => return Written::Landed(remember(shared, object)),
                // Something else, such as a webhook, answers with conflicts.
                Ok(object) if object.revision() == batch.seen => {
                    StoreError::Refused("it reports a conflict with no change".into())
                }
                Ok(object) => {
                    shared.ledger.lock().correct(&object, Stored::read(&object).0, batch.seen);
                    return Written::Overtaken;
                }
                Err(error) => error,
            },
            Err(error) => {
                in_doubt |= matches!(error, StoreError::Unknown(_));
                error
            }
        };
        if error == StoreError::NotFound {
            shared.ledger.lock().forget(key);
            return Written::Overtaken;
        }
        if !in_doubt {
            return Written::Failed(error);
        }
        sleep(RETRY_PAUSE).await;
        if !batch.is_wanted(Instant::now()) {
            tracing::warn!(server = %key, %error, "a write may have landed, and its callers have left");
            return Written::Unresolved;
        }
    }
}

fn remember(shared: &Shared, object: Object) -> Object {
    let (stored, _) = Stored::read(&object);
    shared.ledger.lock().refresh(&object, stored);
    object
}

async fn fail(shared: &Shared, key: &Key, mut claims: Vec<Claim>, error: &StoreError) {
    match error {
        StoreError::Throttled => sleep(RETRY_PAUSE).await,
        StoreError::Refused(_) if claims.len() > 1 => claims.iter_mut().for_each(|claim| claim.alone = true),
        _ => claims.drain(..).for_each(|claim| claim.settle(Verdict::Failed(error.clone()))),
    }
    shared.ledger.lock().requeue(key, claims);
}

fn record_events(shared: &Shared, server: &Object, batch: &Batch) {
    for skipped in batch.skipped() {
        let reason = match skipped {
            Skipped::MissingCounter(_) | Skipped::UnknownChange(..) => "CounterActionError",
            Skipped::MissingList(_) | Skipped::ListTooLarge(_) => "ListActionError",
        };
        shared.events.record(server, Severity::Warning, reason, &skipped.to_string());
    }
    shared.events.record(server, Severity::Normal, "Allocated", "Allocated");
}
