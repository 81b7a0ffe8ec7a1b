//! The way from any number of gateways to one cluster's agents, so that one test can run dialled and over a link.

use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Duration;

use serde_json::json;

use crate::{Launch, Link, Muster, Namespace, Policy, Proxy, ReservedPort, unique_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    /// Gateways dial a load balancer before the agents.
    Dialled,
    /// Agents dial a load balancer before the gateways. It goes on trying those that have stopped.
    Linked,
}

pub struct Network {
    /// The agents' `--cluster-name`.
    pub cluster: String,
    transport: Transport,
    balancer: Proxy,
    link_ports: Mutex<Vec<ReservedPort>>,
}

impl Network {
    pub async fn start(transport: Transport) -> Self {
        let balancer = Proxy::balancing(Vec::new(), Duration::ZERO).await;
        Self { cluster: unique_name(), transport, balancer, link_ports: Mutex::default() }
    }

    /// That of the load balancer.
    pub fn address(&self) -> SocketAddr {
        self.balancer.address()
    }

    /// Makes it one of the cluster's agents.
    pub fn agent(&self, launch: Launch) -> Launch {
        let launch = launch.flag("--cluster-name", &self.cluster);
        match self.transport {
            Transport::Dialled => launch,
            Transport::Linked => launch.flag("--link-to", self.address().to_string()),
        }
    }

    /// Sends the gateways' next dials to this agent. Over a link they choose for themselves.
    pub fn lead_to(&self, agent: &Muster) {
        if self.transport == Transport::Dialled {
            self.balancer.redirect(agent.address);
        }
    }

    pub async fn start_agent(&self, launch: Launch) -> Muster {
        let agent = self.agent(launch).start().await;
        self.lead_to(&agent);
        agent
    }

    /// Makes it one of the gateways.
    pub fn gateway(&self, launch: Launch) -> Launch {
        if self.transport == Transport::Dialled {
            return launch;
        }
        let port = ReservedPort::new();
        let launch = launch.flag("--link-listen", port.address.to_string()).flag("--link-wait", "1m");
        self.balancer.add(port.address);
        self.link_ports.lock().unwrap().push(port);
        launch
    }

    pub fn policy(&self, name: &str, games: &Namespace) -> Policy {
        let policy = Policy::new(name, &[self.address()], games);
        match self.transport {
            Transport::Dialled => policy,
            Transport::Linked => policy
                .with("spec.connectionInfo.allocationEndpoints", json!([format!("link://{}", self.cluster)]))
                .with("metadata.annotations", json!({ "muster.dev/server-name": "localhost" })),
        }
    }

    /// The replies are the agent's, whoever dials.
    pub async fn set(&mut self, state: Link) {
        let state = match (self.transport, state) {
            (Transport::Linked, Link::HoldReplies) => Link::HoldRequests,
            (Transport::Linked, Link::HoldRequests) => Link::HoldReplies,
            _ => state,
        };
        self.balancer.set(state).await;
    }
}
