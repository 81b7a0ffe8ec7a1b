//! Ports for servers that cannot pick their own, or that must come back on the same one.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::TcpSocket;

/// A port that refuses connections until a server listens on it.
pub struct ReservedPort {
    pub address: SocketAddr,
    _holder: Option<TcpSocket>,
}

impl ReservedPort {
    pub fn new() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        // Linux gives a bound port to nobody who asks for port 0, yet lets a server that names it
        // listen. Other systems would refuse that server too.
        Self { address: socket.local_addr().unwrap(), _holder: cfg!(target_os = "linux").then_some(socket) }
    }
}
