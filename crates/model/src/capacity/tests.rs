use proptest::prelude::*;

use super::*;
use crate::labels::SET_LABEL;
use crate::request::CounterSelector;
use crate::resources::{Counter, State};
use crate::server::Server;
use crate::strategies::{self, NAMESPACE};

fn census_of<'a>(servers: impl IntoIterator<Item = &'a Server>) -> Census {
    let mut census = Census::default();
    servers.into_iter().for_each(|server| census.add(NAMESPACE, server, Availability::Available));
    census
}

fn ready(labels: &[(&str, &str)]) -> Server {
    let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Server { labels, ..Server::new(State::Ready) }
}

fn asking_for(labels: &[(&str, &str)]) -> [Selector; 1] {
    let mut selector = Selector::default();
    selector.labels.match_labels = ready(labels).labels;
    [selector]
}

fn server_in_a_set() -> impl Strategy<Value = Server> {
    (strategies::server(), 0..3).prop_map(|(mut server, set)| {
        server.labels.insert(SET_LABEL.into(), format!("set-{set}"));
        server
    })
}

proptest! {
    #![proptest_config(strategies::seeded(512))]

    #[test]
    fn a_change_leads_from_any_summary_to_any_other(
        [gone, kept, new] in [(); 3].map(|()| prop::collection::vec(server_in_a_set(), 0..6)),
    ) {
        let [old, new] = [gone, new].map(|others| census_of(kept.iter().chain(&others)).summary());
        prop_assert_eq!(Change::between(&old, &new).apply(&old), Some(new));
        prop_assert_eq!(Change::between(&old, &old), Change::default());
        let misfit = Change { removed: [old.groups.len() as u32].into(), ..Change::default() };
        prop_assert_eq!(misfit.apply(&old), None);
    }

    #[test]
    fn no_means_that_no_server_matches(
        kept in prop::collection::vec(server_in_a_set(), 0..8),
        removed in prop::collection::vec(server_in_a_set(), 0..4),
        selectors in prop::collection::vec(strategies::selector(), 8),
    ) {
        let mut census = census_of(kept.iter().chain(&removed));
        removed.iter().for_each(|server| census.remove(NAMESPACE, server, Availability::Available));
        let summary = census.summary();
        prop_assert_eq!(&summary, &census_of(&kept).summary());
        for selector in selectors {
            let matches = kept.iter().any(|server| selector.matches(server));
            prop_assert!(summary.may_match(NAMESPACE, std::slice::from_ref(&selector)) || !matches, "{selector:?}");
            prop_assert!(census.groups_that_may_match(NAMESPACE, &selector).any(|it| it) || !matches, "{selector:?}");
        }
    }

    #[test]
    fn for_one_server_only_list_values_leave_doubt(server in strategies::server(), mut selector in strategies::selector()) {
        selector.lists.values_mut().for_each(|list| list.contains = None);
        let summary = census_of([&server]).summary();
        prop_assert_eq!(summary.may_match(NAMESPACE, std::slice::from_ref(&selector)), selector.matches(&server));
    }
}

#[test]
fn a_fleet_is_one_small_group_whatever_its_servers_labels() {
    let seats = [("seats".to_owned(), Counter { count: 4, capacity: 4 })];
    let server = |n: i32| Server {
        counters: seats.clone().into(),
        ..ready(&[("version", "41"), ("match", &n.to_string())])
    };
    let summary = census_of(&Vec::from_iter((0..1000).map(server))).summary();
    let [group] = &summary.groups[..] else { panic!("{summary:?}") };
    assert_eq!((group.count, group.labels.len(), group.varying.len()), (1000, 1, 1));

    assert!(summary.may_match(NAMESPACE, &asking_for(&[("version", "41"), ("match", "anything")])));
    assert!(!summary.may_match(NAMESPACE, &asking_for(&[("version", "42")])));
    assert!(!summary.may_match("elsewhere", &asking_for(&[])));
    let room = CounterSelector { available: Bounds { min: 1, max: 0 }, ..Default::default() };
    assert!(!summary.may_match(
        NAMESPACE,
        &[Selector { counters: [("seats".into(), room)].into(), ..Default::default() }]
    ));
}

#[test]
fn what_is_left_out_for_size_answers_maybe() {
    let own_keys = Vec::from_iter((0..1000).map(|n| ready(&[(&format!("player-{n}"), "")])));
    let summary = census_of(&own_keys).summary();
    assert_eq!(summary.groups[0].varying.len(), 64);
    assert!(summary.may_match(NAMESPACE, &asking_for(&[("player-999", "")])));

    let own_sets = Vec::from_iter((0..10_000).map(|n| ready(&[(SET_LABEL, &n.to_string())])));
    let summary = census_of(&own_sets).summary();
    assert!(summary.groups.len() < 5000);
    assert!(summary.may_match(NAMESPACE, &asking_for(&[(SET_LABEL, "9999")])));
}

#[test]
fn the_census_rules_out_a_band_between_two_counts() {
    let skilled = |count| Server {
        counters: [("skill".into(), Counter { count, capacity: 100 })].into(),
        ..ready(&[])
    };
    let census = census_of(&[skilled(10), skilled(90)]);
    for (min, max, want) in [(1, 9, false), (5, 10, true), (11, 89, false), (11, 0, true), (91, 0, false)] {
        let band = CounterSelector { count: Bounds { min, max }, ..Default::default() };
        let selector = Selector { counters: [("skill".into(), band)].into(), ..Default::default() };
        assert_eq!(
            Vec::from_iter(census.groups_that_may_match(NAMESPACE, &selector)),
            [want],
            "{min}..{max}"
        );
    }
}

#[test]
fn allocated_servers_that_are_left_out_are_still_in_use() {
    let census = census_of(&[ready(&[]), Server::new(State::Allocated), Server::new(State::Allocated)]);
    let in_use = vec![InUse { namespace: NAMESPACE.into(), allocated: 2, ..Default::default() }];
    assert_eq!(census.summary_without(|_, _| true), Summary { in_use, ..Default::default() });
}
