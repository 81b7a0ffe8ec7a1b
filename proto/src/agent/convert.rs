//! Between the protocol's messages and the model. Readers give `None` for a malformed message.

use std::sync::Arc;
use std::time::Duration;

use muster_model::attempt::{
    Attempt, AttemptId, Backup, ClusterRef, Delivery, Issuer, KEY_LIFETIME, Keyed, PendingRelease, Release,
    Scope, StoredKey,
};
use muster_model::capacity::{Change, CounterRange, Group, InUse, Range, Summary};
use muster_model::demand::{MAX_SCALABLE_FLEETS, ScalableFleet};
use muster_model::digest::Digest;
use muster_model::flow::Flow;
use muster_model::ping::{MAX_PING_ADDRESSES, PingAddress};
use muster_model::report::{AgentId, AgentInfo, AgentProblem, MAX_UNHEALTHY_SETS, Report, UnhealthyServers};
use muster_model::request::WantedState;
use muster_model::validation::is_dns_subdomain;
use prost::Message;

use super::shortages::{shortages_from, shortages_to};
use crate::generated::agent as pb;
use crate::generated::agent::backup_request::Change as BackupChange;
use crate::generated::agent::release_response::Outcome;

/// As long as a `--cluster-name` can be.
const MAX_NAME_BYTES: usize = 63;
const MAX_DETAIL_BYTES: usize = 300;

pub(crate) fn attempt_to_bytes(attempt: &Attempt) -> Vec<u8> {
    let key = attempt.key.map(|keyed| pb::Key {
        key: keyed.key.as_bytes().into(),
        request: keyed.request.as_bytes().into(),
        replay_only: keyed.replay_only,
        issuer: optional_to(keyed.issuer.map(|it| it.0)),
    });
    let message = pb::Attempt {
        id: attempt.id.0.into(),
        key,
        forwarded_for: optional_to(attempt.forwarded_for.map(|it| it.0)),
        delivery: attempt.delivery.map(|it| it.0),
        replaces: attempt.replaces.iter().map(pending_to).collect(),
        max_queue_ms: attempt.max_queue.map(|it| it.as_millis().try_into().unwrap_or(u32::MAX)),
        flow: attempt.flow.0,
    };
    message.encode_to_vec()
}

pub(crate) fn attempt_from_bytes(bytes: &[u8]) -> Option<Attempt> {
    let pb::Attempt { id, key, forwarded_for, delivery, replaces, max_queue_ms, flow } =
        Message::decode(bytes).ok()?;
    let key = match key {
        Some(pb::Key { key, request, replay_only, issuer }) => Some(Keyed {
            key: Digest::from_bytes(&key)?,
            issuer: optional_from(&issuer)?.map(Issuer),
            request: Digest::from_bytes(&request)?,
            replay_only,
        }),
        None => None,
    };
    Some(Attempt {
        id: AttemptId(id.try_into().ok()?),
        key,
        forwarded_for: optional_from(&forwarded_for)?.map(Scope),
        delivery: delivery.map(Delivery),
        flow: Flow(flow),
        max_queue: max_queue_ms.map(|it| Duration::from_millis(it.into())),
        replaces: replaces
            .into_iter()
            .take(Attempt::MAX_REPLACED)
            .map(pending_from)
            .collect::<Option<_>>()?,
    })
}

fn optional_to(digest: Option<Digest>) -> Vec<u8> {
    digest.map(|digest| digest.as_bytes().into()).unwrap_or_default()
}

fn optional_from(bytes: &[u8]) -> Option<Option<Digest>> {
    if bytes.is_empty() { Some(None) } else { Digest::from_bytes(bytes).map(Some) }
}

fn pending_to(release: &PendingRelease) -> pb::PendingRelease {
    pb::PendingRelease {
        attempt_id: release.attempt.0.into(),
        cluster: release.cluster.0.as_bytes().into(),
        agent: optional_to(release.agent.map(|it| it.0)),
    }
}

fn pending_from(release: pb::PendingRelease) -> Option<PendingRelease> {
    Some(PendingRelease {
        attempt: AttemptId(release.attempt_id.try_into().ok()?),
        cluster: ClusterRef(Digest::from_bytes(&release.cluster)?),
        agent: optional_from(&release.agent)?.map(ClusterRef),
    })
}

pub(super) fn backup_to(backup: Backup) -> pb::BackupRequest {
    let change = match backup {
        Backup::Keep(release) => BackupChange::Keep(pending_to(&release)),
        Backup::Forget(attempt) => BackupChange::Forget(attempt.0.into()),
    };
    pb::BackupRequest { change: Some(change) }
}

pub(super) fn backup_from(request: pb::BackupRequest) -> Option<Backup> {
    Some(match request.change? {
        BackupChange::Keep(release) => Backup::Keep(pending_from(release)?),
        BackupChange::Forget(id) => Backup::Forget(AttemptId(id.try_into().ok()?)),
    })
}

pub(super) fn release_to(release: Release) -> pb::ReleaseResponse {
    let outcome = match release {
        Release::Pending => Outcome::Pending,
        Release::NotFound => Outcome::NotFound,
        Release::Reclaimed => Outcome::Reclaimed,
        Release::HandedOn => Outcome::HandedOn,
        Release::Kept => Outcome::Kept,
    };
    pb::ReleaseResponse { outcome: outcome.into() }
}

