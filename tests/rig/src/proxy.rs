//! A TCP proxy that stands for the network between two processes.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep_until};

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
    /// The reverse: only what the upstream sends passes.
    HoldRequests,
}

pub struct Proxy {
    port: ReservedPort,
    upstreams: watch::Sender<Vec<SocketAddr>>,
    link: watch::Sender<Link>,
    delay: Duration,
    listening: Option<JoinHandle<()>>,
}

impl Proxy {
    pub async fn start(upstream: SocketAddr) -> Self {
        Self::at_distance(upstream, Duration::ZERO).await
    }

    pub async fn at_distance(upstream: SocketAddr, round_trip: Duration) -> Self {
        Self::balancing(vec![upstream], round_trip).await
    }

    /// Gives each new connection to the next upstream.
    pub(crate) async fn balancing(upstreams: Vec<SocketAddr>, round_trip: Duration) -> Self {
        let (upstreams, link) = (watch::Sender::new(upstreams), watch::Sender::new(Link::Forward));
        let mut proxy =
            Self { port: ReservedPort::new(), upstreams, link, delay: round_trip / 2, listening: None };
        proxy.set(Link::Forward).await;
        proxy
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// As a Service does, it leaves open connections where they are.
    pub fn redirect(&self, upstream: SocketAddr) {
        self.upstreams.send_replace(vec![upstream]);
    }

    pub(crate) fn add(&self, upstream: SocketAddr) {
        self.upstreams.send_modify(|all| all.push(upstream));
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
            self.listening = Some(tokio::spawn(accept(
                listener,
                self.upstreams.subscribe(),
                self.link.subscribe(),
                self.delay,
            )));
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listening.iter().for_each(JoinHandle::abort);
    }
}

async fn accept(
    listener: TcpListener,
    upstreams: watch::Receiver<Vec<SocketAddr>>,
    link: watch::Receiver<Link>,
    delay: Duration,
) {
    let mut connections = JoinSet::new();
    let mut turn = 0usize;
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let upstreams = upstreams.borrow();
        if let Some(next) = turn.checked_rem(upstreams.len()) {
            connections.spawn(relay(client, upstreams[next], link.clone(), delay));
        }
        turn += 1;
    }
}

async fn relay(
    client: TcpStream,
    upstream: SocketAddr,
    link: watch::Receiver<Link>,
    delay: Duration,
) -> io::Result<()> {
    let server = TcpStream::connect(upstream).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    tokio::try_join!(
        copy(from_client, to_server, link.clone(), delay, &[Link::Forward, Link::HoldReplies]),
        copy(from_server, to_client, link, delay, &[Link::Forward, Link::HoldRequests]),
    )?;
    Ok(())
}

async fn copy(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    mut link: watch::Receiver<Link>,
    delay: Duration,
    open: &[Link],
) -> io::Result<()> {
    let (sender, mut on_the_way) = mpsc::channel(256);
    let read = async {
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = from.read(&mut buffer).await?;
            if sender.send((Instant::now() + delay, buffer[..length].to_vec())).await.is_err() || length == 0
            {
                return Ok(());
            }
        }
    };
    let write = async {
        while let Some((due, bytes)) = on_the_way.recv().await {
            if !delay.is_zero() {
                sleep_until(due).await;
            }
            link.wait_for(|link| open.contains(link)).await.map_err(io::Error::other)?;
            if bytes.is_empty() {
                break;
            }
            to.write_all(&bytes).await?;
        }
        to.shutdown().await
    };
    tokio::try_join!(read, write).map(drop)
}
