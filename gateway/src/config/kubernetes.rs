//! Policies and Secrets, live from Kubernetes.
//!
//! Each Secret that a policy names has a watch of its own, so the gateway needs access to no other.

use std::collections::{BTreeMap, BTreeSet};

use futures::stream::{self, AbortHandle, BoxStream, ReadyChunks, SelectAll, Stream, StreamExt};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use muster_kube::{Pace, WatchError, WatchUpdate, watch_at};
use muster_model::resources::GameServerAllocationPolicy;

use super::configuration::{Configuration, Name, PolicyDocument, SecretData, SecretError, Update};

/// Changes that arrive together are applied together.
const CHANGES_AT_ONCE: usize = 1024;

enum Change {
    Policy(WatchUpdate<DynamicObject>),
    Secret(Name, WatchUpdate<Secret>),
}

/// The policies of `namespace`, or of all.
pub fn watch_kubernetes(client: Client, namespace: Option<String>) -> impl Stream<Item = Update> {
    // Untyped, so that one malformed policy cannot stop the watch.
    let resource = ApiResource::erase::<GameServerAllocationPolicy>(&());
    let policies = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), &namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let policies = watch_at(Pace::Prompt, policies, Config::default()).0.map(Change::Policy).boxed();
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
    watches: ReadyChunks<SelectAll<BoxStream<'static, Change>>>,
    secret_watches: BTreeMap<Name, AbortHandle>,
    cache: Cache,
}

impl Source {
    fn apply(&mut self, batch: Vec<Change>) -> Vec<Update> {
        let Self { client, watches, secret_watches, cache } = self;
        let health = cache.health();
        for change in batch {
            match change {
                Change::Policy(WatchUpdate::Event(event)) => cache.take_policy(event),
                Change::Policy(WatchUpdate::Failed(error)) => cache.policy_failure = Some(error),
                Change::Policy(WatchUpdate::Recovered) => cache.policy_failure = None,
                Change::Secret(name, WatchUpdate::Event(event)) => cache.take_secret(name, event),
                Change::Secret(name, WatchUpdate::Failed(error)) => cache.secret_failed(name, error),
                Change::Secret(name, WatchUpdate::Recovered) => _ = cache.secret_failures.remove(&name),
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
        let mut updates =
            Vec::from_iter(Some(cache.health()).filter(|now| *now != health).map(Update::SourceHealth));
        // A policy is not called broken just because its Secret is still on the way.
        if secret_watches.keys().all(|name| cache.answered.contains(name))
            && std::mem::take(&mut cache.changed)
        {
            updates.push(Update::Configuration(cache.configuration.clone()));
        }
        updates
    }
}

fn watch_secret(client: &Client, name: Name) -> BoxStream<'static, Change> {
    let value = name.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let only_this = Config::default().fields(&format!("metadata.name={value}"));
    let (updates, _) = watch_at(Pace::Prompt, Api::namespaced(client.clone(), &name.namespace), only_this);
    updates.map(move |update| Change::Secret(name.clone(), update)).boxed()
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
    policy_failure: Option<WatchError>,
    /// Not those that are forbidden, which is the fault of a policy and not of the source.
    secret_failures: BTreeMap<Name, WatchError>,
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

    fn take_secret(&mut self, name: Name, event: Event<Secret>) {
        let secrets = &mut self.configuration.secrets;
        match event {
            Event::Init => {
                self.unseen.insert(name);
                return;
            }
            Event::InitApply(secret) | Event::Apply(secret) => {
                self.unseen.remove(&name);
                secrets.insert(name.clone(), Ok(secret_data(secret)));
            }
            Event::InitDone if !self.unseen.remove(&name) => {}
            Event::InitDone | Event::Delete(_) => _ = secrets.remove(&name),
        }
        self.answered.insert(name);
        self.changed = true;
    }

    fn secret_failed(&mut self, name: Name, error: WatchError) {
        let unread = if error.is_forbidden() {
            self.secret_failures.remove(&name);
            SecretError::Forbidden(error.to_string())
        } else {
            self.secret_failures.insert(name.clone(), error.clone());
            SecretError::Unavailable(error.to_string())
        };
        let secrets = &mut self.configuration.secrets;
        let was_read = !self.answered.insert(name.clone()) && secrets.get(&name).is_none_or(Result::is_ok);
        if was_read {
            tracing::warn!(secret = %name, %error, "cannot watch a Secret; keeping what was last read");
        } else {
            self.changed |= secrets.insert(name, Err(unread.clone())) != Some(Err(unread));
        }
    }

    fn health(&self) -> Result<(), String> {
        match (&self.policy_failure, self.secret_failures.first_key_value()) {
            (Some(error), _) => Err(error.to_string()),
            (None, Some((name, error))) => Err(format!("cannot read Secret {name}: {error}")),
            (None, None) => Ok(()),
        }
    }

    fn wanted_secrets(&self) -> BTreeSet<Name> {
        self.configuration.policies.iter().filter_map(|(name, policy)| policy.secret(name)).collect()
    }

    fn forget_secret(&mut self, name: &Name) {
        self.configuration.secrets.remove(name);
        self.unseen.remove(name);
        self.answered.remove(name);
        self.secret_failures.remove(name);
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
