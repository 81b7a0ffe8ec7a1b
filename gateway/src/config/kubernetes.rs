//! Policies and Secrets, live from Kubernetes.
//!
//! Each Secret that a policy names has a watch of its own, so the gateway needs access to no other.

use std::collections::{BTreeMap, BTreeSet};

use futures::stream::{self, AbortHandle, BoxStream, ReadyChunks, SelectAll, Stream, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use muster_kube::{WatchError, watch};
use muster_model::resources::GameServerAllocationPolicy;

use super::configuration::{Configuration, Name, PolicyDocument, SecretData, Update};

/// Changes that arrive together are applied together.
const CHANGES_AT_ONCE: usize = 1024;

enum WatchUpdate {
    Policy(Result<Event<DynamicObject>, WatchError>),
    Secret(Name, Result<Event<Secret>, WatchError>),
}

/// The policies of `namespace`, or of all.
pub fn watch_kubernetes(client: Client, namespace: Option<String>) -> impl Stream<Item = Update> {
    // Untyped, so that one malformed policy cannot stop the watch.
    let resource = ApiResource::erase::<GameServerAllocationPolicy>(&());
    let policies = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let policies = watch(policies, Config::default()).map(WatchUpdate::Policy).boxed();
    let watches = stream::select_all([policies]).ready_chunks(CHANGES_AT_ONCE);
    let source = Source { client, watches, secret_watches: BTreeMap::new(), cache: Cache::default() };
    stream::unfold(source, async |mut source| {
        let batch = source.watches.next().await?;
        Some((stream::iter(source.apply(batch)), source))
    })
    .flatten()
}

struct Source {
    client: Client,
    watches: ReadyChunks<SelectAll<BoxStream<'static, WatchUpdate>>>,
    secret_watches: BTreeMap<Name, AbortHandle>,
    cache: Cache,
}

impl Source {
    fn apply(&mut self, batch: Vec<WatchUpdate>) -> Vec<Update> {
        let Self { client, watches, secret_watches, cache } = self;
        let mut updates = Vec::new();
        for update in batch {
            match update {
                WatchUpdate::Policy(Err(error)) => updates.push(Update::SourceHealth(Err(error.to_string()))),
                WatchUpdate::Policy(Ok(event)) => {
                    updates.extend(matches!(event, Event::InitDone).then_some(Update::SourceHealth(Ok(()))));
                    cache.take_policy(event);
                }
                WatchUpdate::Secret(name, event) => cache.take_secret(name, event),
            }
        }
        let wanted = cache.wanted_secrets();
        for (name, handle) in secret_watches.extract_if(.., |name, _| !wanted.contains(name)) {
            handle.abort();
            cache.forget_secret(&name);
        }
        for name in wanted {
            secret_watches.entry(name).or_insert_with_key(|name| {
                let (events, handle) = stream::abortable(watch_secret(client, name.clone()));
                watches.get_mut().push(events.boxed());
                handle
            });
        }
        // A policy is not called broken just because its Secret is still on the way.
        if secret_watches.keys().all(|name| cache.answered.contains(name))
            && std::mem::take(&mut cache.changed)
        {
            updates.push(Update::Configuration(cache.configuration.clone()));
        }
        updates
    }
}

fn watch_secret(client: &Client, name: Name) -> BoxStream<'static, WatchUpdate> {
    let value = name.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let only_this = Config::default().fields(&format!("metadata.name={value}"));
    let events = watch(Api::namespaced(client.clone(), &name.namespace), only_this);
    events.map(move |event| WatchUpdate::Secret(name.clone(), event)).boxed()
}

fn explain(error: &WatchError) -> String {
    match error.to_string() {
        cause if cause.contains("is forbidden") => {
            format!("the gateway may not read it; list it in the chart's policySecrets ({cause})")
        }
        cause => cause,
    }
}

#[derive(Default)]
struct Cache {
    configuration: Configuration,
    /// Policies of a listing that has not ended.
    listing: BTreeMap<Name, PolicyDocument>,
    /// Secrets that a listing under way has not yet shown.
    unseen: BTreeSet<Name>,
    /// Secrets whose watch has given a listing or an error.
    answered: BTreeSet<Name>,
    changed: bool,
}

impl Cache {
    fn take_policy(&mut self, event: Event<DynamicObject>) {
        let policies = &mut self.configuration.policies;
        match event {
            Event::Init => return self.listing.clear(),
            Event::InitApply(object) => return self.listing.extend([read_policy(object)]),
            Event::InitDone => *policies = std::mem::take(&mut self.listing),
            Event::Apply(object) => policies.extend([read_policy(object)]),
            Event::Delete(object) => _ = policies.remove(&read_policy(object).0),
        }
        self.changed = true;
    }

    fn take_secret(&mut self, name: Name, event: Result<Event<Secret>, WatchError>) {
        let secrets = &mut self.configuration.secrets;
        match event {
            Ok(Event::Init) => {
                self.unseen.insert(name);
                return;
            }
            Ok(Event::InitApply(secret) | Event::Apply(secret)) => {
                self.unseen.remove(&name);
                secrets.insert(name.clone(), Ok(secret_data(secret)));
            }
            Ok(Event::InitDone) if !self.unseen.remove(&name) => {}
            Ok(Event::InitDone | Event::Delete(_)) => _ = secrets.remove(&name),
            Err(error) if self.answered.contains(&name) => {
                return tracing::warn!(secret = %name, %error, "cannot watch a Secret; keeping what was last read");
            }
            Err(error) => _ = secrets.insert(name.clone(), Err(explain(&error))),
        }
        self.answered.insert(name);
        self.changed = true;
    }

    fn wanted_secrets(&self) -> BTreeSet<Name> {
        self.configuration.policies.iter().filter_map(|(name, policy)| policy.secret(name)).collect()
    }

    fn forget_secret(&mut self, name: &Name) {
        self.configuration.secrets.remove(name);
        self.unseen.remove(name);
        self.answered.remove(name);
    }
}

fn read_policy(object: DynamicObject) -> (Name, PolicyDocument) {
    let meta = object.metadata;
    let name = Name { namespace: meta.namespace.unwrap_or_default(), name: meta.name.unwrap_or_default() };
    let document = PolicyDocument {
        origin: None,
        labels: meta.labels.unwrap_or_default(),
        annotations: meta.annotations.unwrap_or_default(),
        spec: serde_path_to_error::deserialize(&object.data["spec"])
            .map_err(|error| format!("spec: {error}")),
    };
    (name, document)
}

fn secret_data(secret: Secret) -> SecretData {
    let entries = secret.data.into_iter().flatten().map(|(key, value)| (key, value.0));
    // Charts often leave an unused key empty.
    entries.filter(|(_, value)| !value.is_empty()).collect()
}
