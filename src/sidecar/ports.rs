//! The SDK's two ports, and the kubelet's.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use axum::Router;
use muster_net::{BindError, Listener, Security};
use tokio_util::sync::CancellationToken;

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const ALL_INTERFACES: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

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
        BindAddress::Loopbacks => {
            let mut usable = LOOPBACKS.into_iter().filter(|ip| is_usable(*ip));
            (usable.next().unwrap_or(LOOPBACKS[0]), usable.next())
        }
        BindAddress::All => (ALL_INTERFACES, None),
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
    Ok(serve(bind(ALL_INTERFACES, port).await?, app))
}

async fn bind(ip: IpAddr, port: u16) -> Result<Listener, BindError> {
    Listener::bind(SocketAddr::new(ip, port), Security::Insecure).await
}

fn serve(listener: Listener, app: Router) -> u16 {
    let port = listener.local_addr().port();
    tokio::spawn(listener.serve(app, CancellationToken::new()));
    port
}

/// A machine may have only one of the two families.
fn is_usable(ip: IpAddr) -> bool {
    muster_net::bind_tcp((ip, 0).into()).is_ok()
}
