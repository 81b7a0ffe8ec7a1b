//! The SDK's two ports, and the kubelet's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use axum::Router;
use muster_net::{BindError, Listener, Security};
use tokio::net::TcpSocket;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy)]
pub(super) enum BindAddress {
    Loopbacks,
    All,
    One(IpAddr),
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "" => Ok(Self::All),
            _ if text.eq_ignore_ascii_case("localhost") => Ok(Self::Loopbacks),
            _ => (text.trim_matches(['[', ']']).parse().map(Self::One))
                .map_err(|_| "expected an IP address, localhost, or nothing for all interfaces"),
        }
    }
}

/// Serves until the process ends, and returns the port.
pub(super) async fn serve_sdk(host: BindAddress, port: u16, app: Router) -> Result<u16, BindError> {
    let (first, second) = match host {
        BindAddress::Loopbacks => (Ipv4Addr::LOCALHOST.into(), usable(Ipv6Addr::LOCALHOST)),
        BindAddress::All => (all_interfaces(), None),
        BindAddress::One(ip) => (ip, None),
    };
    let port = serve(bind(first, port).await?.patient(), app.clone());
    if let Some(ip) = second {
        serve(bind(ip, port).await?.patient(), app);
    }
    Ok(port)
}

/// Serves until the process ends, and returns the port.
pub(super) async fn serve_probes(port: u16, app: Router) -> Result<u16, BindError> {
    Ok(serve(bind(all_interfaces(), port).await?, app))
}

async fn bind(ip: IpAddr, port: u16) -> Result<Listener, BindError> {
    Listener::bind(SocketAddr::new(ip, port), Security::Insecure).await
}

fn serve(listener: Listener, app: Router) -> u16 {
    let port = listener.local_addr().port();
    tokio::spawn(listener.serve(app, CancellationToken::new()));
    port
}

/// `::` takes IPv4 connections as well.
fn all_interfaces() -> IpAddr {
    usable(Ipv6Addr::UNSPECIFIED).unwrap_or(Ipv4Addr::UNSPECIFIED.into())
}

/// Some machines have no IPv6.
fn usable(ip: Ipv6Addr) -> Option<IpAddr> {
    TcpSocket::new_v6().and_then(|socket| socket.bind((ip, 0).into())).is_ok().then_some(ip.into())
}
