//! A capacity summary's parts on the wire.

use muster_model::capacity::{Change, CounterRange, Group, InUse, Range};
use muster_model::request::WantedState;

use crate::generated::agent as pb;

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

pub(super) fn in_use_to(InUse { namespace, fleet, reserved, allocated }: InUse) -> pb::InUse {
    pb::InUse { namespace, fleet, reserved, allocated }
}

pub(super) fn in_use_from(pb::InUse { namespace, fleet, reserved, allocated }: pb::InUse) -> InUse {
    InUse { namespace, fleet, reserved, allocated }
}

pub(super) fn group_to(group: &Group) -> pb::Group {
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

pub(super) fn group_from(group: pb::Group) -> Group {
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
