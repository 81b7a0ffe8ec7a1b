//! HAProxy as a plain HTTP/2 proxy with mutual TLS on both sides, to compare a gateway with. It logs no calls.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, ensure};
use muster_rig::{Authority, Process, ReservedPort, Scratch, Usage, eventually};
use tokio::net::TcpStream;

const PROGRAM: &str = "haproxy";

/// So that its lack shows before the other scenarios have run.
pub(crate) async fn check() -> anyhow::Result<()> {
    let output = tokio::process::Command::new(PROGRAM).arg("-v").output().await;
    let output = output.context("route needs haproxy on the PATH; use tests/run, which fetches it")?;
    ensure!(
        output.status.success(),
        "haproxy does not run: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}

pub(crate) struct Haproxy {
    process: Process,
    port: ReservedPort,
    _folder: Scratch,
}

impl Haproxy {
    pub(crate) async fn start(back_end: SocketAddr) -> Self {
        let (folder, port, authority) = (Scratch::new(), ReservedPort::new(), Authority::usual());
        for (name, identity) in [("server.pem", authority.server()), ("client.pem", authority.client())] {
            folder.write(name, identity.certificate + &identity.key);
        }
        folder.write("ca.crt", authority.certificate());
        let file = folder.write("haproxy.cfg", configuration(port.address, back_end));

        let mut command = Command::new(PROGRAM);
        let mut process =
            Process::spawn(PROGRAM, command.args(["-db", "-f"]).arg(file).current_dir(folder.path()));
        let listens = async || {
            process.assert_running();
            TcpStream::connect(port.address).await.is_ok()
        };
        eventually("HAProxy", listens, |listens| *listens).await;
        Self { process, port, _folder: folder }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        self.process.usage()
    }
}

fn configuration(front: SocketAddr, back_end: SocketAddr) -> String {
    format!(
        "\
global
    maxconn 256
listen allocation
    mode http
    timeout connect 30s
    timeout client 30s
    timeout server 30s
    http-reuse always
    bind {front} ssl crt server.pem ca-file ca.crt verify required alpn h2
    server only {back_end} ssl crt client.pem ca-file ca.crt verify required alpn h2
"
    )
}
