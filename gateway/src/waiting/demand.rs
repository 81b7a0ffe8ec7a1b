//! Which Fleets should grow for the calls that wait, and for the traffic of a cluster that was lost. No I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::capacity::Summary;
use muster_model::demand::{FleetDemand, ScalableFleet};
use muster_model::labels::FLEET_LABEL;
use muster_model::request::{AllocationRequest, CounterChange, WantedState};

use crate::routing::EndpointId;

/// A Fleet that could start a server for a request.
#[derive(Debug, Clone)]
pub(super) struct Target {
    pub(super) cluster: Arc<str>,
    endpoint: EndpointId,
    namespace: String,
    pub(super) fleet: String,
    /// The servers that it may have beyond those in use.
    room: u64,
    calls_per_server: f64,
}

/// Amounts are in servers, and are rounded only at the end, since calls that join can share one.
#[derive(Default)]
pub(super) struct Ledger(BTreeMap<(EndpointId, String, String), Amounts>);

#[derive(Default)]
struct Amounts {
    waiters: f64,
    failover_per_minute: f64,
}

impl Target {
    pub(super) fn new(
        (cluster, endpoint): (&Arc<str>, EndpointId),
        fleet: &ScalableFleet,
        summary: Option<&Summary>,
        request: &AllocationRequest,
    ) -> Self {
        Self {
            cluster: cluster.clone(),
            endpoint,
            namespace: fleet.fresh.namespace.clone(),
            fleet: fleet.name.clone(),
            room: fleet.max_replicas.saturating_sub(summary.map_or(0, |it| in_use(fleet, it))),
            calls_per_server: calls_per_server(request, fleet) as f64,
        }
    }
}

impl Ledger {
    /// The first target takes what it has room for, and the next the rest. Gives those that took some.
    pub(super) fn add_waiters<'a>(&mut self, targets: &'a [Target], calls: usize) -> Vec<&'a Target> {
        let mut left = calls as f64;
        let takes_some = |target: &&Target| {
            let servers = &mut self.amounts(target).waiters;
            let taken = left.min((target.room as f64 - *servers) * target.calls_per_server);
            (*servers, left) = (*servers + taken / target.calls_per_server, left - taken);
            taken > 0.0
        };
        targets.iter().filter(takes_some).collect()
    }

    pub(super) fn add_failover(&mut self, targets: &[Target], calls_per_minute: f64) {
        if let Some(target) = targets.iter().find(|it| it.room > 0) {
            self.amounts(target).failover_per_minute += calls_per_minute / target.calls_per_server;
        }
    }

    pub(super) fn by_endpoint(self) -> BTreeMap<EndpointId, Vec<FleetDemand>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for ((endpoint, namespace, fleet), amounts) in self.0 {
            // A sum of fractions may come out a hair above a whole number.
            let waiters = (amounts.waiters - 1e-6).ceil() as u32;
            let failover_per_minute = amounts.failover_per_minute.round() as u32;
            if waiters > 0 || failover_per_minute > 0 {
                all.entry(endpoint).or_default().push(FleetDemand {
                    namespace,
                    fleet,
                    waiters,
                    failover_per_minute,
                });
            }
        }
        all
    }

    fn amounts(&mut self, target: &Target) -> &mut Amounts {
        self.0.entry((target.endpoint, target.namespace.clone(), target.fleet.clone())).or_default()
    }
}

fn in_use(ScalableFleet { name, fresh, .. }: &ScalableFleet, summary: &Summary) -> u64 {
    let groups = summary.groups.iter().filter(|it| {
        it.state == WantedState::Allocated
            && it.namespace == fresh.namespace
            && it.labels.get(FLEET_LABEL) == Some(name)
    });
    let others = summary.in_use.iter().filter(|it| it.namespace == fresh.namespace && it.fleet == *name);
    groups
        .map(|it| it.count)
        .chain(others.flat_map(|it| [it.allocated, it.reserved]))
        .fold(0, u64::saturating_add)
}

