//! Finds out by dry runs which servers the API server lets nobody allocate, and when that ends.
//!
//! A server is set aside only if a dry run that holds nothing of any request is refused, and so is one with the
//! metadata of an allocation that succeeded.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use muster_model::labels::LAST_ALLOCATED;
use muster_model::receipt::{self, Receipt};
use muster_model::request::{AllocationRequest, MetadataPatch};
use muster_model::resources::State;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::core::Core;
use super::refusals::{Pool, Words};
use crate::store::{Key, Kind, Store, StoreError};

const ROUND_PAUSE: Duration = Duration::from_secs(1);
/// Once one refusal has ended, others probably have too.
const RECOVERY_PAUSE: Duration = Duration::from_millis(50);
/// Fewer refusals say nothing of a pool's other servers.
const MIN_SAMPLE: usize = 8;
const TRIAL_LIMIT: Duration = Duration::from_millis(250);
const MAX_WORDS_CHARS: usize = 500;

#[derive(PartialEq, Eq)]
enum Verdict {
    Allowed,
    Refused(Words),
    Unknown,
}

/// After a refused write: sets the server aside, if any other write to it would be refused too.
pub(super) async fn set_aside_if_at_fault(core: &Arc<Core>, key: &Key) -> Option<Words> {
    let Verdict::Refused(words) = probe(core, key).await else { return None };
    core.with_cache(|cache| {
        let pool = cache.set_aside(key, words.clone(), Instant::now());
        pool.into_iter().for_each(|pool| cache.refusals.suspect(pool));
    });
    tracing::warn!(server = %key, %words, "a GameServer cannot be written, and is set aside");
    core.refused.notify_one();
    Some(words)
}

/// For a request whose servers are set aside: offers them again if the API server would take this one's write.
pub(super) async fn restore_for(core: &Arc<Core>, request: &AllocationRequest) -> bool {
    let chance = core.environment.random();
    let Some((key, pool)) = core.with_cache(|cache| cache.take_trial(request, chance)) else { return false };
    // A webhook that hangs must not hold up a refusal.
    if timeout(TRIAL_LIMIT, dry_run(core, &key, &request.actions.metadata)).await != Ok(Verdict::Allowed) {
        return false;
    }
    core.with_cache(|cache| {
        cache.refusals.note_accepted(&key.namespace, &request.actions.metadata, Instant::now());
        cache.restore_pool(&pool);
        cache.restore(&key);
    });
    true
}

pub(super) async fn run(core: Arc<Core>) {
    loop {
        while core.with_cache(|cache| cache.refusals.is_empty()) {
            core.refused.notified().await;
        }
        let (pools, servers) = (recheck_pools(&core).await, recheck_servers(&core).await);
        survey(&core).await;
        sleep(core.environment.jitter(if pools || servers { RECOVERY_PAUSE } else { ROUND_PAUSE })).await;
    }
}

/// Returns whether any came back.
async fn recheck_pools(core: &Arc<Core>) -> bool {
    let recheck = async |pool: Pool| {
        let chance = core.environment.random();
        let sample = core.with_cache(|cache| cache.sample_by_fleet(&pool, chance));
        let server = sample.get(core.environment.random::<u32>() as usize % sample.len().max(1));
        if let Some(server) = server
            && probe(core, server).await != Verdict::Allowed
        {
            return false;
        }
        core.with_cache(|cache| cache.restore_pool(&pool));
        tracing::info!(namespace = &*pool.namespace, state = ?pool.state, "GameServers are offered again");
        true
    };
    let due = core.with_cache(|cache| cache.refusals.take_due_pools(Instant::now()));
    join_all(due.into_iter().map(recheck)).await.contains(&true)
}

/// Returns whether any came back.
async fn recheck_servers(core: &Arc<Core>) -> bool {
    let due = core.with_cache(|cache| cache.refusals.take_due_servers(Instant::now()));
    let verdicts = join_all(due.iter().map(|key| probe(core, key))).await;
    for (key, _) in due.iter().zip(&verdicts).filter(|(_, verdict)| **verdict == Verdict::Allowed) {
        core.with_cache(|cache| cache.restore(key));
    }
    verdicts.contains(&Verdict::Allowed)
}

/// Samples each pool that had a refusal, and then others until one shows that this cluster can still allocate.
async fn survey(core: &Arc<Core>) {
    let (suspects, offered) =
        core.with_cache(|cache| (cache.refusals.take_suspects(), Vec::from_iter(cache.offered_pools())));
    let (first, others): (Vec<_>, Vec<_>) = offered.into_iter().partition(|pool| suspects.contains(pool));
    let mut can_allocate = false;
    for pool in first {
        can_allocate |= sample(core, pool).await;
    }
    for pool in others {
        can_allocate = can_allocate || sample(core, pool).await;
    }
}

/// Sets aside what is refused. Returns whether anything else was found.
async fn sample(core: &Arc<Core>, pool: Pool) -> bool {
    let chance = core.environment.random();
    let servers = core.with_cache(|cache| cache.sample(&pool, chance));
    // One dry run is enough for a pool that works.
    let Some((last, rest)) = servers.split_last() else { return false };
    let Verdict::Refused(words) = probe(core, last).await else { return true };
    let verdicts = join_all(rest.iter().map(|key| probe(core, key))).await;
    let is_all_refused = verdicts.iter().all(|verdict| matches!(verdict, Verdict::Refused(_)));
    let is_set_aside = core.with_cache(|cache| {
        let now = Instant::now();
        cache.set_aside(last, words.clone(), now);
        for (key, verdict) in rest.iter().zip(verdicts) {
            if let Verdict::Refused(words) = verdict {
                cache.set_aside(key, words, now);
            }
        }
        let has_more = cache.offered_pools().any(|offered| offered == pool);
        let is_set_aside = is_all_refused && servers.len() >= MIN_SAMPLE && has_more;
        if is_set_aside {
            cache.set_pool_aside(pool.clone(), words.clone(), now);
        }
        is_set_aside
    });
    if is_set_aside {
        let Pool { namespace, state } = pool;
        tracing::warn!(%namespace, ?state, %words, "a namespace's GameServers cannot be written, and are set aside");
    }
    !is_all_refused
}

async fn probe(core: &Arc<Core>, key: &Key) -> Verdict {
    let bare = dry_run(core, key, &MetadataPatch::default()).await;
    match core.with_cache(|cache| cache.refusals.accepted(&key.namespace).cloned()) {
        Some(metadata) if matches!(bare, Verdict::Refused(_)) => dry_run(core, key, &metadata).await,
        _ => bare,
    }
}

async fn dry_run(core: &Core, key: &Key, MetadataPatch { labels, annotations }: &MetadataPatch) -> Verdict {
    let mut metadata = json!({ "labels": labels, "annotations": annotations });
    // The stamp makes it a change even to an Allocated server. In whole seconds it is no longer than the one that it replaces.
    metadata["annotations"][LAST_ALLOCATED] = format!("{:.0}", core.environment.now()).into();
    metadata["annotations"][receipt::ANNOTATION] = Receipt::default().to_text().into();
    let patch = json!({ "metadata": metadata, "status": { "state": State::Allocated } });
    match core.store.dry_run(Kind::GameServer, key, patch).await {
        Ok(()) => Verdict::Allowed,
        Err(StoreError::Refused(words)) => {
            Verdict::Refused(String::from_iter(words.chars().take(MAX_WORDS_CHARS)).into())
        }
        // It names no revision, so this comes from something like a webhook.
        Err(StoreError::Conflict) => Verdict::Refused("it reports a conflict with no change".into()),
        Err(_) => Verdict::Unknown,
    }
}
