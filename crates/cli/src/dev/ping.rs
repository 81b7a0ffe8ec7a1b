//! A region's ping service, behind a network with a made-up delay.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use muster_agent::ping::{PingServer, Rates, Settings};
use muster_model::ping::PingAddress;
use prometheus::Registry;
use tokio::net::{TcpListener, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::network::{self, NetworkState};

pub(super) struct Ping {
    pub(super) addresses: Arc<[PingAddress]>,
    _server: PingServer,
    _relays: JoinSet<()>,
}

impl Ping {
    pub(super) async fn start(
        delay: Duration,
        network: &watch::Sender<NetworkState>,
        registry: &Registry,
    ) -> anyhow::Result<Self> {
        let listen = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        // Every player here has the same address.
        let rates = Rates { per_source: Rates::DEFAULT.total, ..Rates::DEFAULT };
        let server = PingServer::start(Settings { listen, rates, response: "ok".into() }, registry)?;
        let (udp, tcp) = (UdpSocket::bind(listen).await?, TcpListener::bind(listen).await?);
        let addresses = Arc::from([
            PingAddress::Udp(udp.local_addr()?.to_string()),
            PingAddress::Http(format!("http://{}/", tcp.local_addr()?)),
        ]);
        let mut relays = JoinSet::new();
        relays.spawn(network::relay_datagrams(udp, server.local_addr(), delay, network.subscribe()));
        relays.spawn(network::relay(tcp, server.local_addr(), delay, network.subscribe()));
        Ok(Self { addresses, _server: server, _relays: relays })
    }
}
