//! Parsers for the values that several commands take.

use std::net::SocketAddr;
use std::time::Duration;

use muster_model::validation::is_dns_subdomain;

/// Takes `IP:PORT`, `localhost:PORT` and `:PORT`. The last is `[::]:PORT`, which is every IPv4 and IPv6 address.
pub fn listen_address(text: &str) -> Result<SocketAddr, String> {
    let text = match text.split_once(':') {
        Some(("", port)) => format!("[::]:{port}"),
        Some((host, port)) if host.eq_ignore_ascii_case("localhost") => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    text.parse().map_err(|_| "expected an IP address and a port, such as 0.0.0.0:8443 or [::]:8443".into())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= Duration::from_secs(3600) => Ok(duration),
        Ok(_) => Err("the most allowed is 1h".into()),
        Err(error) => Err(error.to_string()),
    }
}

/// Agents report four times a second, so a shorter timeout would mark a healthy one as down.
pub fn liveness_timeout(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|time| time.as_millis() >= 500)
        .ok_or_else(|| "the least allowed is 500ms".into())
}

pub fn positive(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "it must be above 0".into())
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    if is_dns_subdomain(text) && !text.contains('.') {
        Ok(text.into())
    } else {
        Err("expected one namespace's name")
    }
}
