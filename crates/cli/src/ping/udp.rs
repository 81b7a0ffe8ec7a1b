//! Times a UDP echo.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Context, anyhow};
use futures::future::select_ok;
use tokio::net::{UdpSocket, lookup_host};
use tokio::time::{Instant, sleep_until, timeout};

use super::samples::{INTERVAL, SET_UP_TIMEOUT, Samples, Sampling};

pub(super) async fn measure(authority: &str, sampling: Sampling) -> anyhow::Result<Samples> {
    let found =
        timeout(SET_UP_TIMEOUT, lookup_host(authority)).await.context("the name's lookup timed out")?;
    let found = Vec::from_iter(found?);
    // One of each family, since either may lead nowhere from here.
    let servers = [true, false].map(|is_ipv4| found.iter().find(|it| it.is_ipv4() == is_ipv4));
    let probes = Vec::from_iter(servers.into_iter().flatten().map(|it| Box::pin(probe(*it, sampling))));
    anyhow::ensure!(!probes.is_empty(), "the name has no address");
    Ok(select_ok(probes).await?.0)
}

/// Pings go out on a schedule, so a lost one holds up no other.
async fn probe(server: SocketAddr, sampling: Sampling) -> anyhow::Result<Samples> {
    let any =
        if server.is_ipv4() { IpAddr::from(Ipv4Addr::UNSPECIFIED) } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    let run: u64 = rand::random();
    let mut unanswered: Vec<(String, Instant)> = Vec::new();
    let (mut sent, mut times, mut failure) = (0, Vec::new(), None);
    let mut next = Instant::now();
    let mut reply = [0; 64];
    while times.len() < sampling.count {
        tokio::select! {
            biased;
            received = socket.recv(&mut reply) => match received {
                Ok(length) => {
                    let ping = unanswered.iter().position(|(text, _)| text.as_bytes() == &reply[..length]);
                    let time = ping.map(|index| unanswered.swap_remove(index).1.elapsed());
                    times.extend(time.filter(|time| *time <= sampling.timeout));
                }
                Err(error) => failure = Some(error),
            },
            () = sleep_until(next) => {
                if sent == sampling.count {
                    break;
                }
                // Text, because Agones strips trailing zero bytes.
                let text = format!("muster {run:016x} {sent}");
                let now = Instant::now();
                failure = socket.send(text.as_bytes()).await.err().or(failure);
                unanswered.push((text, now));
                sent += 1;
                next = now + if sent == sampling.count { sampling.timeout } else { INTERVAL };
            }
        }
    }
    Samples::of(times, sent).ok_or_else(|| failure.map_or_else(|| anyhow!("no reply"), Into::into))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn lost_doubled_and_foreign_replies_are_not_counted() {
        let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let address = server.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            for copies in [2, 0, 1] {
                let mut ping = Vec::with_capacity(64);
                let (_, player) = server.recv_buf_from(&mut ping).await.unwrap();
                server.send_to(b"something else", player).await.unwrap();
                for _ in 0..copies {
                    server.send_to(&ping, player).await.unwrap();
                }
            }
        });
        let samples =
            measure(&address, Sampling { count: 3, timeout: Duration::from_secs(2) }).await.unwrap();
        assert_eq!((samples.sent, samples.received), (3, 2));
    }
}
