//! What a policy points at.

use super::{ControlPlane, Launch, Muster, Namespace, Network, Policy, Proxy, Server, Transport};

/// A namespace of Ready servers, and an agent that allocates them.
pub(crate) struct Cluster {
    pub(crate) name: &'static str,
    pub(crate) games: Namespace,
    pub(crate) agent: Muster,
}

impl Cluster {
    /// The servers are named `NAME-0`, `NAME-1` and so on.
    pub(crate) async fn start(plane: &ControlPlane, name: &'static str, servers: usize) -> Self {
        let games = plane.namespace(name).await;
        games.add_servers(Server::many(name, servers)).await;
        Self { name, games, agent: Launch::agent(plane).start().await }
    }

    /// `east` and `west`, on different API servers.
    pub(crate) async fn pair(in_east: usize, in_west: usize) -> (Self, Self) {
        tokio::join!(async { Self::start(ControlPlane::shared().await, "east", in_east).await }, async {
            Self::start(ControlPlane::second().await, "west", in_west).await
        })
    }

    /// A [`pair`](Self::pair), with the network to `east` and a policy that leads through it.
    pub(crate) async fn pair_across(
        transport: Transport,
        in_east: usize,
        in_west: usize,
    ) -> (Self, Self, Network, Policy) {
        let network = Network::start(transport).await;
        let east = async {
            let plane = ControlPlane::shared().await;
            let games = plane.namespace("east").await;
            games.add_servers(Server::many("east", in_east)).await;
            Self { name: "east", games, agent: network.start_agent(Launch::agent(plane)).await }
        };
        let west = async { Self::start(ControlPlane::second().await, "west", in_west).await };
        let (east, west) = tokio::join!(east, west);
        let policy = network.policy(east.name, &east.games);
        (east, west, network, policy)
    }

    pub(crate) fn policy(&self) -> Policy {
        Policy::new(self.name, &[self.agent.address], &self.games)
    }

    /// A network before the agent, and a policy that leads through it.
    pub(crate) async fn behind_proxy(&self) -> (Proxy, Policy) {
        let network = Proxy::start(self.agent.address).await;
        let policy = Policy::new(self.name, &[network.address()], &self.games);
        (network, policy)
    }

    /// A policy that comes after those of the usual priority.
    pub(crate) fn fallback(&self) -> Policy {
        self.policy().with("spec.priority", 2)
    }
}
