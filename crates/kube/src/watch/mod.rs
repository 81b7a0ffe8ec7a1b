//! Lists a resource and then follows it, asking as little as it can of an API server in trouble.
//!
//! kube's watcher is not used: it starts a listing over when one page fails, and takes a cut watch for one
//! that ended on time.

mod failure;
mod outage;
mod pace;
mod requests;
mod status;
#[cfg(test)]
mod tests;
mod watcher;

use std::fmt::Debug;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

pub use self::failure::WatchError;
pub use self::pace::Pace;
use self::requests::Requests;
pub use self::status::WatchStatus;
pub use self::watcher::WatchUpdate;
use self::watcher::Watcher;

/// A listing and then every change, without end, at [`Pace::Prompt`]. It lists again only after a gap.
pub fn watch<K>(api: Api<K>, config: Config) -> BoxStream<'static, Result<Event<K>, WatchError>>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    events(watch_at(Pace::Prompt, api, config).0)
}

/// [`watch`] at [`Pace::Close`], for a reader that must know when it is behind.
pub fn watch_closely<K>(
    api: Api<K>,
    config: Config,
) -> (BoxStream<'static, Result<Event<K>, WatchError>>, WatchStatus)
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let (updates, status) = watch_at(Pace::Close, api, config);
    (events(updates), status)
}

/// Of `config`, only the selectors count. The watch and its status move only while the stream is read.
pub fn watch_at<K>(
    pace: Pace,
    api: Api<K>,
    config: Config,
) -> (BoxStream<'static, WatchUpdate<K>>, WatchStatus)
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    let status = WatchStatus::starting();
    let watcher = Watcher::new(Requests::new(api, config), pace, status.clone());
    let updates = stream::unfold(watcher, |mut watcher| async move { Some((watcher.next().await, watcher)) });
    (updates.boxed(), status)
}

fn events<K: Send + 'static>(
    updates: BoxStream<'static, WatchUpdate<K>>,
) -> BoxStream<'static, Result<Event<K>, WatchError>> {
    let events = updates.filter_map(|update| {
        std::future::ready(match update {
            WatchUpdate::Event(event) => Some(Ok(event)),
            WatchUpdate::Failed(error) => Some(Err(error)),
            WatchUpdate::Recovered => None,
        })
    });
    events.boxed()
}
