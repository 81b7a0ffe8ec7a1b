//! Where players measure their latency to a region.

use std::fmt;
use std::str::FromStr;

use http::Uri;
use serde::{Deserialize, Serialize};

use crate::validation::quoted;

/// On a policy whose cluster reports no address of its own, or the wrong one.
pub const PING_ANNOTATION: &str = "muster.dev/ping";
/// Of one cluster.
pub const MAX_PING_ADDRESSES: usize = 8;
const MAX_BYTES: usize = 300;

/// Written `udp://HOST:PORT`, or as an HTTP URL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum PingAddress {
    /// `HOST:PORT`.
    Udp(String),
    /// The whole URL.
    Http(String),
}

/// The reply to `GET /regions`. Later releases only add fields.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RegionList {
    /// By name.
    pub regions: Vec<Region>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Region {
    /// The value of its policies' label `region`.
    pub name: String,
    /// Some cluster of it is up and not drained, and has a weight above 0.
    pub available: bool,
    /// `HOST:PORT` of each UDP echo.
    pub udp: Vec<String>,
    /// URLs.
    pub http: Vec<String>,
}

impl PingAddress {
    /// Separated by commas or white space.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let items = text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty());
        let addresses: Vec<_> =
            items.take(MAX_PING_ADDRESSES + 1).map(str::parse).collect::<Result<_, _>>()?;
        if addresses.len() > MAX_PING_ADDRESSES {
            return Err(format!("there are more than {MAX_PING_ADDRESSES} addresses"));
        }
        Ok(addresses)
    }
}

impl FromStr for PingAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |uri: Uri| {
            let authority = uri.authority()?.as_str().to_ascii_lowercase();
            let port = uri.port_u16().filter(|port| *port > 0);
            let host = uri.host().filter(|host| !host.is_empty())?;
            // Anything else there is a user's name, or a port that is no number.
            let length = host.len() + port.map_or(0, |port| 1 + port.to_string().len());
            let path = uri.path_and_query().map_or("/", |it| it.as_str());
            match uri.scheme_str()?.to_ascii_lowercase().as_str() {
                _ if authority.len() != length => None,
                "udp" if port.is_some() && path == "/" => Some(Self::Udp(authority)),
                scheme @ ("http" | "https") => Some(Self::Http(format!("{scheme}://{authority}{path}"))),
                _ => None,
            }
        };
        Some(text.trim())
            .filter(|text| text.len() <= MAX_BYTES && text.is_ascii())
            .and_then(|text| read(text.parse().ok()?))
            .ok_or_else(|| format!("expected udp://HOST:PORT or an http:// URL, not {}", quoted(text)))
    }
}

impl fmt::Display for PingAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Udp(authority) => write!(f, "udp://{authority}"),
            Self::Http(url) => f.write_str(url),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_people_write_them_or_refused() {
        let cases = [
            (" UDP://Ping.Example.com:50000/\r\n", Some("udp://ping.example.com:50000")),
            ("udp://[2001:db8::1]:7, http://192.0.2.1", Some("udp://[2001:db8::1]:7 http://192.0.2.1/")),
            ("https://a:8443/Ping?x=1,", Some("https://a:8443/Ping?x=1")),
            ("", Some("")),
            ("192.0.2.1:50000", None),
            ("udp://a", None),
            ("udp://a:0", None),
            ("udp://a:7/path", None),
            ("http://a:99999", None),
            ("http://user@a", None),
            ("http://:80", None),
            ("tcp://a:7", None),
            (&"udp://a:7 ".repeat(9), None),
        ];
        for (text, want) in cases {
            let written = |all: Vec<_>| Vec::from_iter(all.iter().map(PingAddress::to_string)).join(" ");
            assert_eq!(PingAddress::parse_list(text).ok().map(written).as_deref(), want, "{text}");
        }
    }
}
