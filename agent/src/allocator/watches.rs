//! Feeds the cache from the watches on GameServers and Nodes.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::sync::SetOnce;
use tokio::task::yield_now;
use tokio::time::timeout;

use super::cache::AllocationCache;
use super::core::Core;
use super::stored::Stored;
use crate::store::{Kind, Store, WatchEvent};

/// An agent that may not list Nodes still serves, after this long.
const NODE_LISTING_LIMIT: Duration = Duration::from_secs(5);
/// In one hold of the cache's lock.
const MAX_FORGOTTEN: usize = 128;

pub(super) async fn follow(core: Arc<Core>) {
    let nodes_listed = SetOnce::new();
    tokio::join!(biased; follow_nodes(&core, &nodes_listed), follow_servers(&core, &nodes_listed));
}

async fn follow_nodes(core: &Arc<Core>, listed: &SetOnce<()>) {
    let mut changes = core.store.watch(Kind::Node);
    while let Some(change) = changes.next().await {
        core.with_cache(|cache| cache.observe_node(&change));
        if matches!(change, WatchEvent::ListEnded) {
            listed.set(()).ok();
        }
    }
}

async fn follow_servers(core: &Arc<Core>, nodes_listed: &SetOnce<()>) {
    let mut changes = core.store.watch(Kind::GameServer);
    while let Some(change) = changes.next().await {
        match change {
            WatchEvent::ListStarted => core.with_cache(AllocationCache::start_listing),
            WatchEvent::ListEnded => {
                forget_unlisted(core).await;
                if !*core.listed.borrow() && timeout(NODE_LISTING_LIMIT, nodes_listed.wait()).await.is_err() {
                    tracing::warn!(
                        "until the Nodes are listed, servers on one that is not Ready can be given"
                    );
                }
                core.listed.send_replace(true);
            }
            WatchEvent::Applied(object) => {
                let (stored, error) = Stored::read(&object);
                if let Some(error) = error {
                    core.metrics.malformed.inc();
                    tracing::warn!(server = %object.key(), %error, "a GameServer's status is malformed, so it cannot be allocated");
                }
                core.with_cache(|cache| cache.observe(&object, stored));
            }
            WatchEvent::Deleted(object) => core.with_cache(|cache| cache.forget(&object.key())),
        }
    }
}

async fn forget_unlisted(core: &Arc<Core>) {
    let mut gone = core.with_cache(|cache| cache.unlisted());
    gone.sort();
    for keys in gone.chunks(MAX_FORGOTTEN) {
        core.with_cache(|cache| keys.iter().for_each(|key| cache.forget_unlisted(key)));
        yield_now().await;
    }
}
