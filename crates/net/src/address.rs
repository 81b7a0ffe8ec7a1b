//! Endpoints as people write them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use rustls::pki_types::{DnsName, ServerName};

/// A host and port to dial.
///
/// Parses `host`, `host:port`, IPv4, and bare or bracketed IPv6, each with an optional scheme.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    pub(crate) host: Host,
    pub(crate) port: u16,
    asks_plaintext: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Host {
    Ip(IpAddr),
    /// A valid DNS name, in lower case.
    Name(String),
}

/// The name by which an agent links: its cluster's. It is a valid DNS name, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkName(String);

/// How a gateway reaches a cluster: an [`Address`], or `link://NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EndpointAddress {
    Dialled(Address),
    Link(LinkName),
}

const LINK_SCHEME: &str = "link://";
const MAX_LINK_NAME: usize = 63;

/// Text that is not an [`Address`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not an address: {fault}")]
pub struct AddressError {
    text: String,
    fault: AddressErrorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum AddressErrorKind {
    #[error("the host is missing")]
    NoHost,
    #[error("the host must be a DNS name or an IP address")]
    Host,
    #[error("the port must be a number from 1 to 65535")]
    Port,
    #[error("the scheme must be https://, http://, grpc://, grpcs:// or dns:///")]
    Scheme,
    #[error("it must not have a path")]
    Path,
    #[error(
        "link:// goes only in a policy's allocationEndpoints, and cannot be dialled; give a host and port"
    )]
    Link,
    #[error(
        "a link's name is its agent's --cluster-name, with no port: up to 63 letters, digits, '-' and '.', \
         and not a number"
    )]
    LinkName,
}

impl LinkName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What the agent's certificate must name, unless a server name is given.
    pub fn as_host(&self) -> Address {
        Address { host: Host::Name(self.0.clone()), port: 443, asks_plaintext: false }
    }

    fn parse(name: &str) -> Option<Self> {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
        let is_valid = name.len() <= MAX_LINK_NAME && name.bytes().all(is_allowed) && !name.ends_with('.');
        (is_valid && DnsName::try_from(name).is_ok()).then(|| Self(name.into()))
    }
}

impl FromStr for LinkName {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        Self::parse(text).ok_or_else(|| AddressError { text: text.into(), fault: AddressErrorKind::LinkName })
    }
}

impl fmt::Display for LinkName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl EndpointAddress {
    pub fn dialled(&self) -> Option<&Address> {
        if let Self::Dialled(address) = self { Some(address) } else { None }
    }

    pub fn link(&self) -> Option<&LinkName> {
        if let Self::Link(name) = self { Some(name) } else { None }
    }

    /// The host that the server's certificate must name, unless a server name is given.
    pub fn host(&self) -> String {
        match self {
            Self::Dialled(Address { host: Host::Ip(ip), .. }) => ip.to_string(),
            Self::Dialled(Address { host: Host::Name(name), .. }) | Self::Link(LinkName(name)) => {
                name.clone()
            }
        }
    }
}

impl FromStr for EndpointAddress {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        match text.trim().to_ascii_lowercase().strip_prefix(LINK_SCHEME) {
            None => text.parse().map(Self::Dialled),
            Some(name) => LinkName::parse(name.trim_end_matches('/'))
                .map(Self::Link)
                .ok_or_else(|| AddressError { text: text.into(), fault: AddressErrorKind::LinkName }),
        }
    }
}

impl fmt::Display for EndpointAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dialled(address) => address.fmt(f),
            Self::Link(name) => write!(f, "{LINK_SCHEME}{name}"),
        }
    }
}

impl Address {
    /// Whether it was written with `http://`. The scheme never turns TLS off by itself.
    pub fn asks_plaintext(&self) -> bool {
        self.asks_plaintext
    }

    pub(crate) fn server_name(&self) -> ServerName<'static> {
        match &self.host {
            Host::Ip(ip) => ServerName::from(*ip),
            Host::Name(name) => {
                ServerName::try_from(name.clone()).expect("an Address holds a valid DNS name")
            }
        }
    }
}

impl FromStr for Address {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        parse(&text.trim().to_ascii_lowercase()).map_err(|fault| AddressError { text: text.into(), fault })
    }
}

