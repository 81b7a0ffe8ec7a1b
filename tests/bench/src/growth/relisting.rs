//! The in-memory store, with a watch on GameServers that can be made to list again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use muster_agent::store::{Key, Kind, MemoryStore, Object, Result, Revision, Store, WatchEvent};
use serde_json::Value;
use tokio::sync::{Mutex, Notify};

#[derive(Clone, Default)]
pub(crate) struct Relisting {
    inner: MemoryStore,
    /// The watch turns to this one when it is next read.
    next_watch: Arc<Mutex<Option<BoxStream<'static, WatchEvent>>>>,
}

impl Relisting {
    /// Copies every server at once, which is the store's work and not the reader's. The future that it gives ends
    /// when the reader has dealt with the listing, and takes the next event.
    pub(crate) async fn list_again(&self) -> impl Future<Output = ()> + use<> {
        let (mut changes, mut unread) = (self.inner.watch(Kind::GameServer), VecDeque::new());
        while !matches!(unread.back(), Some(WatchEvent::ListEnded)) {
            unread.extend(changes.next().await);
        }
        // Changes wait here, since the store would start yet another listing for a reader so far behind.
        let events = stream::poll_fn(move |cx| {
            while let Poll::Ready(Some(change)) = changes.poll_next_unpin(cx) {
                unread.push_back(change);
            }
            unread.pop_front().map_or(Poll::Pending, |event| Poll::Ready(Some(event)))
        });
        let ended = Arc::new(Notify::new());
        let (notifier, mut has_listed) = (ended.clone(), false);
        let watch = events.inspect(move |event| {
            if has_listed {
                notifier.notify_one();
            }
            has_listed = matches!(event, WatchEvent::ListEnded);
        });
        *self.next_watch.lock().await = Some(watch.boxed());
        ended.notified_owned()
    }
}

#[async_trait]
impl Store for Relisting {
    fn watch(&self, kind: Kind) -> BoxStream<'static, WatchEvent> {
        let (mut watch, next_watch) = (self.inner.watch(kind), self.next_watch.clone());
        if kind != Kind::GameServer {
            return watch;
        }
        let events = stream::poll_fn(move |cx| {
            if let Some(next) = next_watch.try_lock().ok().and_then(|mut next| next.take()) {
                watch = next;
            }
            watch.poll_next_unpin(cx)
        });
        events.boxed()
    }

    async fn get(&self, kind: Kind, key: &Key) -> Result<Object> {
        self.inner.get(kind, key).await
    }

    async fn create(&self, kind: Kind, namespace: &str, object: Value) -> Result<Object> {
        self.inner.create(kind, namespace, object).await
    }

    async fn update(&self, kind: Kind, key: &Key, seen: Revision, patch: Value) -> Result<Object> {
        self.inner.update(kind, key, seen, patch).await
    }

    async fn delete(&self, kind: Kind, key: &Key, seen: Revision) -> Result<()> {
        self.inner.delete(kind, key, seen).await
    }
}
