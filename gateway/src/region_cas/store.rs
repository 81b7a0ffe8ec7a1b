//! The ConfigMap in which a hub's gateways keep their records, one entry each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use muster_kube::{Pace, WatchUpdate, describe, watch_at};
use prometheus::{IntGauge, Registry};
use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::record::Record;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// A ConfigMap holds 1 MiB.
const MAX_BYTES: usize = 900 << 10;

type Records = BTreeMap<String, Record>;

#[derive(Clone)]
pub struct CaStore {
    api: Api<ConfigMap>,
    name: Arc<str>,
    /// `None` until the first answer.
    pub(super) records: watch::Receiver<Option<Arc<Records>>>,
    unstored: IntGauge,
    _watch: Arc<AbortOnDropHandle<()>>,
}

/// Counts in the metric while it lasts.
pub(super) struct Unstored(IntGauge);

impl CaStore {
    /// The ConfigMap is in the client's own namespace, and must exist: a right to create one cannot be limited to a name.
    pub fn open(client: Client, name: &str, registry: &Registry) -> prometheus::Result<Self> {
        let unstored = prometheus::register_int_gauge_with_registry!(
            "muster_gateway_unstored_cas",
            "Endpoints with a new CA that cannot be written to the --ca-store, so that a restart would lose it.",
            registry
        )?;
        let api = Api::default_namespaced(client);
        let (sender, records) = watch::channel(None);
        let _watch = Arc::new(AbortOnDropHandle::new(tokio::spawn(follow(api.clone(), name.into(), sender))));
        Ok(Self { api, name: name.into(), records, unstored, _watch })
    }

    /// Without its records, the first dial of a region with a new CA would fail.
    pub async fn loaded(&self) {
        timeout(TIME_LIMIT, self.records.clone().wait_for(Option::is_some)).await.ok();
    }

    pub(super) async fn save(&self, record: &Record) -> Result<(), String> {
        let stored = self.records.borrow().clone().unwrap_or_default();
        let patch = Patch::Merge(json!({ "data": changes(&stored, record) }));
        let params = PatchParams::default();
        let answer = timeout(TIME_LIMIT, self.api.patch(&self.name, &params, &patch)).await;
        answer.map_err(|_| "the API server does not answer")?.map_err(|error| describe(&error))?;
        tracing::info!(endpoint = record.subject.endpoint, "stored a region's CAs");
        Ok(())
    }

    pub(super) fn count_unstored(&self) -> Unstored {
        self.unstored.inc();
        Unstored(self.unstored.clone())
    }
}

impl Drop for Unstored {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// A record outlasts its policy, until those that were seen longest ago must make room.
fn changes(stored: &Records, record: &Record) -> Map<String, Value> {
    let (key, text) = (record.subject.key(), json!(record).to_string());
    let mut others = Vec::from_iter(stored.iter().filter(|(other, _)| **other != key));
    others.sort_by_key(|(_, it)| std::cmp::Reverse(it.cas.iter().map(|ca| ca.seen).max()));
    let mut bytes = text.len();
    others.retain(|(key, other)| {
        bytes += key.len() + json!(other).to_string().len();
        bytes > MAX_BYTES
    });
    let own = (key, if record.cas.is_empty() { Value::Null } else { text.into() });
    others.into_iter().map(|(key, _)| (key.clone(), Value::Null)).chain([own]).collect()
}

async fn follow(api: Api<ConfigMap>, name: String, records: watch::Sender<Option<Arc<Records>>>) {
    let mut updates =
        watch_at(Pace::Prompt, api, Config::default().fields(&format!("metadata.name={name}"))).0.boxed();
    while let Some(update) = updates.next().await {
        match update {
            WatchUpdate::Event(Event::InitApply(map) | Event::Apply(map)) => {
                let entries = map.data.into_iter().flatten();
                let read = entries.filter_map(|(key, text)| Some((key, serde_json::from_str(&text).ok()?)));
                records.send_replace(Some(Arc::new(read.collect())));
            }
            WatchUpdate::Event(Event::Delete(_)) => _ = records.send_replace(Some(Arc::default())),
            WatchUpdate::Event(Event::InitDone) => records.send_modify(|it| _ = it.get_or_insert_default()),
            WatchUpdate::Failed(error) => {
                tracing::warn!(%error, name, "cannot watch the --ca-store");
                if error.is_forbidden() {
                    records.send_modify(|it| _ = it.get_or_insert_default());
                }
            }
            WatchUpdate::Event(Event::Init) | WatchUpdate::Recovered => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::super::record::{FollowedCa, Subject};
    use super::*;

    fn record(n: i64) -> Record {
        let subject = Subject { endpoint: n.to_string(), server_name: None, pinned_keys: vec!["a".into()] };
        let ca = FollowedCa { pem: "x".repeat(MAX_BYTES / 4), seen: Timestamp::from_second(n).unwrap() };
        Record { subject, cas: vec![ca] }
    }

    #[test]
    fn the_records_that_were_seen_longest_ago_make_room() {
        let stored = Records::from_iter([2, 1, 3].map(|n| (record(n).subject.key(), record(n))));
        let changed = changes(&stored, &record(4));
        assert_eq!((changed.len(), &changed[&record(1).subject.key()]), (2, &Value::Null));
        let text = changed[&record(4).subject.key()].as_str().unwrap();
        assert_eq!(serde_json::from_str::<Record>(text).unwrap(), record(4));
        assert_eq!(changes(&stored, &record(3)).len(), 1);
    }
}
