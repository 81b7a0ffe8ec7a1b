//! Fleets' shortages on the wire.

use std::sync::Arc;

use muster_model::shortage::{MAX_DETAIL_BYTES, MAX_SHORTAGES, Shortage, ShortageCause, Shortages};
use muster_model::validation::is_dns_subdomain;

use crate::generated::agent as pb;
use crate::generated::agent::shortage::Cause;

const CAUSES: [(ShortageCause, Cause); 13] = [
    (ShortageCause::Other, Cause::Other),
    (ShortageCause::ScaledToZero, Cause::ScaledToZero),
    (ShortageCause::AllInUse, Cause::AllInUse),
    (ShortageCause::Starting, Cause::Starting),
    (ShortageCause::Crashing, Cause::Crashing),
    (ShortageCause::ImagePull, Cause::ImagePull),
    (ShortageCause::Unschedulable, Cause::Unschedulable),
    (ShortageCause::NoFreePort, Cause::NoFreePort),
    (ShortageCause::Quota, Cause::Quota),
    (ShortageCause::Refused, Cause::Refused),
    (ShortageCause::NeverReady, Cause::NeverReady),
    (ShortageCause::NotCreated, Cause::NotCreated),
    (ShortageCause::Unusable, Cause::Unusable),
];

pub(super) fn shortages_to(shortages: &[Arc<Shortage>]) -> pb::Shortages {
    let fleets = shortages.iter().map(|it| {
        let Shortage { namespace, fleet, labels, cause, detail } = Shortage::clone(it);
        let cause = CAUSES.iter().find(|it| it.0 == cause).map_or(Cause::Other, |it| it.1);
        pb::Shortage { namespace, fleet, labels, cause: cause.into(), detail }
    });
    pb::Shortages { fleets: fleets.collect() }
}

/// One with a malformed name is left out, since names go into metrics and suggested commands.
pub(super) fn shortages_from(shortages: pb::Shortages) -> Shortages {
    let named = shortages
        .fleets
        .into_iter()
        .filter(|it| is_dns_subdomain(&it.namespace) && is_dns_subdomain(&it.fleet));
    let read = |wire: pb::Shortage| {
        let cause = CAUSES.iter().find(|it| it.1 == wire.cause()).map(|it| it.0).unwrap_or_default();
        let pb::Shortage { namespace, fleet, labels, mut detail, .. } = wire;
        detail.truncate(detail.floor_char_boundary(MAX_DETAIL_BYTES));
        Arc::new(Shortage { namespace, fleet, labels, cause, detail })
    };
    named.take(MAX_SHORTAGES).map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_cause_survives_the_wire_and_a_later_one_reads_as_other() {
        let shortage = |(cause, _)| {
            Arc::new(Shortage {
                namespace: "games".into(),
                fleet: "arena".into(),
                cause,
                ..Shortage::default()
            })
        };
        let all = CAUSES.map(shortage);
        let mut wire = shortages_to(&all);
        assert_eq!(*shortages_from(wire.clone()), all);

        wire.fleets[0].fleet = "a; b".into();
        (wire.fleets[1].cause, wire.fleets[1].detail) = (99, "é".repeat(1000));
        let read = shortages_from(wire);
        assert_eq!(
            (read.len(), read[0].cause, read[0].detail.len()),
            (12, ShortageCause::Other, MAX_DETAIL_BYTES)
        );
    }
}
