//! A match that players JOIN and LEAVE by UDP. It ends when the last one leaves, or if nobody comes.

use std::collections::HashSet;
use std::error::Error;
use std::time::Duration;

use tokio::net::UdpSocket;
use tokio::time::{Instant, interval, sleep_until};

/// Well within the Fleet's `health.periodSeconds`.
const HEALTH_INTERVAL: Duration = Duration::from_secs(2);
/// A matchmaker can set this annotation, to give its players another time to arrive.
const JOIN_SECONDS: &str = "example.com/join-seconds";
const USUAL_JOIN_SECONDS: u16 = 60;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut sdk = agones::Sdk::new(None, None).await?;
    let health = sdk.health_check();
    let mut changes = sdk.watch_gameserver().await?;

    // The port is Passthrough, so only the SDK knows its number.
    let ports = sdk.get_gameserver().await?.status.unwrap_or_default().ports;
    let port = ports.first().ok_or("the GameServer has no port")?.port;
    let socket = UdpSocket::bind(("0.0.0.0", u16::try_from(port)?)).await?;
    sdk.ready().await?;

    let mut players = HashSet::new();
    let mut join_deadline = None;
    let (mut pings, mut datagram) = (interval(HEALTH_INTERVAL), [0; 64]);
    loop {
        let nobody_came = sleep_until(join_deadline.unwrap_or_else(Instant::now));
        tokio::select! {
            _ = pings.tick() => health.send(()).await?,
            change = changes.message(), if join_deadline.is_none() => {
                let server = change?.ok_or("the SDK server has stopped")?;
                if server.status.is_some_and(|status| status.state == "Allocated") {
                    let annotations = server.object_meta.unwrap_or_default().annotations;
                    let seconds = annotations.get(JOIN_SECONDS).and_then(|text| text.parse().ok());
                    let time = Duration::from_secs(seconds.unwrap_or(USUAL_JOIN_SECONDS).into());
                    join_deadline = Some(Instant::now() + time);
                }
            }
            // The matchmaker's reply may have been lost, and only the game can tell.
            () = nobody_came, if join_deadline.is_some() && players.is_empty() => break,
            Ok((length, player)) = socket.recv_from(&mut datagram) => match datagram[..length].trim_ascii() {
                // The matchmaker has taken this player's seat already.
                b"JOIN" => {
                    players.insert(player);
                    socket.send_to(format!("Welcome. {} playing.\n", players.len()).as_bytes(), player).await.ok();
                }
                b"LEAVE" if players.remove(&player) => {
                    socket.send_to(b"Goodbye.\n", player).await.ok();
                    if players.is_empty() {
                        break;
                    }
                    // This lets a backfill have the seat.
                    if let Err(error) = sdk.beta().clone().decrement_counter("players", 1).await {
                        eprintln!("cannot free a seat: {error}");
                    }
                }
                _ => {}
            },
        }
    }
    sdk.shutdown().await?;
    Ok(())
}