pub(super) fn release_from(response: pb::ReleaseResponse) -> Release {
    match response.outcome() {
        Outcome::Pending => Release::Pending,
        Outcome::NotFound => Release::NotFound,
        Outcome::Reclaimed => Release::Reclaimed,
        Outcome::HandedOn => Release::HandedOn,
        Outcome::Kept => Release::Kept,
    }
}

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
        agent_id: optional_to(report.agent.as_ref().map(|agent| agent.id.0)),
        cluster_name: report.agent.as_ref().map(|agent| agent.name.to_string()).unwrap_or_default(),
        releases: report.releases.iter().map(pending_to).collect(),
        scalable: report.scalable.as_deref().map(scalable_to),
        ping: report.ping.as_deref().map(ping_to),
        unhealthy: report.unhealthy.as_deref().map(unhealthy_to),
        shortages: report.shortages.as_deref().map(shortages_to),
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
        scalable: report.scalable.map(scalable_from),
        ping: report.ping.map(ping_from),
        unhealthy: report.unhealthy.map(unhealthy_from),
        shortages: report.shortages.map(shortages_from),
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

pub(super) fn change_to(Change { removed, counts, added, overflowed, in_use }: Change) -> pb::CapacityChange {
    pb::CapacityChange {
        removed: removed.into_iter().collect(),
        counts,
        added: added.iter().map(|(position, group)| (*position, group_to(group))).collect(),
        overflowed,
        replaces_in_use: in_use.is_some(),
        in_use: in_use.into_iter().flatten().map(in_use_to).collect(),
    }
}

pub(super) fn change_from(change: pb::CapacityChange) -> Change {
    Change {
        removed: change.removed.into_iter().collect(),
        counts: change.counts,
        added: change.added.into_iter().map(|(position, group)| (position, group_from(group))).collect(),
        overflowed: change.overflowed,
        in_use: change.replaces_in_use.then(|| change.in_use.into_iter().map(in_use_from).collect()),
    }
}

fn cut(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

fn in_use_to(InUse { namespace, fleet, reserved, allocated }: InUse) -> pb::InUse {
    pb::InUse { namespace, fleet, reserved, allocated }
}

fn in_use_from(pb::InUse { namespace, fleet, reserved, allocated }: pb::InUse) -> InUse {
    InUse { namespace, fleet, reserved, allocated }
}

fn group_to(group: &Group) -> pb::Group {
    let range = |Range { min, max }| pb::Range { min, max };
    let counter = |r: &CounterRange| pb::CounterRange {
        count: Some(range(r.count)),
        available: Some(range(r.available)),
    };
    pb::Group {
        namespace: group.namespace.clone(),
        allocated: group.state == WantedState::Allocated,
        count: group.count,
        labels: group.labels.clone(),
        varying: group.varying.iter().cloned().collect(),
        counters: group.counters.iter().map(|(key, ranges)| (key.clone(), counter(ranges))).collect(),
        lists: group.lists.iter().map(|(key, room)| (key.clone(), range(*room))).collect(),
        players: group.players.map(range),
        partial: group.partial,
    }
}

fn group_from(group: pb::Group) -> Group {
    let range = |pb::Range { min, max }| Range { min, max };
    let or_any = |given: Option<_>| given.map_or(Range { min: i64::MIN, max: i64::MAX }, range);
    let counter =
        |r: pb::CounterRange| CounterRange { count: or_any(r.count), available: or_any(r.available) };
    Group {
        namespace: group.namespace,
        state: if group.allocated { WantedState::Allocated } else { WantedState::Ready },
        count: group.count,
        labels: group.labels,
        varying: group.varying.into_iter().collect(),
        counters: group.counters.into_iter().map(|(key, ranges)| (key, counter(ranges))).collect(),
        lists: group.lists.into_iter().map(|(key, room)| (key, range(room))).collect(),
        players: group.players.map(range),
        partial: group.partial,
    }
}

#[cfg(test)]
mod tests {
    use muster_model::capacity::{Availability, Census};
    use muster_model::strategies;
    use proptest::prelude::*;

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
                scalable: Some([scalable("racing")].into()),
                ping: Some(["udp://192.0.2.1:50000".parse().unwrap()].into()),
                unhealthy: Some([UnhealthyServers { count: 2, in_match: 1, ..Default::default() }].into()),
                shortages: Some([].into()),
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

    #[test]
    fn an_attempt_survives_the_wire_and_a_cut_one_is_refused() {
        let key = Some(Keyed {
            replay_only: true,
            ..Keyed::new("caller", "games", b"k", Digest::of(&[])).issued_by(b"ca")
        });
        let attempt = Attempt {
            max_queue: Some(Duration::from_millis(300)),
            id: AttemptId([7; 16]),
            key,
            forwarded_for: Some(Scope::of("caller")),
            delivery: Some(Delivery(0)),
            flow: Flow(7),
            replaces: vec![pending()],
        };
        let bytes = attempt_to_bytes(&attempt);
        assert_eq!(attempt_from_bytes(&bytes), Some(attempt));
        assert_eq!([0, 10, bytes.len() - 1].map(|end| attempt_from_bytes(&bytes[..end])), [None, None, None]);
    }
}
