//! The checks that keep one cluster from posing as another over a link.
//!
//! A dialled endpoint is told apart by its address too. Anyone can announce a link's name, so there the
//! certificate is the only proof.

use std::collections::{BTreeSet, HashMap};

use muster_net::{Certificate, ClientSecurity, EndpointAddress};

use super::configuration::{Configuration, Name, PolicyDocument};
use super::credentials::{SERVER_CA, decode_base64};
use super::policy::{PLAINTEXT, Policy, SERVER_NAME, Target, annotation};

/// Stands for the system's CAs among the hashes of keys.
const SYSTEM_ROOTS: &str = "system";

/// Who can reach this gateway's link port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LinkPort {
    Closed,
    Loopback,
    Open,
}

type Checked<'a> = (&'a Name, &'a PolicyDocument, Result<Policy, String>);

/// One endpoint of a policy, and the name that its certificate must have.
struct Expected<'a> {
    position: usize,
    endpoint: &'a EndpointAddress,
    cluster: &'a str,
    server_name: String,
}

/// Breaks each policy that has a link which this gateway cannot accept safely.
pub(crate) fn check_links(policies: &mut [Checked<'_>], configuration: &Configuration, port: LinkPort) {
    for (_, _, policy) in policies.iter_mut() {
        if let Some(problem) = policy.as_ref().ok().and_then(|policy| port_problem(policy, port)) {
            *policy = Err(problem);
        }
    }
    for (position, problem) in look_alikes(policies, configuration) {
        policies[position].2 = Err(problem);
    }
}

fn port_problem(policy: &Policy, port: LinkPort) -> Option<String> {
    let Target::Remote(endpoints, security) = &policy.target else { return None };
    let link = endpoints.iter().find(|endpoint| endpoint.link().is_some())?;
    match (port, security) {
        (LinkPort::Closed, _) => {
            Some(format!("it has the endpoint {link}, and the gateway has no --link-listen"))
        }
        (LinkPort::Open, ClientSecurity::Plaintext) => Some(format!(
            "with {PLAINTEXT}, anyone who reaches the link port could pose as {link}; use TLS, or a loopback \
             address for --link-listen"
        )),
        _ => None,
    }
}

/// A link that expects its own name is never the one at fault, so no other policy can break it.
fn look_alikes(policies: &[Checked<'_>], configuration: &Configuration) -> Vec<(usize, String)> {
    let expected = Vec::from_iter(policies.iter().enumerate().flat_map(expectations));
    let renamed =
        expected.iter().filter(|it| it.endpoint.link().is_some_and(|name| name.as_str() != it.server_name));
    let renamed = Vec::from_iter(renamed);
    let names = BTreeSet::from_iter(renamed.iter().map(|it| &it.server_name));

    let mut authorities = HashMap::new();
    let mut seen = BTreeSet::new();
    let mut alike = HashMap::<_, Vec<&Expected<'_>>>::new();
    for it in expected.iter().filter(|it| names.contains(&it.server_name)) {
        let (name, document, _) = &policies[it.position];
        for key in authorities
            .entry(it.position)
            .or_insert_with(|| trusted_keys(name, document, configuration))
            .iter()
        {
            // Once for each cluster, however many policies it has.
            let cluster = it.endpoint.link().ok_or(it.cluster);
            if seen.insert((&it.server_name, key.clone(), cluster)) {
                alike.entry((&it.server_name, key.clone())).or_default().push(it);
            }
        }
    }
    let problem = |link: &&Expected<'_>| {
        let groups = authorities[&link.position].iter().map(|key| &alike[&(&link.server_name, key.clone())]);
        let other = groups.flatten().find(|other| !other.is_same_cluster(link))?;
        let [own, theirs] = [link, other].map(|it| policies[it.position].0);
        // Its callers read this too.
        let rival = match own.namespace == theirs.namespace {
            true => format!("{} of policy {theirs}", other.endpoint),
            false => "a cluster of another namespace".into(),
        };
        let problem = format!(
            "{rival} has the same CA and server name ({}), so it could pose as {}; give each cluster's \
             certificate a name of its own, and put that in {SERVER_NAME}",
            link.server_name, link.endpoint
        );
        Some((link.position, problem))
    };
    renamed.iter().filter_map(problem).collect()
}

impl Expected<'_> {
    /// A cluster may be both dialled and linked, as when it moves from one to the other.
    fn is_same_cluster(&self, link: &Self) -> bool {
        match self.endpoint {
            EndpointAddress::Link(_) => self.endpoint == link.endpoint,
            EndpointAddress::Dialled(_) => self.cluster == link.cluster,
        }
    }
}

fn expectations<'a>((position, (_, document, policy)): (usize, &'a Checked<'_>)) -> Vec<Expected<'a>> {
    let Ok(Policy { target: Target::Remote(endpoints, ClientSecurity::Tls(_)), cluster, .. }) = policy else {
        return Vec::new();
    };
    let expect = |endpoint: &'a EndpointAddress| {
        let name = annotation(document, SERVER_NAME).map_or_else(|| endpoint.host(), str::to_ascii_lowercase);
        Expected { position, endpoint, cluster, server_name: name.trim_end_matches('.').into() }
    };
    endpoints.iter().map(expect).collect()
}

fn trusted_keys(name: &Name, document: &PolicyDocument, configuration: &Configuration) -> Vec<String> {
    let secret = document.secret(name).and_then(|secret| configuration.secrets.get(&secret)?.as_ref().ok());
    let spec = document.spec.as_ref().ok();
    let in_policy = spec.and_then(|spec| decode_base64(spec.connection_info.server_ca.as_deref()?));
    let bundles = in_policy.iter().chain(secret.and_then(|data| data.get(SERVER_CA)));
    let keys = Vec::from_iter(bundles.flat_map(|pem| Certificate::keys_in(pem)));
    if keys.is_empty() { vec![SYSTEM_ROOTS.into()] } else { keys }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Credentials;

    #[test]
    fn a_link_needs_a_port_and_in_plaintext_one_on_loopback() {
        let cases = [
            ("link://edge", LinkPort::Closed, Some("no --link-listen")),
            ("link://edge", LinkPort::Loopback, None),
            ("link://edge", LinkPort::Open, Some("could pose as link://edge")),
            ("edge:80", LinkPort::Closed, None),
            ("edge:80", LinkPort::Open, None),
        ];
        for (endpoint, port, want) in cases {
            let text = format!(
                "kind: GameServerAllocationPolicy\nmetadata: {{name: a, annotations: {{{PLAINTEXT}: 'true'}}}}\n\
                 spec: {{priority: 1, weight: 1, connectionInfo: {{namespace: a, allocationEndpoints: ['{endpoint}']}}}}"
            );
            let configuration: Configuration = text.parse().unwrap();
            let (name, document) = configuration.policies.first_key_value().unwrap();
            let policy = Policy::check(name, document, false, &mut Credentials::new(&configuration.secrets));
            let problem = port_problem(&policy.unwrap(), port);
            assert_eq!(
                problem.map(|it| it.contains(want.unwrap())),
                want.map(|_| true),
                "{endpoint} {port:?}"
            );
        }
    }
}
