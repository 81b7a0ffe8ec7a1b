//! The sums in a set's or a Fleet's status.

use std::collections::BTreeMap;

use muster_model::resources::{GameServerSpec, State, Sums, Totals};

use super::server_view::ServerView;

/// The counters and lists of `template` appear even when there are no servers.
pub(in crate::controller) fn totals<'a>(
    template: Option<&GameServerSpec>,
    members: impl IntoIterator<Item = &'a ServerView>,
) -> Totals {
    let mut totals = Totals::default();
    if let Some(template) = template {
        totals.counters = template.counters.keys().map(|key| (key.clone(), Sums::default())).collect();
        totals.lists = template.lists.keys().map(|key| (key.clone(), Sums::default())).collect();
        totals.players = Some(Default::default());
    }
    for member in members.into_iter().filter(|it| !it.is_leaving()) {
        let server = &member.server;
        let state = member.state();
        totals.replicas += 1;
        totals.ready_replicas += i32::from(state == State::Ready);
        totals.reserved_replicas += i32::from(state == State::Reserved);
        totals.allocated_replicas += i32::from(state == State::Allocated);
        server
            .counters
            .iter()
            .for_each(|(key, it)| add(&mut totals.counters, key, state, it.count, it.capacity));
        server.lists.iter().for_each(|(key, it)| add(&mut totals.lists, key, state, it.count(), it.capacity));
        if let Some(players) = server.players.filter(|_| state == State::Ready || state.is_busy()) {
            let sums = totals.players.get_or_insert_default();
            sums.count = sums.count.saturating_add(players.count);
            sums.capacity = sums.capacity.saturating_add(players.capacity);
        }
    }
    totals
}

fn add(all: &mut BTreeMap<String, Sums>, key: &str, state: State, count: i64, capacity: i64) {
    let sums = all.entry(key.into()).or_default();
    sums.count = sums.count.saturating_add(count);
    sums.capacity = sums.capacity.saturating_add(capacity);
    if state == State::Allocated {
        sums.allocated_count = sums.allocated_count.saturating_add(count);
        sums.allocated_capacity = sums.allocated_capacity.saturating_add(capacity);
    }
}
