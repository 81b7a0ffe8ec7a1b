//! The Wasm policy: fetches each module once for a spec, and keeps it running between calls.

mod extism;
mod host;
mod kernel;
mod plugin;
#[cfg(test)]
mod tests;
mod wasi;

use std::collections::HashMap;
use std::sync::Arc;

use muster_kube::root_cause;
use muster_model::resources::WasmRule;
use parking_lot::Mutex;
use plugin::Plugin;
use ring::digest::{SHA256, digest};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::fetch::fetch;
use super::webhook::{TIME_LIMIT, read_reply};
use crate::store::{Key, Object};

const LARGEST_MODULE_MIB: usize = 32;
/// Beyond either, the one that was used longest ago is dropped, and fetched again when it is next due.
const MAX_LOADED: usize = 32;
const MAX_LOADED_BYTES: usize = 256 << 20;
const MAX_FETCHES: usize = 2;
/// Modules are given no more cores than this.
const MAX_RUNNING: usize = 1;

pub(in crate::controller) struct Plugins {
    /// By autoscaler and entry of its policy.
    loaded: Mutex<HashMap<(Key, String), Loaded>>,
    fetches: Semaphore,
    running: Arc<Semaphore>,
}

/// An autoscaler's uid and generation.
type Spec = (Option<String>, Option<i64>);

struct Loaded {
    spec: Spec,
    plugin: Plugin,
    used_at: Instant,
}

impl Default for Plugins {
    fn default() -> Self {
        let running = Arc::new(Semaphore::new(MAX_RUNNING));
        Self { loaded: Mutex::default(), fetches: Semaphore::new(MAX_FETCHES), running }
    }
}

impl Plugins {
    /// The replicas wanted, or `None` to leave the Fleet alone.
    pub(in crate::controller) async fn ask(
        &self,
        autoscaler: &Object,
        entry: &str,
        rule: &WasmRule,
        review: impl FnOnce() -> Value,
    ) -> Result<Option<i32>, String> {
        let place = (autoscaler.key(), entry.to_owned());
        let spec = spec_of(autoscaler);
        let loaded = self.loaded.lock().remove(&place).filter(|loaded| loaded.spec == spec);
        let mut plugin = match loaded {
            Some(loaded) => loaded.plugin,
            None => self.load(rule).await?,
        };
        let (review, function) = (review(), rule.function().to_owned());
        let input = review.to_string().into_bytes();
        let (output, plugin) = self.run(move || (plugin.call(&function, input), plugin)).await?;
        self.keep(place, Loaded { spec, plugin, used_at: Instant::now() });
        read_reply(&output?, &review["request"]["uid"])
            .map_err(|reason| format!("the module's reply {reason}"))
    }

    /// Drops the modules of an autoscaler's earlier specs, or of all if it is gone.
    pub(in crate::controller) fn unload_stale(&self, key: &Key, autoscaler: Option<&Object>) {
        let spec = autoscaler.map(spec_of);
        self.loaded.lock().retain(|(of, _), loaded| of != key || Some(&loaded.spec) == spec.as_ref());
    }

    async fn load(&self, rule: &WasmRule) -> Result<Plugin, String> {
        let _turn = self.fetches.acquire().await;
        let source = rule.source().map_err(|fault| fault.to_string())?;
        let late = |_| format!("the module did not arrive within {TIME_LIMIT:?}");
        let bytes = timeout(TIME_LIMIT, fetch(source, None, LARGEST_MODULE_MIB)).await.map_err(late)?;
        let bytes =
            bytes.map_err(|error| format!("the module could not be fetched: {}", root_cause(&*error)))?;
        let rule = rule.clone();
        self.run(move || check_hash(&bytes, rule.hash()).and_then(|()| Plugin::new(&bytes, rule.config)))
            .await?
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
        // The thread keeps its turn even if this job is dropped.
        let turn = self.running.clone().acquire_owned().await;
        let done = spawn_blocking(move || (work(), turn).0).await;
        done.map_err(|_| "the module could not be run".into())
    }

    fn keep(&self, place: (Key, String), plugin: Loaded) {
        let mut loaded = self.loaded.lock();
        loaded.insert(place, plugin);
        while loaded.len() > MAX_LOADED
            || loaded.values().map(|it| it.plugin.bytes()).sum::<usize>() > MAX_LOADED_BYTES
        {
            let oldest = loaded.iter().min_by_key(|(_, it)| it.used_at).map(|(place, _)| place.clone());
            loaded.retain(|place, _| Some(place) != oldest.as_ref());
        }
    }
}

fn spec_of(autoscaler: &Object) -> Spec {
    (autoscaler.metadata.uid.clone(), autoscaler.metadata.generation)
}

fn check_hash(module: &[u8], wanted: Option<&str>) -> Result<(), String> {
    let found = String::from_iter(digest(&SHA256, module).as_ref().iter().map(|byte| format!("{byte:02x}")));
    match wanted {
        Some(wanted) if !wanted.eq_ignore_ascii_case(&found) => {
            Err(format!("the module's SHA-256 is {found}, which is not the policy's hash"))
        }
        _ => Ok(()),
    }
}
