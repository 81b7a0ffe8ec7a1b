//! Where resources live: watch, read, create, and conditional update and delete.

#[cfg(test)]
pub(crate) mod faulty;
pub(crate) mod kubernetes;
pub(crate) mod memory;
mod metered;
mod node;
mod object;
mod stall;

use async_trait::async_trait;
use futures::stream::{BoxStream, StreamExt};
pub use kubernetes::KubernetesStore;
pub use memory::MemoryStore;
pub use metered::ApiMetrics;
pub use muster_kube::{ApiError as StoreError, WatchStatus};
pub use node::Node;
pub use object::{Key, Kind, Object, Revision};
use serde_json::Value;
pub(crate) use stall::Monitored;

/// More writes at once only lengthen the API server's own queue.
pub(crate) const MAX_WRITES: usize = 64;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// A listing and then every change. It never ends: after a gap it lists again.
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent>;

    /// The same, for a reader that must know when it is behind.
    fn watch_closely(&self, kind: Kind) -> (BoxStream<'static, WatchEvent>, WatchStatus) {
        (self.watch(kind), WatchStatus::default())
    }

    /// The same, for a reader that can do without. While it has no right to the kind, there are no events.
    fn watch_if_allowed(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        self.watch(kind)
    }

    /// The same, of one object, which need not exist.
    fn watch_one(&self, kind: Kind, key: &Key) -> BoxStream<'static, WatchEvent> {
        let key = key.clone();
        let concerns_it = move |event: &WatchEvent| match event {
            WatchEvent::ListStarted | WatchEvent::ListEnded => true,
            WatchEvent::Applied(object) | WatchEvent::Deleted(object) => object.key() == key,
        };
        self.watch(kind).filter(move |event| std::future::ready(concerns_it(event))).boxed()
    }

    /// The current object, never a cached one.
    async fn get(&self, kind: Kind, key: &Key) -> Result<Object>;

    async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object>;

    /// Applies a JSON merge patch, if the object is still at revision `seen`.
    async fn update(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object>;

    /// The same, for a kind whose status is a subresource.
    async fn update_status(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        self.update(kind, key, seen, patch).await
    }

    /// Whether that patch would be accepted now, at any revision. Nothing is written.
    async fn dry_run(&self, kind: Kind, key: &Key, _patch: Value) -> Result<()> {
        self.get(kind, key).await.map(drop)
    }

    /// If the object is still at revision `seen`. One with finalizers stays until they are removed.
    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<()>;
}

#[derive(Debug, Clone)]
pub enum WatchEvent<T = Object, Gone = T> {
    /// Every object follows as `Applied`. Those not seen by `ListEnded` are gone.
    ListStarted,
    ListEnded,
    Applied(T),
    Deleted(Gone),
}

/// An event about something that does not carry its own key.
pub type KeyedEvent<K, V> = WatchEvent<(K, V), K>;
