//! Games as child processes on this machine, each with an SDK server inside Muster.

mod command;
mod game;
mod group;
mod handle;
mod output;
mod process;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use command::{ADDRESS, NODE};
use futures::stream::{self, BoxStream, StreamExt};
use game::LocalGame;
use muster_model::resources::{GameServer, GameServerSpec, NodeAddress, Size};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Game, Runtime, RuntimeError, Sizing, Workload};
use crate::store::{Key, KeyedEvent, Node, Store, WatchEvent};

/// Its games end with it, and with this process however that ends.
pub struct LocalRuntime {
    store: Arc<dyn Store>,
    region: Option<String>,
    games: watch::Sender<BTreeMap<Key, LocalWorkload>>,
    tasks: TaskTracker,
    kill: CancellationToken,
}

struct LocalWorkload {
    workload: Workload,
    stop: CancellationToken,
}

impl LocalRuntime {
    /// The SDK servers read and write `store`.
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store,
            region: None,
            games: Default::default(),
            tasks: TaskTracker::new(),
            kill: CancellationToken::new(),
        }
    }

    /// Names the region before each line of a game's output, beside the server.
    pub fn in_region(mut self, region: &str) -> Self {
        self.region = Some(region.into());
        self
    }

    /// Whether such a server's game can be turned into a command line.
    pub fn check(spec: &GameServerSpec) -> Result<(), RuntimeError> {
        let (game, _) = game::container_and_pod(spec)?;
        let server = GameServer::new("", spec.clone());
        command::build(&server, &game, [0; 2]).map(drop).map_err(RuntimeError::Refused)
    }

    /// Kills every game, and waits until they are gone.
    pub async fn kill_all(&self) {
        self.kill.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

impl Drop for LocalRuntime {
    fn drop(&mut self) {
        self.kill.cancel();
    }
}

#[async_trait]
impl Runtime for LocalRuntime {
    /// A whole listing for each change, which one machine's games can afford.
    fn watch_workloads(&self) -> BoxStream<'static, KeyedEvent<Key, Workload>> {
        let mut games = self.games.subscribe();
        games.mark_changed();
        let listings = stream::unfold(games, async |mut games| {
            games.changed().await.ok()?;
            let applied = |(key, entry): (&Key, &LocalWorkload)| {
                WatchEvent::Applied((key.clone(), entry.workload.clone()))
            };
            let all: Vec<_> = games.borrow_and_update().iter().map(applied).collect();
            Some((listing(all), games))
        });
        listings.flatten().boxed()
    }

    fn watch_nodes(&self) -> BoxStream<'static, KeyedEvent<String, Node>> {
        let addresses = vec![NodeAddress { kind: "InternalIP".into(), address: ADDRESS.into() }];
        let node = WatchEvent::Applied((NODE.to_owned(), Node { addresses, ..Node::default() }));
        listing(vec![node]).chain(stream::pending()).boxed()
    }

    async fn get(&self, key: &Key) -> Result<Option<Workload>, RuntimeError> {
        Ok(self.games.borrow().get(key).map(|entry| entry.workload.clone()))
    }

    async fn start(&self, key: &Key, server: &GameServer) -> Result<(), RuntimeError> {
        if self.games.borrow().contains_key(key) {
            return Ok(());
        }
        let region = self.region.as_ref().map(|region| format!("{region} ")).unwrap_or_default();
        let prefix = format!("[{region}{}] ", key.name);
        let game = LocalGame::start(self.store.clone(), key, server, prefix).await?;
        let key = key.clone();
        let games = self.games.clone();
        let stop = CancellationToken::new();
        let entry = LocalWorkload { workload: running(server), stop: stop.clone() };
        games.send_modify(|games| drop(games.insert(key.clone(), entry)));
        let kill = self.kill.clone();
        self.tasks.spawn(async move {
            let exit = game.run(&stop, &kill).await;
            edit(&games, &key, |entry| entry.workload.exit = Some(exit));
            // Like a Pod, it stays to show how it ended.
            if kill.run_until_cancelled(stop.cancelled()).await.is_some() {
                games.send_modify(|games| drop(games.remove(&key)));
            }
        });
        Ok(())
    }

    async fn stop(&self, key: &Key, workload: &Workload) -> Result<(), RuntimeError> {
        edit(&self.games, key, |entry| {
            if entry.workload.uid == workload.uid {
                entry.workload.is_terminating = true;
                entry.stop.cancel();
            }
        });
        Ok(())
    }

    /// A process has no limits to change, so whatever the policy allows is granted.
    async fn resize(&self, key: &Key, container: &str, size: &Size) -> Result<(), RuntimeError> {
        edit(&self.games, key, |entry| {
            drop(entry.workload.sizes.insert(container.into(), granted(size.clone())))
        });
        Ok(())
    }
}

fn edit(
    games: &watch::Sender<BTreeMap<Key, LocalWorkload>>,
    key: &Key,
    change: impl FnOnce(&mut LocalWorkload),
) {
    games.send_if_modified(|games| games.get_mut(key).map(change).is_some());
}

fn listing<K, V>(all: Vec<KeyedEvent<K, V>>) -> impl futures::Stream<Item = KeyedEvent<K, V>> {
    stream::iter([WatchEvent::ListStarted].into_iter().chain(all).chain([WatchEvent::ListEnded]))
}

fn running(server: &GameServer) -> Workload {
    let uid = server.metadata.uid.clone().unwrap_or_default();
    Workload {
        owner: Some(uid.clone()),
        node: Some(NODE.into()),
        game: Game::Running(uid.clone()),
        sizes: muster_model::resize::sizes_of(server)
            .into_iter()
            .map(|(name, size)| (name, granted(size)))
            .collect(),
        uid,
        ..Workload::default()
    }
}

fn granted(size: Size) -> Sizing {
    Sizing { granted: Some(size.clone()), asked: size }
}