fn parse(text: &str) -> Result<Address, AddressErrorKind> {
    let (rest, asks_plaintext) = match text.split_once("://") {
        None => (text, false),
        Some(("http", rest)) => (rest, true),
        Some(("https" | "grpc" | "grpcs", rest)) => (rest, false),
        Some(("dns", rest)) => (rest.strip_prefix('/').ok_or(AddressErrorKind::Scheme)?, false),
        Some(("link", _)) => return Err(AddressErrorKind::Link),
        Some(_) => return Err(AddressErrorKind::Scheme),
    };
    let authority = rest.trim_end_matches('/');
    if authority.contains('/') {
        return Err(AddressErrorKind::Path);
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, parse_port(port)?),
        _ => (authority, if asks_plaintext { 80 } else { 443 }),
    };
    Ok(Address { host: parse_host(host)?, port, asks_plaintext })
}

fn parse_host(host: &str) -> Result<Host, AddressErrorKind> {
    if host.is_empty() {
        Err(AddressErrorKind::NoHost)
    } else if let Some(inner) = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        inner.parse::<Ipv6Addr>().map(|ip| Host::Ip(ip.into())).map_err(|_| AddressErrorKind::Host)
    } else if let Ok(ip) = host.parse() {
        Ok(Host::Ip(ip))
    } else {
        DnsName::try_from(host).map(|_| Host::Name(host.into())).map_err(|_| AddressErrorKind::Host)
    }
}

fn parse_port(port: &str) -> Result<u16, AddressErrorKind> {
    port.parse().ok().filter(|&number| number != 0 && !port.starts_with('+')).ok_or(AddressErrorKind::Port)
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self { host: Host::Ip(address.ip()), port: address.port(), asks_plaintext: false }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Ip(ip) => write!(f, "{}", SocketAddr::new(*ip, self.port)),
            Host::Name(name) => write!(f, "{name}:{}", self.port),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_endpoints_as_people_write_them() {
        for (text, want, plaintext) in [
            ("eu.example.com", "eu.example.com:443", false),
            (" EU.Example.com:8443\r\n", "eu.example.com:8443", false),
            ("agent_1.svc.", "agent_1.svc.:443", false),
            ("192.0.2.1", "192.0.2.1:443", false),
            ("2001:db8::1", "[2001:db8::1]:443", false),
            ("::1", "[::1]:443", false),
            ("[2001:DB8::1]", "[2001:db8::1]:443", false),
            ("[::1]:9350", "[::1]:9350", false),
            ("HTTPS://agent/", "agent:443", false),
            ("Http://agent", "agent:80", true),
            ("http://[::1]:81/", "[::1]:81", true),
            ("grpc://agent:1", "agent:1", false),
            ("grpcs://agent", "agent:443", false),
            ("dns:///agent:65535", "agent:65535", false),
        ] {
            let address: Address = text.parse().unwrap();
            assert_eq!((address.to_string().as_str(), address.asks_plaintext()), (want, plaintext), "{text}");
        }
    }

    #[test]
    fn reads_links() {
        for (text, want) in [
            ("link://edge", Some("link://edge")),
            (" Link://EU-1.edge/\n", Some("link://eu-1.edge")),
            ("link", Some("link:443")),
            ("link://", None),
            ("link://edge:443", None),
            ("link://edge/a", None),
            ("link://a_b", None),
            ("link://edge.", None),
            ("link://192.0.2.1", None),
            (&format!("link://a.{}", "b".repeat(62)), None),
        ] {
            let read = text.parse::<EndpointAddress>().map(|it| it.to_string()).map_err(|error| error.fault);
            assert_eq!(read, want.map(String::from).ok_or(AddressErrorKind::LinkName), "{text}");
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (text, want) in [
            ("", AddressErrorKind::NoHost),
            ("https://", AddressErrorKind::NoHost),
            (":443", AddressErrorKind::NoHost),
            ("two words", AddressErrorKind::Host),
            ("user@agent", AddressErrorKind::Host),
            ("192.0.2.256", AddressErrorKind::Host),
            ("[agent]:1", AddressErrorKind::Host),
            ("[::1", AddressErrorKind::Host),
            ("a:1:2", AddressErrorKind::Host),
            ("agent:", AddressErrorKind::Port),
            ("agent:0", AddressErrorKind::Port),
            ("agent:+1", AddressErrorKind::Port),
            ("agent:65536", AddressErrorKind::Port),
            ("link://edge", AddressErrorKind::Link),
            ("ftp://agent", AddressErrorKind::Scheme),
            ("dns://resolver/agent", AddressErrorKind::Scheme),
            ("https://agent/gameserverallocation", AddressErrorKind::Path),
        ] {
            assert_eq!(text.parse::<Address>().unwrap_err().fault, want, "{text}");
        }
    }
}
