//! Attempts and their releases on the wire. Readers give `None` for a malformed message.

use std::time::Duration;

use muster_model::attempt::{
    Attempt, AttemptId, Backup, ClusterRef, Delivery, Issuer, Keyed, PendingRelease, Release, Scope,
};
use muster_model::digest::Digest;
use muster_model::flow::Flow;
use prost::Message;

use crate::generated::agent as pb;
use crate::generated::agent::backup_request::Change as BackupChange;
use crate::generated::agent::release_response::Outcome;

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

pub(super) fn optional_to(digest: Option<Digest>) -> Vec<u8> {
    digest.map(|digest| digest.as_bytes().into()).unwrap_or_default()
}

pub(super) fn optional_from(bytes: &[u8]) -> Option<Option<Digest>> {
    if bytes.is_empty() { Some(None) } else { Digest::from_bytes(bytes).map(Some) }
}

pub(super) fn pending_to(release: &PendingRelease) -> pb::PendingRelease {
    pb::PendingRelease {
        attempt_id: release.attempt.0.into(),
        cluster: release.cluster.0.as_bytes().into(),
        agent: optional_to(release.agent.map(|it| it.0)),
    }
}

pub(super) fn pending_from(release: pb::PendingRelease) -> Option<PendingRelease> {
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

#[cfg(test)]
mod tests {
    use super::*;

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
            replaces: vec![PendingRelease {
                attempt: AttemptId([1; 16]),
                cluster: ClusterRef::by_name("default", "east"),
                agent: None,
            }],
        };
        let bytes = attempt_to_bytes(&attempt);
        assert_eq!(attempt_from_bytes(&bytes), Some(attempt));
        assert_eq!([0, 10, bytes.len() - 1].map(|end| attempt_from_bytes(&bytes[..end])), [None, None, None]);
    }
}
