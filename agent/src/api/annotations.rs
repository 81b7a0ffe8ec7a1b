//! Warns of `muster.dev/` annotations that have no effect where they are.

use muster_model::admission::autoscaler;
use muster_model::labels::{FOLLOW_DEMAND, RESERVED_PREFIX};
use muster_model::receipt;
use serde_json::Value;

use super::object::{Kind, pointer};
use super::pod_fields::MAX_WARNINGS;
use crate::controller::SUPERSEDED;

const OWN: &str = "metadata";

/// An update answers only for those that it adds.
pub(super) fn warnings(kind: Kind, object: &Value, old: Option<&Value>) -> Vec<String> {
    let unknown_in = |place: &'static str| {
        let at = pointer(&format!("{place}.annotations"));
        let stored = old.and_then(|old| old.pointer(&at));
        let keys = object.pointer(&at).and_then(Value::as_object).into_iter().flat_map(|all| all.keys());
        keys.filter(|key| key.to_ascii_lowercase().starts_with(RESERVED_PREFIX))
            .filter(move |key| place != OWN || !known(kind).contains(&key.as_str()))
            .filter(move |key| stored.is_none_or(|stored| stored.get(key).is_none()))
            .map(move |key| format!("unknown annotation {:?} in {place} has no effect", format!("{key:.80}")))
    };
    let unused_in = |object: &Value| match kind {
        Kind::FleetAutoscaler => autoscaler::warning(&kind.read(object).ok()?),
        _ => None,
    };
    let unused = unused_in(object).filter(|_| old.and_then(unused_in).is_none());
    places(kind).iter().copied().flat_map(unknown_in).chain(unused).take(MAX_WARNINGS).collect()
}

fn places(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::GameServer => &[OWN, "spec.template.metadata"],
        Kind::GameServerSet | Kind::Fleet => &[
            OWN,
            "spec.template.metadata",
            "spec.template.spec.template.metadata",
            "spec.allocationOverflow",
        ],
        Kind::FleetAutoscaler => &[OWN],
    }
}

fn known(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::GameServer => &[receipt::ANNOTATION, receipt::SDK_COUNTS, "muster.dev/sdk-write"],
        Kind::GameServerSet => &[SUPERSEDED],
        Kind::FleetAutoscaler => &[FOLLOW_DEMAND],
        Kind::Fleet => &[],
    }
}
