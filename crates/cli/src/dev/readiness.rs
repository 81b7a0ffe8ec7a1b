//! Whether a region's servers have come up, and if not, why.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use muster_agent::store::{Key, Kind, MemoryStore, Store, WatchEvent};
use muster_model::resources::{FleetSpec, GameServerStatus, State};
use tokio::sync::watch;
use tokio::time::timeout;

use super::region_name::RegionName;

/// How long the start waits for one more server.
const START_TIMEOUT: Duration = Duration::from_secs(20);
const SILENT: &str = "a game has not called the SDK's Ready yet";

#[derive(Clone, Default, PartialEq)]
pub(super) struct RegionReadiness {
    pub(super) ready: usize,
    /// Unknown until the Fleets have been listed.
    wanted: Option<usize>,
    pub(super) failure: Option<String>,
}

/// Waits until every server has come up, one has failed, or nothing more happens.
pub(super) async fn settled(mut readiness: watch::Receiver<RegionReadiness>) -> RegionReadiness {
    loop {
        let now = readiness.borrow_and_update().clone();
        if now.failure.is_some() || now.wanted.is_some_and(|wanted| now.ready >= wanted) {
            return now;
        }
        if !matches!(timeout(START_TIMEOUT, readiness.changed()).await, Ok(Ok(()))) {
            return RegionReadiness { failure: Some(SILENT.into()), ..now };
        }
    }
}

/// Also logs why servers fail, since a Fleet removes them before anyone could look. `autoscaled` Fleets
/// are taken to want one server at least, as they may start from none.
pub(super) async fn follow(
    region: RegionName,
    store: MemoryStore,
    autoscaled: Vec<Key>,
    readiness: watch::Sender<RegionReadiness>,
) {
    let kinds = [Kind::GameServer, Kind::Fleet];
    let mut changes = stream::select_all(kinds.map(|kind| store.watch(kind).map(move |it| (kind, it))));
    let mut counts = BTreeMap::new();
    let mut listings = 0;
    let mut failure = None;
    while let Some((kind, change)) = changes.next().await {
        match change {
            WatchEvent::ListStarted => counts.retain(|(of, _), _| *of != kind),
            WatchEvent::ListEnded => listings += 1,
            WatchEvent::Deleted(object) => drop(counts.remove(&(kind, object.key()))),
            WatchEvent::Applied(fleet) if kind == Kind::Fleet => {
                let replicas = fleet.spec::<FleetSpec>().map_or(0, |it| it.replicas.unsigned_abs() as usize);
                let wanted = replicas.max(autoscaled.contains(&fleet.key()).into());
                counts.insert((kind, fleet.key()), ServerCounts { ready: 0, wanted });
            }
            WatchEvent::Applied(server) => {
                let GameServerStatus { state, message, .. } = server.status().unwrap_or_default();
                if matches!(state, Some(State::Error | State::Unhealthy)) {
                    let why = if message.is_empty() { "its health pings stopped".into() } else { message };
                    if failure.as_ref() != Some(&why) && state == Some(State::Unhealthy) {
                        tracing::warn!(%region, server = %server.key(), reason = why, "a game has failed");
                    }
                    failure = Some(why);
                }
                let is_up = state.is_some_and(|state| state == State::Ready || state.is_busy());
                let is_alone = server.metadata.owner_references.is_none();
                counts.insert(
                    (kind, server.key()),
                    ServerCounts { ready: is_up.into(), wanted: is_alone.into() },
                );
            }
        }
        let next = RegionReadiness {
            ready: counts.values().map(|it| it.ready).sum(),
            wanted: (listings >= kinds.len()).then(|| counts.values().map(|it| it.wanted).sum()),
            failure: failure.clone(),
        };
        readiness.send_if_modified(|now| std::mem::replace(now, next) != *now);
    }
}

/// What one object adds to a region's totals.
struct ServerCounts {
    ready: usize,
    wanted: usize,
}
