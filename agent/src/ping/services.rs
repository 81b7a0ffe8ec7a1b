//! Finds the public ping addresses in Services, which may be Agones' own.

use std::net::Ipv6Addr;
use std::str::FromStr;
use std::sync::Arc;

use futures::stream::{self, StreamExt};
use k8s_openapi::api::core::v1::{Service, ServicePort};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client};
use muster_model::ping::{MAX_PING_ADDRESSES, PingAddress};
use muster_model::validation::is_dns_subdomain;
use tokio::sync::watch;

/// Written `NAME` or `NAMESPACE/NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ServiceName {
    namespace: Option<String>,
    name: String,
}

impl FromStr for ServiceName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let (namespace, name) = text.split_once('/').map_or((None, text), |(left, name)| (Some(left), name));
        if namespace.into_iter().chain([name]).all(|part| is_dns_subdomain(part) && !part.contains('.')) {
            return Ok(Self { namespace: namespace.map(Into::into), name: name.into() });
        }
        Err("expected NAME or NAMESPACE/NAME, such as agones-system/agones-ping-udp-service")
    }
}

/// Keeps `addresses` current. While a Service cannot be read, its last addresses stand.
pub async fn follow_services(
    client: Client,
    names: Vec<ServiceName>,
    addresses: watch::Sender<Arc<[PingAddress]>>,
) {
    let mut events = stream::select_all(names.iter().enumerate().map(|(index, service)| {
        let namespace = service.namespace.as_deref().unwrap_or(client.default_namespace());
        // By name, so that RBAC can allow just this one.
        let config = Config::default().fields(&format!("metadata.name={}", service.name));
        let api = Api::<Service>::namespaced(client.clone(), namespace);
        muster_kube::watch(api, config).map(move |event| (index, event))
    }));
    let mut known = vec![Vec::new(); names.len()];
    let mut listed = vec![None; names.len()];
    while let Some((index, event)) = events.next().await {
        let service = match event {
            Ok(Event::Apply(service)) => Some(service),
            Ok(Event::Delete(_)) => None,
            Ok(Event::InitDone) => listed[index].take(),
            Ok(Event::InitApply(service)) => {
                listed[index] = Some(service);
                continue;
            }
            Ok(Event::Init) => {
                listed[index] = None;
                continue;
            }
            // The watch logs it, and tries again.
            Err(_) => continue,
        };
        known[index] = service.as_ref().map(public_addresses).unwrap_or_default();
        let name = &names[index].name;
        match (service, &known[index][..]) {
            (None, _) => tracing::warn!(service = name, "the ping Service does not exist"),
            (_, []) => {
                tracing::info!(service = name, "the ping Service has no load balancer or external IP yet")
            }
            (_, [first, ..]) => tracing::info!(service = name, address = %first, "found the ping Service"),
        }
        addresses.send_replace(merged(&known).into());
    }
}

fn public_addresses(service: &Service) -> Vec<PingAddress> {
    let Some(spec) = &service.spec else { return Vec::new() };
    let ingress = service.status.as_ref().and_then(|it| it.load_balancer.as_ref()?.ingress.as_ref());
    // An IP first, since it spares each player a lookup.
    let balancers = ingress.into_iter().flatten().filter_map(|it| it.ip.as_ref().or(it.hostname.as_ref()));
    let hosts = balancers.chain(spec.external_ips.iter().flatten());
    let all = hosts.flat_map(|host| spec.ports.iter().flatten().filter_map(move |port| address(host, port)));
    all.take(MAX_PING_ADDRESSES).collect()
}

fn address(host: &str, port: &ServicePort) -> Option<PingAddress> {
    let is_https = [&port.name, &port.app_protocol].iter().any(|it| it.as_deref() == Some("https"));
    let scheme = match port.protocol.as_deref().unwrap_or("TCP") {
        "UDP" => "udp",
        "TCP" if is_https || port.port == 443 => "https",
        "TCP" => "http",
        _ => return None,
    };
    let host = if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.to_owned() };
    format!("{scheme}://{host}:{}", port.port).parse().ok()
}

/// Takes from each Service in turn, so that one with many addresses leaves room for the others.
fn merged(services: &[Vec<PingAddress>]) -> Vec<PingAddress> {
    let mut all = Vec::new();
    for address in (0..MAX_PING_ADDRESSES).flat_map(|n| services.iter().filter_map(move |it| it.get(n))) {
        if all.len() < MAX_PING_ADDRESSES && !all.contains(address) {
            all.push(address.clone());
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_service_gives_an_address_for_each_public_host_and_port() {
        let udp = json!({ "ports": [{ "port": 50000, "protocol": "UDP" }] });
        let cases = [
            (udp.clone(), json!([]), ""),
            (udp.clone(), json!([{ "ip": "192.0.2.1", "hostname": "a.example" }]), "udp://192.0.2.1:50000"),
            (udp, json!([{ "ip": "2001:db8::1" }, {}]), "udp://[2001:db8::1]:50000"),
            (
                json!({ "ports": [{ "port": 80 }, { "port": 443 }, { "port": 9, "protocol": "SCTP" }] }),
                json!([{ "hostname": "a.example" }]),
                "http://a.example:80/ https://a.example:443/",
            ),
            (
                json!({ "ports": [{ "port": 80 }], "externalIPs": ["192.0.2.2"] }),
                json!([]),
                "http://192.0.2.2:80/",
            ),
        ];
        for (spec, ingress, want) in cases {
            let service = json!({ "spec": spec, "status": { "loadBalancer": { "ingress": ingress } } });
            let found = public_addresses(&serde_json::from_value(service).unwrap());
            assert_eq!(found, PingAddress::parse_list(want).unwrap());
        }
    }

    #[test]
    fn every_service_has_a_place_within_the_limit() {
        let many = Vec::from_iter((1..=8).map(|n| PingAddress::Udp(format!("a:{n}"))));
        let one = vec![PingAddress::Http("http://a/".into())];
        let all = merged(&[many.clone(), many.clone(), one.clone()]);
        assert_eq!(all, [&many[..1], &one[..], &many[1..7]].concat());
    }

    #[test]
    fn names_are_read_with_or_without_a_namespace() {
        for (text, want) in
            [("ping", true), (" a/ping", true), ("", false), ("a/b/c", false), ("ping.a", false)]
        {
            assert_eq!(text.parse::<ServiceName>().is_ok(), want, "{text}");
        }
    }
}
