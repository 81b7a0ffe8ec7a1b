//! What runs a game: a Pod, or a child process.

mod kubernetes;
mod local;

use std::collections::BTreeMap;

use async_trait::async_trait;
use futures::stream::BoxStream;
pub(crate) use kubernetes::pass_ports_through;
pub use kubernetes::{AgonesWatch, Handover, KubernetesRuntime, PodSettings, TokenHiding};
pub use local::LocalRuntime;
use muster_model::resources::{GameServer, ResizeStatus, Size};

use crate::store::{Key, KeyedEvent, Node};

/// The status message of a server whose game exited with code 0 too soon. It is Shutdown, but has failed.
pub(crate) const EXITED_BEFORE_READY: &str = "the game exited before it called Ready";

/// A workload has the key of its GameServer.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    fn watch_workloads(&self) -> BoxStream<'static, KeyedEvent<Key, Workload>>;

    fn watch_nodes(&self) -> BoxStream<'static, KeyedEvent<String, Node>>;

    /// The current workload, never a cached one.
    async fn get(&self, key: &Key) -> Result<Option<Workload>, RuntimeError>;

    /// Succeeds too if a workload has that key already.
    async fn start(&self, key: &Key, server: &GameServer) -> Result<(), RuntimeError>;

    /// Begins a graceful stop, unless another workload has taken the key.
    async fn stop(&self, key: &Key, workload: &Workload) -> Result<(), RuntimeError>;

    async fn resize(&self, key: &Key, container: &str, size: &Size) -> Result<(), RuntimeError>;
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RuntimeError {
    /// Asking again will not help.
    #[error("{0}")]
    Refused(String),
    /// The workload's node could never fit the size asked for.
    #[error("{0}")]
    TooLarge(String),
    #[error("the API server is throttling requests")]
    Throttled,
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Workload {
    pub(crate) uid: String,
    /// The uid of its GameServer.
    pub(crate) owner: Option<String>,
    pub(crate) is_terminating: bool,
    /// Evicted, preempted, or turned away or shut down by its node.
    pub(crate) is_disrupted: bool,
    pub(crate) node: Option<String>,
    pub(crate) ips: Vec<String>,
    /// What keeps it from starting.
    pub(crate) obstacle: Option<String>,
    /// How many nodes the scheduler turned down because they have one of its host ports in use.
    pub(crate) nodes_without_ports: u32,
    /// The host ports that the platform put in place of those asked for.
    pub(crate) assigned_ports: BTreeMap<i32, i32>,
    /// Set once nothing in it will run again.
    pub(crate) exit: Option<Exit>,
    pub(crate) restarts_containers: bool,
    pub(crate) game: Game,
    /// The SDK server has exited, and waits to be started again.
    pub(crate) is_sidecar_down: bool,
    pub(crate) sizes: BTreeMap<String, Sizing>,
    /// While the node is still working on the sizes asked for, or has turned them down.
    pub(crate) resizing: Option<ResizeStatus>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) enum Game {
    #[default]
    Waiting,
    /// With an id that changes at each restart.
    Running(String),
    Ended(Exit),
    /// The node has lost sight of it, and saw no exit.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    Failure(String),
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Sizing {
    pub(crate) asked: Size,
    /// Absent until the container runs.
    pub(crate) granted: Option<Size>,
}