/// More than one if such calls join a running match, and take only part of its seats.
fn calls_per_server(request: &AllocationRequest, ScalableFleet { fresh, .. }: &ScalableFleet) -> i64 {
    if request.selectors.iter().all(|it| it.state == WantedState::Ready) {
        return 1;
    }
    let counters = request.actions.counters.iter().filter_map(|(key, action)| {
        let range = fresh.counters.get(key)?;
        match action.change.as_ref()? {
            CounterChange::Increment(amount) => range.available.max.checked_div(*amount),
            CounterChange::Decrement(amount) => range.count.max.checked_div(*amount),
            CounterChange::Unknown(..) => None,
        }
    });
    let lists = request.actions.lists.iter();
    let lists = lists.filter_map(|(key, it)| fresh.lists.get(key)?.max.checked_div(it.add.len() as i64));
    counters.chain(lists).min().unwrap_or(1).max(1)
}

#[cfg(test)]
mod tests {
    use muster_model::capacity::{CounterRange, Group, InUse, Range};
    use muster_model::request::{CounterAction, Selector};

    use super::*;

    /// Its servers have ten seats, and it may have 20 of them.
    fn target(endpoint: usize, in_use: u64, request: &AllocationRequest) -> Target {
        let seats = CounterRange { count: Range { min: 0, max: 0 }, available: Range { min: 10, max: 10 } };
        let fresh = Group {
            namespace: "games".into(),
            counters: [("seats".into(), seats)].into(),
            ..Group::default()
        };
        let fleet = ScalableFleet { name: "arena".into(), max_replicas: 20, fresh };
        let used = InUse { namespace: "games".into(), fleet: "arena".into(), allocated: in_use, reserved: 0 };
        let summary = Summary { in_use: vec![used], ..Summary::default() };
        Target::new((&"cluster".into(), EndpointId(endpoint)), &fleet, Some(&summary), request)
    }

    fn amounts(ledger: Ledger) -> Vec<(usize, u32, u32)> {
        let all = ledger.by_endpoint().into_iter();
        all.map(|(endpoint, fleets)| (endpoint.0, fleets[0].waiters, fleets[0].failover_per_minute)).collect()
    }

    #[test]
    fn each_waiter_counts_once_and_only_where_there_is_room() {
        let solo = AllocationRequest::any_ready("games");
        let mut party = solo.clone();
        party.selectors.insert(0, Selector { state: WantedState::Allocated, ..Selector::default() });
        let take_two = CounterAction { capacity: None, change: Some(CounterChange::Increment(2)) };
        party.actions.counters.insert("seats".into(), take_two);
        let cases: [(_, _, &[usize], &[_]); 6] = [
            (&solo, 0, &[5], &[(0, 5, 0)]),
            (&solo, 17, &[2, 3], &[(0, 3, 0), (1, 2, 0)]),
            (&solo, 99, &[5], &[(1, 5, 0)]),
            (&solo, 0, &[10_000], &[(0, 20, 0), (1, 20, 0)]),
            (&party, 0, &[11], &[(0, 3, 0)]),
            (&party, 0, &[1; 15], &[(0, 3, 0)]),
        ];
        for (request, in_use, queues, want) in cases {
            let (mut ledger, targets) =
                (Ledger::default(), [target(0, in_use, request), target(1, 0, request)]);
            queues.iter().for_each(|calls| _ = ledger.add_waiters(&targets, *calls));
            assert_eq!(amounts(ledger), want, "{in_use} in use, {queues:?}");
        }
    }

    #[test]
    fn failover_goes_to_the_first_fleet_that_can_grow() {
        let (mut ledger, request) = (Ledger::default(), AllocationRequest::any_ready("games"));
        ledger.add_failover(&[20, 0, 0].map(|it| target(it as usize, it, &request)), 90.0);
        assert_eq!(amounts(ledger), [(0, 0, 90)]);
    }
}
