//! A TCP proxy that stands for the network between two processes.

use std::io;
use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::ReservedPort;

/// Bytes that a link holds back arrive once it forwards again, as after a real partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Link {
    Forward,
    /// Open connections are closed, and new ones refused.
    Refuse,
    /// Connections open, but nothing passes.
    Blackhole,
    /// Requests pass, but their replies do not.
    HoldReplies,
}

pub struct Proxy {
    port: ReservedPort,
    upstream: watch::Sender<SocketAddr>,
    link: watch::Sender<Link>,
    listening: Option<JoinHandle<()>>,
}

impl Proxy {
    pub async fn start(upstream: SocketAddr) -> Self {
        let (upstream, link) = (watch::Sender::new(upstream), watch::Sender::new(Link::Forward));
        let mut proxy = Self { port: ReservedPort::new(), upstream, link, listening: None };
        proxy.set(Link::Forward).await;
        proxy
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// As a Service does, it leaves open connections where they are.
    pub fn redirect(&self, upstream: SocketAddr) {
        self.upstream.send_replace(upstream);
    }

    pub async fn set(&mut self, link: Link) {
        self.link.send_replace(link);
        if link == Link::Refuse {
            if let Some(task) = self.listening.take() {
                task.abort();
                let _ = task.await;
            }
        } else if self.listening.is_none() {
            let listener = TcpListener::bind(self.address()).await.unwrap();
            self.listening =
                Some(tokio::spawn(accept(listener, self.upstream.subscribe(), self.link.subscribe())));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.iter().for_each(JoinHandle::abort);
    }
}

async fn accept(listener: TcpListener, upstream: watch::Receiver<SocketAddr>, link: watch::Receiver<Link>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(relay(client, *upstream.borrow(), link.clone()));
    }
}

async fn relay(client: TcpStream, upstream: SocketAddr, link: watch::Receiver<Link>) -> io::Result<()> {
    let server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(
        copy(from_client, to_server, link.clone(), &[Link::Forward, Link::HoldReplies]),
        copy(from_server, to_client, link, &[Link::Forward]),
    )?;
    Ok(())
}

async fn copy(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut link: watch::Receiver<Link>,
    open: &[Link],
) -> io::Result<()> {
    let mut buffer = vec![0; 16 << 10];
    loop {
        let length = from.read(&mut buffer).await?;
        link.wait_for(|link| open.contains(link)).await.map_err(io::Error::other)?;
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..length]).await?;
    }
}
