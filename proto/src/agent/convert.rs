//! One report on the wire. Readers give `None` for a malformed message.

use std::sync::Arc;
use std::time::Duration;

use muster_model::attempt::{Issuer, KEY_LIFETIME, Scope, StoredKey};
use muster_model::capacity::Summary;
use muster_model::demand::{MAX_SCALABLE_FLEETS, ScalableFleet};
use muster_model::digest::Digest;
use muster_model::ping::{MAX_PING_ADDRESSES, PingAddress};
use muster_model::report::{
    AdvertisedCa, AgentId, AgentInfo, AgentProblem, MAX_ADVERTISED_CAS, MAX_UNHEALTHY_SETS, Report,
    UnhealthyServers,
};
use muster_model::validation::is_dns_subdomain;

use super::attempts::{optional_from, optional_to, pending_from, pending_to};
use super::capacity::{group_from, group_to, in_use_from, in_use_to};
use super::shortages::{shortages_from, shortages_to};
use crate::generated::agent as pb;

/// As long as a `--cluster-name` can be.
const MAX_NAME_BYTES: usize = 63;
const MAX_DETAIL_BYTES: usize = 300;

pub(super) fn report_to(report: &Report) -> pb::Report {
    let keys = report.keys.iter().map(|(key, left)| pb::HeldKey {
        key: key.hash.as_bytes().into(),
        issuer: optional_to(key.issuer.map(|it| it.0)),
        milliseconds_left: left.as_millis().try_into().unwrap_or(u32::MAX),
    });
    let (problem, detail) = match &report.problem {
        None | Some(AgentProblem::Stalled) => (pb::Problem::Stalled, ""),
        Some(AgentProblem::WritesRefused(detail)) => (pb::Problem::WritesRefused, &**detail),
        Some(AgentProblem::StaleWatch) => (pb::Problem::StaleWatch, ""),
        Some(AgentProblem::CallerDenied(name)) => (pb::Problem::CallerDenied, &**name),
    };
    pb::Report {
        can_write: report.problem.is_none(),
        problem: problem.into(),
        problem_detail: cut(detail, MAX_DETAIL_BYTES).into(),
        scope: report.scope.0.as_bytes().into(),
        capacity: report.capacity.as_ref().map(|summary| pb::Capacity {
            groups: summary.groups.iter().map(group_to).collect(),
            overflowed: summary.overflowed,
            in_use: summary.in_use.iter().cloned().map(in_use_to).collect(),
        }),
        capacity_change: None,
        keys: keys.collect(),
        more_keys: report.more_keys,
        callers_file_broken: report.callers_file_broken,
        agent_id: optional_to(report.agent.as_ref().map(|agent| agent.id.0)),
        cluster_name: report.agent.as_ref().map(|agent| agent.name.to_string()).unwrap_or_default(),
        releases: report.releases.iter().map(pending_to).collect(),
        scalable: report.scalable.as_deref().map(scalable_to),
        ping: report.ping.as_deref().map(ping_to),
        unhealthy: report.unhealthy.as_deref().map(unhealthy_to),
        shortages: report.shortages.as_deref().map(shortages_to),
        cas: report.cas.as_deref().map(cas_to),
    }
}

pub(super) fn report_from(report: pb::Report) -> Option<Report> {
    let keys = report.keys.iter().map(|held| {
        let left = Duration::from_millis(held.milliseconds_left.into()).min(2 * KEY_LIFETIME);
        let issuer = optional_from(&held.issuer)?.map(Issuer);
        Some((StoredKey { hash: Digest::from_bytes(&held.key)?, issuer }, left))
    });
    let name = cut(&report.cluster_name, MAX_NAME_BYTES);
    let problem = (!report.can_write).then(|| match report.problem() {
        pb::Problem::Stalled => AgentProblem::Stalled,
        pb::Problem::WritesRefused => {
            AgentProblem::WritesRefused(cut(&report.problem_detail, MAX_DETAIL_BYTES).into())
        }
        pb::Problem::StaleWatch => AgentProblem::StaleWatch,
        pb::Problem::CallerDenied => {
            AgentProblem::CallerDenied(cut(&report.problem_detail, MAX_DETAIL_BYTES).into())
        }
    });
    Some(Report {
        agent: optional_from(&report.agent_id)?.map(|id| AgentInfo { id: AgentId(id), name: name.into() }),
        releases: report.releases.into_iter().map(pending_from).collect::<Option<_>>()?,
        problem,
        scope: Scope(Digest::from_bytes(&report.scope)?),
        keys: keys.collect::<Option<_>>()?,
        capacity: report.capacity.map(|pb::Capacity { groups, overflowed, in_use }| {
            let groups = groups.into_iter().map(group_from).collect();
            Arc::new(Summary { groups, overflowed, in_use: in_use.into_iter().map(in_use_from).collect() })
        }),
        more_keys: report.more_keys,
        callers_file_broken: report.callers_file_broken,
        scalable: report.scalable.map(scalable_from),
        ping: report.ping.map(ping_from),
        unhealthy: report.unhealthy.map(unhealthy_from),
        shortages: report.shortages.map(shortages_from),
        cas: report.cas.map(cas_from),
    })
}

fn scalable_to(fleets: &[ScalableFleet]) -> pb::ScalableFleets {
    let fleets = fleets.iter().map(|fleet| pb::ScalableFleet {
        name: fleet.name.clone(),
        max_replicas: fleet.max_replicas,
        fresh: Some(group_to(&fleet.fresh)),
    });
    pb::ScalableFleets { fleets: fleets.collect() }
}

