//! Binds one port for both TCP and UDP.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;

use muster_net::{bind_tcp, bind_udp};
use tokio::net::{TcpListener, UdpSocket};

/// For port 0: the TCP port that the system picks may be taken for UDP.
const TRIES: usize = 16;

pub(super) fn bind(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    for _ in 1..TRIES {
        match bind_both(address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && address.port() == 0 => {}
            outcome => return outcome,
        }
    }
    bind_both(address)
}

fn bind_both(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let tcp = bind_tcp(address)?;
    let udp = bind_udp(tcp.local_addr()?)?;
    Ok((tcp, udp))
}
