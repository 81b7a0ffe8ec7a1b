//! The UDP echo.

use std::hash::RandomState;
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use quinn_udp::{RecvMeta, Transmit, UdpSocketState};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::metrics::{Metrics, Protocol, Refusal};
use super::rate_limit::{RateLimiter, Rates};
use super::repeats::Repeats;

/// Longer datagrams are cut to this, as by Agones.
const MAX_REPLY_BYTES: usize = 1024;
/// Below it are services that answer anything, such as echo, chargen, DNS and NTP.
const FIRST_CLIENT_PORT: u16 = 1024;
const ERROR_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Echo {
    socket: UdpSocket,
    /// Tells which of the host's addresses was asked. A client would ignore a reply from any other.
    state: UdpSocketState,
    limiter: RateLimiter<RandomState>,
    repeats: Repeats<RandomState>,
    started: Instant,
    metrics: Metrics,
}

impl Echo {
    pub(super) fn new(socket: UdpSocket, rates: Rates, metrics: Metrics) -> io::Result<Self> {
        Ok(Self {
            state: UdpSocketState::new((&socket).into())?,
            socket,
            limiter: RateLimiter::new(rates, RandomState::new()),
            repeats: Repeats::new(RandomState::new()),
            started: Instant::now(),
            metrics,
        })
    }

    pub(super) async fn serve(mut self) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            match self.receive(&mut buffer).await {
                Ok(meta) => {
                    for payload in datagrams(&buffer[..meta.len.min(buffer.len())], meta.stride) {
                        let outcome = self.answer(&meta, payload);
                        self.metrics.count(Protocol::Udp, outcome);
                    }
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot receive a ping");
                    tokio::time::sleep(ERROR_PAUSE).await;
                }
            }
        }
    }

    async fn receive(&self, buffer: &mut [u8]) -> io::Result<RecvMeta> {
        let mut meta = [RecvMeta::default()];
        let read = || self.state.recv((&self.socket).into(), &mut [IoSliceMut::new(buffer)], &mut meta);
        self.socket.async_io(Interest::READABLE, read).await?;
        Ok(meta[0])
    }

    fn answer(&mut self, meta: &RecvMeta, payload: &[u8]) -> Result<(), Refusal> {
        let contents = &payload[..payload.len().min(MAX_REPLY_BYTES)];
        if !may_be_player(meta.addr, meta.dst_ip) {
            return Err(Refusal::Invalid);
        }
        self.limiter.admit(meta.addr.ip(), self.started.elapsed())?;
        self.repeats.admit(meta.addr, contents)?;
        let reply =
            Transmit { destination: meta.addr, ecn: None, contents, segment_size: None, src_ip: meta.dst_ip };
        // With the send buffer full, a late reply would only give a wrong time.
        self.state.try_send((&self.socket).into(), &reply).map_err(|_| Refusal::SendFailed)
    }
}

/// The kernel may hand over several of one sender at once, each `stride` long but the last.
fn datagrams(received: &[u8], stride: usize) -> impl Iterator<Item = &[u8]> {
    received.chunks(stride.max(1)).chain(received.is_empty().then_some(received))
}

fn may_be_player(source: SocketAddr, asked: Option<IpAddr>) -> bool {
    let is_one_host = |ip: IpAddr| match ip.to_canonical() {
        IpAddr::V4(ip) if ip.is_broadcast() => false,
        ip => !ip.is_multicast() && !ip.is_unspecified(),
    };
    source.port() >= FIRST_CLIENT_PORT && is_one_host(source.ip()) && asked.is_none_or(is_one_host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn services_and_groups_get_no_reply() {
        let cases = [
            ("192.0.2.1:1024", "192.0.2.9", true),
            ("[2001:db8::1]:50000", "2001:db8::9", true),
            ("192.0.2.1:7", "192.0.2.9", false),
            ("192.0.2.1:0", "192.0.2.9", false),
            ("0.0.0.0:4000", "192.0.2.9", false),
            ("[::ffff:224.0.0.1]:4000", "::ffff:192.0.2.9", false),
            ("192.0.2.1:4000", "255.255.255.255", false),
            ("[2001:db8::1]:4000", "ff02::1", false),
        ];
        for (source, asked, want) in cases {
            assert_eq!(may_be_player(source.parse().unwrap(), asked.parse().ok()), want, "{source} {asked}");
        }
    }

    #[test]
    fn joined_datagrams_are_parted_again() {
        let parts = |text: &'static str, stride| {
            Vec::from_iter(datagrams(text.as_bytes(), stride).map(|part| str::from_utf8(part).unwrap()))
        };
        assert_eq!(parts("aabbc", 2), ["aa", "bb", "c"]);
        assert_eq!(parts("abc", 3), ["abc"]);
        assert_eq!(parts("", 0), [""]);
    }
}
