//! The network between the gateway and a region: a relay that can go silent.

use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum NetworkState {
    Down,
    Up,
}

impl NetworkState {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Down => "down",
            Self::Up => "up",
        }
    }
}

/// While down, nothing is refused or closed: bytes and new connections wait in the kernel.
pub(super) async fn relay(listener: TcpListener, agent: SocketAddr, network: watch::Receiver<NetworkState>) {
    let accept = async {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(connections.spawn(while_up(network.clone(), carry(stream, agent)))),
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
            while connections.try_join_next().is_some() {}
        }
    };
    while_up(network.clone(), accept).await;
}

async fn carry(mut near: TcpStream, agent: SocketAddr) -> std::io::Result<()> {
    let mut far = TcpStream::connect(agent).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    copy_bidirectional(&mut near, &mut far).await.map(drop)
}

async fn while_up(mut network: watch::Receiver<NetworkState>, work: impl Future) {
    let mut work = pin!(work);
    while network.wait_for(|now| *now == NetworkState::Up).await.is_ok() {
        tokio::select! {
            biased;
            _ = network.changed() => {}
            _ = &mut work => return,
        }
    }
}