/// A malformed one is left out, since it is no reason to lose the cluster's health and capacity.
fn scalable_from(scalable: pb::ScalableFleets) -> Arc<[ScalableFleet]> {
    let fleets = scalable.fleets.into_iter().filter_map(|pb::ScalableFleet { name, max_replicas, fresh }| {
        let fresh = fresh.filter(|fresh| is_dns_subdomain(&fresh.namespace) && is_dns_subdomain(&name))?;
        Some(ScalableFleet { name, max_replicas, fresh: group_from(fresh) })
    });
    fleets.take(MAX_SCALABLE_FLEETS).collect()
}

fn cas_to(cas: &[AdvertisedCa]) -> pb::CertificateAuthorities {
    pb::CertificateAuthorities { certificates: cas.iter().map(|ca| ca.der().into()).collect() }
}

fn cas_from(cas: pb::CertificateAuthorities) -> Arc<[AdvertisedCa]> {
    cas.certificates.into_iter().filter_map(AdvertisedCa::new).take(MAX_ADVERTISED_CAS).collect()
}

fn ping_to(addresses: &[PingAddress]) -> pb::PingAddresses {
    pb::PingAddresses { addresses: addresses.iter().map(PingAddress::to_string).collect() }
}

fn ping_from(ping: pb::PingAddresses) -> Arc<[PingAddress]> {
    ping.addresses.iter().filter_map(|text| text.parse().ok()).take(MAX_PING_ADDRESSES).collect()
}

fn unhealthy_to(sets: &[UnhealthyServers]) -> pb::UnhealthySets {
    let set = |UnhealthyServers { namespace, labels, count, in_match }| pb::UnhealthyServers {
        namespace,
        labels,
        count,
        in_match,
    };
    pb::UnhealthySets { sets: sets.iter().cloned().map(set).collect() }
}

fn unhealthy_from(unhealthy: pb::UnhealthySets) -> Arc<[UnhealthyServers]> {
    let set = |pb::UnhealthyServers { namespace, labels, count, in_match }| UnhealthyServers {
        namespace,
        labels,
        count,
        in_match,
    };
    unhealthy.sets.into_iter().take(MAX_UNHEALTHY_SETS).map(set).collect()
}

fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

#[cfg(test)]
mod tests {
    use muster_model::attempt::{AttemptId, ClusterRef, PendingRelease};
    use muster_model::capacity::{Availability, Census, Group};
    use muster_model::strategies;
    use proptest::prelude::*;
    use prost::Message;

    use super::*;

    fn pending() -> PendingRelease {
        let cluster = ClusterRef::by_name("default", "east");
        PendingRelease { attempt: AttemptId([1; 16]), cluster, agent: Some(cluster) }
    }

    fn scalable(name: &str) -> ScalableFleet {
        let fresh = Group { namespace: "games".into(), count: 1, ..Group::default() };
        ScalableFleet { name: name.into(), max_replicas: 9, fresh }
    }

    #[test]
    fn scalable_fleets_that_are_malformed_or_too_many_are_left_out() {
        let good = Vec::from_iter((0..=MAX_SCALABLE_FLEETS).map(|n| scalable(&format!("fleet-{n}"))));
        let mut message = scalable_to(&[&[scalable("bare"), scalable("No Name")], &good[..]].concat());
        message.fleets[0].fresh = None;
        assert_eq!(*scalable_from(message), good[..MAX_SCALABLE_FLEETS]);
    }

    proptest! {
        #![proptest_config(strategies::seeded(64))]

        #[test]
        fn a_report_survives_the_wire_and_a_damaged_one_is_refused_or_usable(
            servers in prop::collection::vec(strategies::server(), 0..6),
            selector in strategies::selector(),
            edits in prop::collection::vec(strategies::damage("\0 \x01 \x7f \x0a\0 \x22\0"), 8),
        ) {
            let mut census = Census::default();
            servers.iter().for_each(|server| census.add("games", server, Availability::Available));
            let report = Report {
                problem: Some(AgentProblem::WritesRefused("frozen".into())),
                scope: Scope::of("gateway"),
                capacity: Some(Arc::new(census.summary())),
                keys: vec![(StoredKey { hash: Digest::of(&[]), issuer: Some(Issuer(Digest::of(&[]))) }, Duration::from_secs(5))],
                agent: Some(AgentInfo { id: AgentId(Digest::of(&[])), name: "east".into() }),
                releases: vec![pending()],
                more_keys: true,
                callers_file_broken: true,
                scalable: Some([scalable("racing")].into()),
                ping: Some(["udp://192.0.2.1:50000".parse().unwrap()].into()),
                unhealthy: Some([UnhealthyServers { count: 2, in_match: 1, ..Default::default() }].into()),
                shortages: Some([].into()),
                cas: Some([AdvertisedCa::new(vec![48]).unwrap()].into()),
            };
            let bytes = report_to(&report).encode_to_vec();
            prop_assert_eq!(report_from(Message::decode(&bytes[..]).unwrap()), Some(report));

            for damaged in edits.iter().map(|edit| edit.to(&bytes)) {
                let Some(read) = pb::Report::decode(&damaged[..]).ok().and_then(report_from) else { continue };
                prop_assert!(read.keys.iter().all(|(_, left)| *left <= 2 * KEY_LIFETIME));
                if let Some(summary) = read.capacity.as_ref().filter(|it| !it.overflowed) {
                    let may_match = summary.may_match("games", std::slice::from_ref(&selector));
                    prop_assert!(!may_match || summary.groups.iter().any(|group| group.state == selector.state));
                }
                prop_assert_eq!(report_from(report_to(&read)), Some(read));
            }
        }
    }
}
