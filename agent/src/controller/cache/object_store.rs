//! Local copies of what the watches show, like kube-rs' reflector store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::store::{Key, KeyedEvent, Object, Revision, WatchEvent};

pub(in crate::controller) struct ObjectStore<K, V> {
    items: BTreeMap<K, Arc<V>>,
    /// During a listing, what it has not shown yet.
    unseen: Option<BTreeSet<K>>,
}

pub(in crate::controller) struct Changed<K, V> {
    pub(in crate::controller) key: K,
    pub(in crate::controller) old: Option<Arc<V>>,
    pub(in crate::controller) new: Option<Arc<V>>,
}

impl<K, V> Default for ObjectStore<K, V> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), unseen: Some(BTreeSet::new()) }
    }
}

impl<K: Ord + Clone, V> ObjectStore<K, V> {
    pub(in crate::controller) fn has_synced(&self) -> bool {
        self.unseen.is_none()
    }

    pub(in crate::controller) fn get(&self, key: &K) -> Option<&Arc<V>> {
        self.items.get(key)
    }

    pub(in crate::controller) fn iter(&self) -> impl Iterator<Item = (&K, &Arc<V>)> {
        self.items.iter()
    }

    pub(in crate::controller) fn apply(&mut self, event: KeyedEvent<K, V>) -> Vec<Changed<K, V>> {
        match event {
            WatchEvent::ListStarted => {
                self.unseen = Some(self.items.keys().cloned().collect());
                Vec::new()
            }
            WatchEvent::ListEnded => {
                self.unseen.take().into_iter().flatten().map(|key| self.set(key, None)).collect()
            }
            WatchEvent::Applied((key, value)) => vec![self.set(key, Some(Arc::new(value)))],
            WatchEvent::Deleted(key) => vec![self.set(key, None)],
        }
    }

    fn set(&mut self, key: K, new: Option<Arc<V>>) -> Changed<K, V> {
        if let Some(unseen) = &mut self.unseen {
            unseen.remove(&key);
        }
        let old = match new.clone() {
            Some(value) => self.items.insert(key.clone(), value),
            None => self.items.remove(&key),
        };
        Changed { key, old, new }
    }
}

/// A stored object, with a parsed view of the parts that are read often.
pub(in crate::controller) struct Cached<T> {
    pub(in crate::controller) object: Object,
    pub(in crate::controller) view: T,
}

/// A change to a stored object, by where it was learnt.
pub(in crate::controller) enum ObjectEvent {
    Watched(WatchEvent),
    /// The answer to one of the controller's own calls.
    Written(Object),
    /// The store said that this object does not exist.
    Missing(Key, Revision),
}

/// A store that shows the controller's own writes at once, so that a lagging watch never makes it act twice.
pub(in crate::controller) struct WriteThroughStore<T> {
    store: ObjectStore<Key, Cached<T>>,
    /// How far the watch has come.
    watched: Revision,
}

impl<T> Default for WriteThroughStore<T> {
    fn default() -> Self {
        Self { store: ObjectStore::default(), watched: Revision::default() }
    }
}

impl<T> std::ops::Deref for WriteThroughStore<T> {
    type Target = ObjectStore<Key, Cached<T>>;

    fn deref(&self) -> &Self::Target {
        &self.store
    }
}

impl<T: for<'a> From<&'a Object>> WriteThroughStore<T> {
    pub(in crate::controller) fn apply(&mut self, event: ObjectEvent) -> Vec<Changed<Key, Cached<T>>> {
        let revision_of = |key: &Key| self.store.get(key).map(|cached| cached.object.revision());
        let applied =
            |object: Object| WatchEvent::Applied((object.key(), Cached { view: T::from(&object), object }));
        let event = match event {
            ObjectEvent::Watched(WatchEvent::ListStarted) => {
                // Revisions go back when etcd is restored.
                self.watched = Revision::default();
                Some(WatchEvent::ListStarted)
            }
            ObjectEvent::Watched(WatchEvent::ListEnded) => Some(WatchEvent::ListEnded),
            ObjectEvent::Watched(WatchEvent::Applied(object)) => {
                self.watched = self.watched.max(object.revision());
                (!self.store.has_synced() || revision_of(&object.key()) < Some(object.revision()))
                    .then(|| applied(object))
            }
            ObjectEvent::Watched(WatchEvent::Deleted(object)) => {
                self.watched = self.watched.max(object.revision());
                (revision_of(&object.key()) <= Some(object.revision()))
                    .then(|| WatchEvent::Deleted(object.key()))
            }
            // If the watch has passed it, the object may be gone again.
            ObjectEvent::Written(object) => (revision_of(&object.key()).max(Some(self.watched))
                < Some(object.revision()))
            .then(|| applied(object)),
            ObjectEvent::Missing(key, seen) => {
                (revision_of(&key) == Some(seen)).then_some(WatchEvent::Deleted(key))
            }
        };
        event.map(|event| self.store.apply(event)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Version(String);

    impl From<&Object> for Version {
        fn from(object: &Object) -> Self {
            Self(object.metadata.resource_version.clone().unwrap())
        }
    }

    /// `w` is an own write, `a` and `d` come from the watch, and brackets enclose a listing.
    fn after(steps: &str) -> Option<String> {
        let mut objects = WriteThroughStore::<Version>::default();
        for step in steps.split(' ') {
            let text = format!(r#"{{"metadata":{{"name":"a","resourceVersion":"{}"}}}}"#, &step[1..]);
            let object = serde_json::from_str(&text).unwrap();
            objects.apply(match &step[..1] {
                "[" => ObjectEvent::Watched(WatchEvent::ListStarted),
                "]" => ObjectEvent::Watched(WatchEvent::ListEnded),
                "a" => ObjectEvent::Watched(WatchEvent::Applied(object)),
                "d" => ObjectEvent::Watched(WatchEvent::Deleted(object)),
                _ => ObjectEvent::Written(object),
            });
        }
        objects.get(&Key::new("", "a")).map(|cached| cached.view.0.clone())
    }

    #[test]
    fn the_newest_revision_wins_whether_watched_or_written() {
        let cases = [
            ("[ ] w5", Some("5")),
            ("[ ] w5 a4", Some("5")),
            ("[ ] a6 w5", Some("6")),
            ("[ ] a5 d6 w5", None),
            ("[ a3 ] w7 d6", Some("7")),
            ("[ a5 ] [ ]", None),
            ("[ ] [ w5 ]", Some("5")),
            ("[ a9 ] [ a2 ] w3", Some("3")),
        ];
        for (steps, want) in cases {
            assert_eq!(after(steps).as_deref(), want, "{steps}");
        }
    }
}
