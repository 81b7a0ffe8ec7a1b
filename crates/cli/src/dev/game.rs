//! The demo's game: it answers datagrams, and calls the SDK over REST.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, ensure};
use http::Request;
use muster_process::flags::liveness_timeout;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};

const PING_INTERVAL: Duration = Duration::from_secs(5);
const SDK_LIMIT: Duration = Duration::from_secs(30);

/// A later flag wins, so that `muster dev` can add its own to a manifest's.
#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    ip: IpAddr,
    /// The UDP port to listen on
    #[arg(long)]
    port: u16,
    /// The region to name in each answer
    #[arg(long, env = "MUSTER_REGION")]
    region: String,
    /// How long a match may go without a datagram
    #[arg(long, default_value = "2m", value_parser = liveness_timeout)]
    idle: Duration,
    /// Where the SDK server takes REST calls
    #[arg(long, env = "AGONES_SDK_HTTP_PORT")]
    sdk_port: u16,
}

pub async fn play(args: &Args) -> anyhow::Result<()> {
    let socket = muster_net::bind_udp((args.ip, args.port).into())
        .with_context(|| format!("cannot listen on UDP port {}", args.port))?;
    let interval = PING_INTERVAL.min(args.idle);
    let sdk = Sdk::find(args.sdk_port).await?;
    let server = sdk.game_server().await?;
    let who = format!("{} in {}", server["object_meta"]["name"].as_str().unwrap_or_default(), args.region);
    sdk.post("ready").await?;

    let mut next_ping = Instant::now() + interval;
    // Set once there is a match.
    let mut active_at = None::<Instant>;
    let mut datagram = [0; 1500];
    while active_at.is_none_or(|at| at.elapsed() < args.idle) {
        if Instant::now() >= next_ping {
            next_ping = Instant::now() + interval;
            // The next ping makes up for a lost one.
            sdk.post("health").await.ok();
            if active_at.is_none()
                && sdk.game_server().await.is_ok_and(|it| it["status"]["state"] == "Allocated")
            {
                active_at = Some(Instant::now());
            }
        }
        let Ok(Ok((length, player))) = timeout_at(next_ping, socket.recv_from(&mut datagram)).await else {
            continue;
        };
        let word = datagram[..length].trim_ascii();
        ensure!(!word.eq_ignore_ascii_case(b"CRASH"), "{who} was told to crash");
        if word.eq_ignore_ascii_case(b"EXIT") {
            socket.send_to(format!("Goodbye from {who}.\n").as_bytes(), player).await.ok();
            break;
        }
        socket
            .send_to(format!("Hello from {who}. Send EXIT to end the match.\n").as_bytes(), player)
            .await
            .ok();
        active_at = active_at.map(|_| Instant::now());
    }
    sdk.post("shutdown").await
}

struct Sdk {
    address: SocketAddr,
}

impl Sdk {
    async fn find(port: u16) -> anyhow::Result<Self> {
        let loopbacks: [SocketAddr; 2] =
            [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
        let stream = TcpStream::connect(&loopbacks[..]).await.context("cannot reach the SDK server")?;
        Ok(Self { address: stream.peer_addr()? })
    }

    async fn post(&self, path: &str) -> anyhow::Result<()> {
        self.call(Request::post(format!("/{path}")).body("{}".into())?).await.map(drop)
    }

    async fn game_server(&self) -> anyhow::Result<Value> {
        self.call(Request::get("/gameserver").body(String::new())?).await
    }

    async fn call(&self, request: Request<String>) -> anyhow::Result<Value> {
        let path = request.uri().clone();
        let call = crate::http1::send(self.address, request);
        let (status, body) = timeout(SDK_LIMIT, call).await?.context("cannot reach the SDK server")?;
        ensure!(status.is_success(), "the SDK server refused {path}: {}", String::from_utf8_lossy(&body));
        Ok(serde_json::from_slice(&body)?)
    }
}
