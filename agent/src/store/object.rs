//! A stored object of any kind, with its spec and status left unread.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::core::DynamicResourceScope;
use muster_model::resources::{Counter, GameServer, PlayerSums, without_managed_fields};
use muster_model::validation::Invalid;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    GameServer,
    GameServerSet,
    Fleet,
    FleetAutoscaler,
    Pod,
    Node,
    Event,
    Lease,
    Deployment,
}

impl Kind {
    /// Group, kind and plural. Every version is `v1`.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::GameServer => ("agones.dev", "GameServer", "gameservers"),
            Self::GameServerSet => ("agones.dev", "GameServerSet", "gameserversets"),
            Self::Fleet => ("agones.dev", "Fleet", "fleets"),
            Self::FleetAutoscaler => ("autoscaling.agones.dev", "FleetAutoscaler", "fleetautoscalers"),
            Self::Pod => ("", "Pod", "pods"),
            Self::Node => ("", "Node", "nodes"),
            Self::Lease => ("coordination.k8s.io", "Lease", "leases"),
            Self::Deployment => ("apps", "Deployment", "deployments"),
            Self::Event => ("", "Event", "events"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A `resourceVersion`. Those of one kind are increasing decimal numbers, which Kubernetes promises since 1.35
/// and etcd has always made them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub(super) u64);

impl Revision {
    pub(crate) fn of(text: Option<&str>) -> Self {
        Self(text.and_then(|text| text.parse().ok()).unwrap_or_default())
    }
}

/// Reading one cannot fail on what users wrote, so one malformed object cannot stop a watch.
#[derive(Debug, Clone, Deserialize)]
pub struct Object {
    #[serde(deserialize_with = "without_managed_fields")]
    pub metadata: Box<ObjectMeta>,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

impl Object {
    pub fn key(&self) -> Key {
        let meta = &self.metadata;
        Key::new(meta.namespace.as_deref().unwrap_or_default(), meta.name.as_deref().unwrap_or_default())
    }

    pub fn revision(&self) -> Revision {
        Revision::of(self.metadata.resource_version.as_deref())
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    pub(crate) fn created_at(&self) -> jiff::Timestamp {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The controlling one.
    pub(crate) fn owner(&self) -> Option<&OwnerReference> {
        self.metadata.owner_references.as_ref()?.iter().find(|owner| owner.controller == Some(true))
    }

    pub(crate) fn game_server(&self) -> Result<GameServer, Invalid> {
        let status = self.status.as_ref().map(|_| self.status()).transpose();
        Ok(GameServer {
            metadata: (*self.metadata).clone(),
            spec: self.spec().map_err(|error| Invalid::new("spec", error))?,
            status: status.map_err(|error| Invalid::new("status", error))?,
        })
    }

    /// Of a GameServer, given those in its status. Every status has players, and most games track none.
    pub(crate) fn tracked_players(&self, players: Option<PlayerSums>) -> Option<Counter> {
        #[derive(Deserialize)]
        struct Spec {
            players: Option<IgnoredAny>,
        }
        let PlayerSums { count, capacity } = players?;
        // This runs for every event, and a search costs far less than a parse.
        let may_track = self.spec.as_deref().is_some_and(|spec| spec.get().contains("\"players\""));
        let is_tracked = (count, capacity) != (0, 0)
            || may_track && self.spec().is_ok_and(|it: Spec| it.players.is_some());
        is_tracked.then_some(Counter { count, capacity })
    }

    /// An absent spec reads as `{}`.
    pub fn spec<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        read(self.spec.as_deref())
    }

    /// An absent status reads as `{}`.
    pub fn status<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        read(self.status.as_deref())
    }
}

fn read<T: DeserializeOwned>(part: Option<&RawValue>) -> serde_json::Result<T> {
    serde_json::from_str(part.map_or("{}", RawValue::get))
}

impl kube::Resource for Object {
    type DynamicType = Kind;
    type Scope = DynamicResourceScope;

    fn group(kind: &Kind) -> Cow<'_, str> {
        kind.names().0.into()
    }

    fn kind(kind: &Kind) -> Cow<'_, str> {
        kind.names().1.into()
    }

    fn plural(kind: &Kind) -> Cow<'_, str> {
        kind.names().2.into()
    }

    fn version(_: &Kind) -> Cow<'_, str> {
        "v1".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::core::WatchEvent;

    use super::*;

    #[test]
    fn an_event_is_read_whatever_its_object_holds() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(1000), "}".repeat(1000));
        let line = format!(
            r#"{{"type":"ADDED","object":{{"metadata":{{"name":"a","resourceVersion":"7",
            "managedFields":[{{"fieldsV1":{deep}}}]}},"spec":{deep},"status":"odd"}}}}"#
        );
        let WatchEvent::Added(object) = serde_json::from_str::<WatchEvent<Object>>(&line).unwrap() else {
            panic!("not an addition");
        };
        assert_eq!((object.key(), object.revision()), (Key::new("", "a"), Revision(7)));
    }
}
