//! The network to a region: relays that can delay, and go silent.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::sync::watch;
use tokio::task::JoinSet;

const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const DATAGRAMS_IN_FLIGHT: usize = 256;
const DATAGRAM_BYTES: usize = 2048;
const REPLY_TIMEOUT: Duration = Duration::from_secs(1);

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
pub(super) async fn relay(
    listener: TcpListener,
    server: SocketAddr,
    delay: Duration,
    network: watch::Receiver<NetworkState>,
) {
    let accept = async {
        let mut connections = JoinSet::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) => {
                    drop(connections.spawn(while_up(network.clone(), carry(stream, server, delay))))
                }
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            }
            while connections.try_join_next().is_some() {}
        }
    };
    while_up(network.clone(), accept).await;
}

async fn carry(mut near: TcpStream, server: SocketAddr, delay: Duration) -> std::io::Result<()> {
    let mut far = TcpStream::connect(server).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    if delay.is_zero() {
        return copy_bidirectional(&mut near, &mut far).await.map(drop);
    }
    let ((mut requests, mut to_client), (mut replies, mut to_server)) = (near.split(), far.split());
    let outward = async {
        let mut chunk = Vec::with_capacity(16 << 10);
        while requests.read_buf(&mut chunk).await? > 0 {
            tokio::time::sleep(delay).await;
            to_server.write_all(&chunk).await?;
            chunk.clear();
        }
        to_server.shutdown().await
    };
    let back = async {
        copy(&mut replies, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(outward, back).map(drop)
}

/// Carries each datagram, and one reply to it. While down, they are lost.
pub(super) async fn relay_datagrams(
    socket: UdpSocket,
    server: SocketAddr,
    delay: Duration,
    network: watch::Receiver<NetworkState>,
) {
    let socket = Arc::new(socket);
    let mut in_flight = JoinSet::new();
    loop {
        let mut datagram = Vec::with_capacity(DATAGRAM_BYTES);
        let Ok((_, client)) = socket.recv_buf_from(&mut datagram).await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        while in_flight.try_join_next().is_some() {}
        if *network.borrow() == NetworkState::Down || in_flight.len() >= DATAGRAMS_IN_FLIGHT {
            continue;
        }
        let near = socket.clone();
        in_flight.spawn(async move {
            tokio::time::sleep(delay).await;
            let far = UdpSocket::bind((server.ip(), 0)).await?;
            far.send_to(&datagram, server).await?;
            datagram.clear();
            tokio::time::timeout(REPLY_TIMEOUT, far.recv_buf(&mut datagram)).await??;
            near.send_to(&datagram, client).await
        });
    }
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
