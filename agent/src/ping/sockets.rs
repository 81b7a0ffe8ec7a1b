//! Binds one port for both TCP and UDP.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, UdpSocket};

const BACKLOG: i32 = 1024;
/// For port 0: the TCP port that the system picks may be taken for UDP.
const TRIES: usize = 16;

pub(super) fn bind(mut address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    if address.ip() == Ipv6Addr::UNSPECIFIED && open(address, Type::DGRAM).is_err() {
        address.set_ip(Ipv4Addr::UNSPECIFIED.into());
    }
    for _ in 1..TRIES {
        match bind_both(address) {
            Err(error) if error.kind() == ErrorKind::AddrInUse && address.port() == 0 => {}
            outcome => return outcome,
        }
    }
    bind_both(address)
}

fn bind_both(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let tcp = open(address, Type::STREAM)?;
    tcp.set_reuse_address(true)?;
    tcp.bind(&address.into())?;
    tcp.listen(BACKLOG)?;
    let udp = open(address, Type::DGRAM)?;
    udp.bind(&tcp.local_addr()?)?;
    Ok((TcpListener::from_std(tcp.into())?, UdpSocket::from_std(udp.into())?))
}

fn open(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    socket.set_nonblocking(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    Ok(socket)
}
