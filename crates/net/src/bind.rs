//! Opens the sockets that servers listen on.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, UdpSocket};

pub(crate) const BACKLOG: i32 = 4096;

pub fn bind_tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let (socket, address) = open(address, Type::STREAM)?;
    // On Windows this option would let two live processes share the port.
    socket.set_reuse_address(cfg!(unix))?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

pub fn bind_udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let (socket, address) = open(address, Type::DGRAM)?;
    socket.bind(&address.into())?;
    UdpSocket::from_std(socket.into())
}

/// `[::]` means every address of both families, or of IPv4 on a machine that has no IPv6.
fn open(address: SocketAddr, kind: Type) -> io::Result<(Socket, SocketAddr)> {
    let socket = match Socket::new(Domain::for_address(address), kind, None) {
        Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
            return open((Ipv4Addr::UNSPECIFIED, address.port()).into(), kind);
        }
        socket => socket?,
    };
    socket.set_nonblocking(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok((socket, address))
}

/// A socket of both families shows an IPv4 peer as `::ffff:192.0.2.1`.
pub(crate) fn canonical(peer: SocketAddr) -> SocketAddr {
    SocketAddr::new(peer.ip().to_canonical(), peer.port())
}
