//! The certificates that the gateway depends on, and those that it has refused.

use std::time::SystemTime;

use jiff::Timestamp;
use muster_model::admin_api::{CertificateRole, CertificateStatus, RefusedClient};
use muster_net::{Expiry, ServerTls};

use crate::upstream::Clusters;

const MAX_LISTED: usize = 200;

/// The soonest to expire first.
pub(super) fn all(own: Option<&ServerTls>, clusters: &Clusters) -> Vec<CertificateStatus> {
    let mut all = of_policies(clusters);
    if let Some(tls) = own {
        all.extend(tls.expiry().map(|it| status(CertificateRole::Serving, it)));
        all.extend(tls.client_ca_expiries().into_iter().map(|it| status(CertificateRole::ClientCa, it)));
    }
    all.sort_by_key(|it| it.not_after);
    all.truncate(MAX_LISTED);
    all
}

/// For each policy and role, the first to expire among the policy's endpoints.
pub(super) fn of_policies(clusters: &Clusters) -> Vec<CertificateStatus> {
    let table = &clusters.planner.table;
    let named = table.namespaces.iter().flat_map(|(namespace, policies)| {
        policies
            .routes
            .iter()
            .map(move |it| (it, it.policy.as_ref().map(|name| format!("{namespace}/{name}"))))
    });
    let mut all = Vec::new();
    for (route, policy) in named.chain(table.local.iter().map(|route| (route, None))) {
        let checks = clusters.endpoints_of(route).filter_map(|it| it.handshakes.as_ref());
        let known =
            Vec::from_iter(checks.map(|it| it.expiries()).map(|it| [it.client, it.server_ca, it.server]));
        let roles = [CertificateRole::Client, CertificateRole::ServerCa, CertificateRole::Server];
        // The local agent is shown the serving certificate, which is listed by itself.
        for (n, role) in roles.into_iter().enumerate().skip(route.is_local.into()) {
            let soonest = known.iter().filter_map(|it| it[n].clone()).min_by_key(|it| it.not_after);
            let (cluster, policy) = (Some(route.cluster.to_string()), policy.clone());
            all.extend(soonest.map(|it| CertificateStatus { cluster, policy, ..status(role, it) }));
        }
    }
    all
}

pub(super) fn refused_clients(own: Option<&ServerTls>) -> Vec<RefusedClient> {
    let describe = |it: muster_net::RefusedClient| RefusedClient {
        subject: it.names.subject,
        issuer: it.names.issuer,
        count: it.count,
        address: it.address.to_string(),
        cause: it.cause,
        at: timestamp(it.at),
    };
    own.into_iter().flat_map(|tls| tls.refusals().clients()).map(describe).collect()
}

fn status(role: CertificateRole, Expiry { subject, not_before, not_after }: Expiry) -> CertificateStatus {
    let (not_before, not_after) = (timestamp(not_before), timestamp(not_after));
    CertificateStatus { role, cluster: None, policy: None, subject, not_before, not_after }
}

/// The last day of 9999, which stands for "never", is beyond a timestamp.
fn timestamp(time: SystemTime) -> Timestamp {
    time.try_into().unwrap_or(Timestamp::MAX)
}
