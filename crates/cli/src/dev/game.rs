//! The demo's game. There are many of it, so it has one thread and no async runtime.

use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use serde_json::Value;

use muster_process::flags::patience;

const PING_INTERVAL: Duration = Duration::from_secs(5);
const SDK_LIMIT: Duration = Duration::from_secs(30);
const LONGEST_REPLY: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1")]
    ip: IpAddr,
    /// The UDP port to listen on
    #[arg(long)]
    port: u16,
    /// The region to name in each answer
    #[arg(long)]
    region: String,
    /// How long a match may go without a datagram
    #[arg(long, default_value = "2m", value_parser = patience)]
    idle: Duration,
    /// Where the SDK server takes REST calls
    #[arg(long, env = "AGONES_SDK_HTTP_PORT")]
    sdk_port: u16,
}

pub fn play(args: &Args) -> anyhow::Result<()> {
    let socket = UdpSocket::bind((args.ip, args.port))
        .with_context(|| format!("cannot listen on UDP port {}", args.port))?;
    let interval = PING_INTERVAL.min(args.idle);
    let sdk = Sdk { port: args.sdk_port };
    let server = sdk.game_server()?;
    let who = format!("{} in {}", server["object_meta"]["name"].as_str().unwrap_or_default(), args.region);
    sdk.post("ready")?;

    // `active_at` is set once there is a match.
    let (mut next_ping, mut active_at) = (Instant::now() + interval, None::<Instant>);
    let mut datagram = [0; 1500];
    while active_at.is_none_or(|at| at.elapsed() < args.idle) {
        let Some(wait) = next_ping.checked_duration_since(Instant::now()).filter(|it| !it.is_zero()) else {
            next_ping = Instant::now() + interval;
            // A lost ping is made good by the next.
            sdk.post("health").ok();
            if active_at.is_none() && sdk.game_server().is_ok_and(|it| it["status"]["state"] == "Allocated") {
                active_at = Some(Instant::now());
            }
            continue;
        };
        socket.set_read_timeout(Some(wait))?;
        let Ok((length, player)) = socket.recv_from(&mut datagram) else { continue };
        if datagram[..length].trim_ascii().eq_ignore_ascii_case(b"EXIT") {
            socket.send_to(format!("Goodbye from {who}.\n").as_bytes(), player).ok();
            break;
        }
        socket.send_to(format!("Hello from {who}. Send EXIT to end the match.\n").as_bytes(), player).ok();
        active_at = active_at.map(|_| Instant::now());
    }
    sdk.post("shutdown")
}

struct Sdk {
    port: u16,
}

impl Sdk {
    fn post(&self, path: &str) -> anyhow::Result<()> {
        self.call("POST", path, "{}").map(drop)
    }

    fn game_server(&self) -> anyhow::Result<Value> {
        self.call("GET", "gameserver", "")
    }

    /// In HTTP/1.0, whose reply is simply all that comes before the connection closes.
    fn call(&self, method: &str, path: &str, body: &str) -> anyhow::Result<Value> {
        let mut stream =
            TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).context("cannot reach the SDK server")?;
        stream.set_read_timeout(Some(SDK_LIMIT))?;
        let request = format!("{method} /{path} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes())?;
        let mut reply = String::new();
        stream.take(LONGEST_REPLY).read_to_string(&mut reply)?;
        let (head, body) = reply.split_once("\r\n\r\n").unwrap_or_default();
        ensure!(head.split(' ').nth(1) == Some("200"), "the SDK server refused /{path}: {body}");
        Ok(serde_json::from_str(body)?)
    }
}
