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
            ("ftp://agent", AddressErrorKind::Scheme),
            ("dns://resolver/agent", AddressErrorKind::Scheme),
            ("https://agent/gameserverallocation", AddressErrorKind::Path),
        ] {
            assert_eq!(text.parse::<Address>().unwrap_err().fault, want, "{text}");
        }
    }
}
