use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use muster_model::labels::{Expression, Operator};
use muster_model::request::{AllocationRequest, Selector};
use muster_model::resources::{Order, PriorityKind, Scheduling};
use muster_model::strategies;
use proptest::prelude::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::changes::MAX_CHANGES;
use super::search::MAX_NEW_VIEWS;
use super::*;
use crate::allocator::budget::{Budget, Unfinished};
use crate::allocator::nodes::NodeState;
use muster_model::server::Server;

/// The rules of order as the manual states them: scan everything, and compare in pairs.
fn reference(
    all: &BTreeMap<Key, Entry>,
    request: &AllocationRequest,
    avoid: &[Key],
) -> BTreeSet<(Key, usize)> {
    let on_node = |entry: &Entry, state| {
        all.values().filter(|e| e.node == entry.node && e.server.state == state).count()
    };
    let by_priorities = |a: &Server, b: &Server| {
        request.priorities.iter().fold(Ordering::Equal, |so_far, priority| {
            let room = |server: &Server| match priority.kind {
                PriorityKind::Counter => server.counters.get(&priority.key).map(|c| c.capacity - c.count),
                PriorityKind::List => {
                    server.lists.get(&priority.key).map(|l| l.capacity - l.values.len() as i64)
                }
            };
            so_far.then(match (room(a), room(b), priority.order) {
                (Some(a), Some(b), Order::Ascending) => a.cmp(&b),
                (Some(a), Some(b), Order::Descending) => b.cmp(&a),
                (a, b, _) => a.is_none().cmp(&b.is_none()),
            })
        })
    };
    for (n, selector) in request.selectors.iter().enumerate() {
        let mut matches: Vec<_> = (all.iter())
            .filter(|(key, _)| *key.namespace == request.namespace && !avoid.contains(key))
            .filter(|(_, entry)| !entry.withdrawn && selector.matches(&entry.server))
            .filter(|(_, entry)| entry.node_state != NodeState::NotReady)
            .collect();
        if matches.iter().any(|(_, entry)| entry.node_state == NodeState::Schedulable) {
            matches.retain(|(_, entry)| entry.node_state == NodeState::Schedulable);
        }
        if matches.is_empty() {
            continue;
        }
        matches.sort_by(|(a_key, a), (b_key, b)| {
            let by_node = |state| on_node(b, state).cmp(&on_node(a, state));
            match request.scheduling {
                Scheduling::Packed => by_node(State::Allocated).then(by_node(State::Ready)),
                Scheduling::Distributed => Ordering::Equal,
            }
            .then(by_priorities(&a.server, &b.server))
            .then(a_key.name.cmp(&b_key.name))
        });
        if request.scheduling == Scheduling::Packed || !request.priorities.is_empty() {
            matches.truncate(1);
        }
        return matches.into_iter().map(|(key, _)| (key.clone(), n)).collect();
    }
    BTreeSet::new()
}

fn key() -> impl Strategy<Value = Key> {
    (prop::bool::weighted(0.9), 0..120).prop_map(|(here, n)| {
        Key::new(if here { strategies::NAMESPACE } else { "other" }, &format!("gs-{n}"))
    })
}

fn entry() -> impl Strategy<Value = Entry> {
    (0..6, strategies::server(), prop::bool::weighted(0.1)).prop_map(|(node, server, withdrawn)| Entry {
        node: format!("node-{node}").into(),
        node_state: match node {
            0 => NodeState::NotReady,
            1 | 2 => NodeState::Cordoned,
            _ => NodeState::Schedulable,
        },
        server: server.into(),
        withdrawn,
        is_set_aside: false,
    })
}

fn ready(labels: &[(&str, &str)]) -> Option<Entry> {
    let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Some(Entry {
        node: "node".into(),
        node_state: NodeState::Schedulable,
        server: Server { labels, ..Server::new(State::Ready) }.into(),
        withdrawn: false,
        is_set_aside: false,
    })
}

fn asking_for(labels: &[(&str, &str)]) -> AllocationRequest {
    let mut request = AllocationRequest::any_ready("games");
    request.selectors[0].labels.match_labels = ready(labels).unwrap().server.labels.clone();
    request
}

fn wanted<'a>(request: &'a AllocationRequest, avoid: &'a [Key], chance: u64) -> Wanted<'a> {
    Wanted { request, avoid, skipped: &[], chance }
}

fn pick(index: &mut Index, request: &AllocationRequest, avoid: &[Key], chance: u64) -> Option<(Key, usize)> {
    index.pick(wanted(request, avoid, chance), &mut Progress::default(), &mut Budget::of(usize::MAX)).unwrap()
}

/// Half have the label `a` and half `b`, so only a scan shows that none has both.
fn halves(servers: usize) -> Index {
    let mut index = Index::default();
    for n in 0..servers {
        index.set(&Key::new("games", &format!("gs-{n}")), ready(&[(["a", "b"][n % 2], "")]));
    }
    index
}

/// Each is different, needs a scan of `halves`, and matches none of them.
fn both_halves(n: usize) -> Selector {
    let mut selector = asking_for(&[("a", ""), ("b", "")]).selectors.remove(0);
    selector.players.max_available = n as u64;
    selector
}

fn excluding(mut request: AllocationRequest, values: Vec<String>) -> AllocationRequest {
    let exclusion = Expression { key: "match".into(), operator: Operator::NotIn, values };
    request.selectors.iter_mut().for_each(|it| it.labels.match_expressions.push(exclusion.clone()));
    request
}

proptest! {
    #![proptest_config(strategies::seeded(64))]

    #[test]
    fn searches_that_take_turns_are_each_right_and_leave_right_views(
        initial in prop::collection::vec((key(), entry()), 50..150),
        requests in prop::collection::vec(strategies::request(), 4),
        steps in prop::collection::vec((0..6usize, 1..400usize, 0..40, key(), prop::option::weighted(0.8, entry())), 300),
        chance in any::<u64>(),
    ) {
        let (mut index, mut all) = (Index::default(), BTreeMap::new());
        for (key, entry) in initial {
            index.set(&key, Some(entry.clone()));
            all.insert(key, entry);
        }
        // There are more searches than requests, so some build the same view at once.
        let mut searches = [(); 6].map(|()| Progress::resumable());
        for (n, slice, event, key, entry) in steps {
            let (request, progress) = (&requests[n % requests.len()], &mut searches[n]);
            let outcome = index.pick(wanted(request, &[], chance), progress, &mut Budget::of(slice));
            if let Ok(picked) = &outcome {
                let allowed = reference(&all, request, &[]);
                prop_assert!(picked.as_ref().map_or(allowed.is_empty(), |p| allowed.contains(p)), "{picked:?} of {allowed:?}");
            }
            match event {
                0 => index.views.drain().for_each(|(_, view)| view.discard(&mut index.discards)),
                1..20 => {
                    index.set(&key, entry.clone());
                    all.remove(&key);
                    all.extend(entry.map(|entry| (key, entry)));
                }
                _ => {}
            }
            let has_caller_left = event == 20;
            if outcome.is_ok() || has_caller_left {
                index.drop_scan(progress);
                *progress = Progress::resumable();
            }
        }
    }

    #[test]
    fn excluding_each_winner_in_turn_gives_the_next(
        initial in prop::collection::vec((key(), entry()), 100..200),
        mut request in strategies::request(),
        chance in any::<u64>(),
    ) {
        let (mut index, mut all) = (Index::default(), BTreeMap::new());
        for (key, mut entry) in initial {
            Arc::make_mut(&mut entry.server).labels.insert("match".into(), key.name.to_string());
            index.set(&key, Some(entry.clone()));
            all.insert(key, entry);
        }
        request.selectors.push(Selector::default());
        let mut winners = vec![String::new()];
        loop {
            let request = excluding(request.clone(), winners.clone());
            let (picked, allowed) = (pick(&mut index, &request, &[], chance), reference(&all, &request, &[]));
            prop_assert!(picked.as_ref().map_or(allowed.is_empty(), |p| allowed.contains(p)), "{picked:?} of {allowed:?}");
            let Some((key, _)) = picked else { break };
            winners.push(key.name.to_string());
        }
    }

    #[test]
    fn a_search_in_slices_is_right_at_its_end_whatever_changes_between_them(
        initial in prop::collection::vec((key(), entry()), 0..150),
        requests in prop::collection::vec(strategies::request(), 8),
        changes in prop::collection::vec((key(), prop::option::weighted(0.8, entry())), 200),
        avoid in prop::collection::vec(key(), 0..3),
        (slice, chance) in (1..300usize, any::<u64>()),
    ) {
        let (mut index, mut all) = (Index::default(), BTreeMap::new());
        for (key, entry) in initial {
            index.set(&key, Some(entry.clone()));
            all.insert(key, entry);
        }
        let mut changes = changes.into_iter();
        for request in &requests {
            let mut progress = Progress::resumable();
            let picked = loop {
                match index.pick(wanted(request, &avoid, chance), &mut progress, &mut Budget::of(slice)) {
                    Ok(picked) => break picked,
                    Err(Unfinished) => for (key, entry) in changes.by_ref().take(2) {
                        index.set(&key, entry.clone());
                        all.remove(&key);
                        all.extend(entry.map(|entry| (key, entry)));
                    },
                }
            };
            let allowed = reference(&all, request, &avoid);
            prop_assert!(picked.as_ref().map_or(allowed.is_empty(), |p| allowed.contains(p)), "{picked:?} of {allowed:?}");
        }
    }

    #[test]
    fn the_index_agrees_with_a_full_scan(
        initial in prop::collection::vec((key(), entry()), 0..150),
        requests in prop::collection::vec(strategies::request(), 4),
        steps in prop::collection::vec((key(), prop::option::weighted(0.8, entry()), any::<u64>()), 30),
    ) {
        let (mut index, mut all) = (Index::default(), BTreeMap::new());
        for (key, entry) in initial {
            index.set(&key, Some(entry.clone()));
            all.insert(key, entry);
        }
        for (key, entry, chance) in steps {
            index.set(&key, entry.clone());
            match entry {
                Some(entry) => all.insert(key, entry),
                None => all.remove(&key),
            };
            let request = &requests[chance as usize % requests.len()];
            let mut avoid = Vec::new();
            for _ in 0..2 {
                let allowed = reference(&all, request, &avoid);
                let picked = pick(&mut index, request, &avoid, chance);
                prop_assert!(picked.as_ref().map_or(allowed.is_empty(), |p| allowed.contains(p)), "{picked:?} of {allowed:?}");
                avoid.extend(picked.map(|(key, _)| key));
            }
            // Allocate the winner, so that the head of each view moves.
            if let Some(key) = avoid.first() {
                let entry = all.get_mut(key).unwrap();
                request.actions.apply(Arc::make_mut(&mut entry.server));
                index.set(key, Some(entry.clone()));
            }
        }
    }
}

#[test]
fn a_rare_label_narrows_the_search_and_leaves_no_view() {
    let mut index = Index::default();
    for n in 0..1000 {
        index
            .set(&Key::new("games", &format!("gs-{n}")), ready(&[("fleet", "a"), ("match", &n.to_string())]));
    }
    let request = asking_for(&[("fleet", "a"), ("match", "7")]);
    let in_little = index.pick(wanted(&request, &[], 0), &mut Progress::default(), &mut Budget::of(500));
    assert!(in_little.is_ok());
    assert_eq!(pick(&mut index, &request, &[], 0), Some((Key::new("games", "gs-7"), 0)));
    assert!(index.views.is_empty());
}

#[test]
fn selectors_that_each_exclude_another_server_share_one_view() {
    let mut index = Index::default();
    for n in 0..100 {
        index.set(&Key::new("games", &format!("gs-{n}")), ready(&[("match", &n.to_string())]));
    }
    let all_but = |n: i32| excluding(asking_for(&[]), vec![n.to_string()]);
    for n in 1..100 {
        assert_eq!(pick(&mut index, &all_but(n), &[], 0), Some((Key::new("games", "gs-0"), 0)));
    }
    assert_eq!(index.views.len(), 1);
    for n in 1..100 {
        let mut hopeless = all_but(n);
        hopeless.selectors[0].counters.insert("missing".into(), Default::default());
        assert_eq!(pick(&mut index, &hopeless, &[], 0), None);
    }
    assert_eq!(index.views.len(), 2);
    assert_eq!(pick(&mut index, &all_but(0), &[], 0), Some((Key::new("games", "gs-1"), 0)));
    assert_eq!(index.views.len(), 2);
}

#[test]
fn a_draw_that_excludes_servers_is_even_among_the_rest() {
    let mut index = Index::default();
    for n in 0..40 {
        index.set(&Key::new("games", &format!("gs-{n}")), ready(&[("match", &n.to_string())]));
    }
    let mut request = excluding(asking_for(&[]), (0..20).map(|n| n.to_string()).collect());
    request.scheduling = Scheduling::Distributed;
    let (mut wins, mut chances) = (BTreeMap::<_, usize>::new(), StdRng::seed_from_u64(1));
    for _ in 0..4000 {
        *wins.entry(pick(&mut index, &request, &[], chances.random()).unwrap().0).or_default() += 1;
    }
    assert!(wins.keys().cloned().eq((20..40).map(|n| Key::new("games", &format!("gs-{n}")))), "{wins:?}");
    assert!(wins.values().all(|wins| (150..250).contains(wins)), "{wins:?}");
    assert_eq!(index.views.len(), 1);
}

#[test]
fn views_that_go_are_freed_later_and_do_not_pile_up() {
    let mut index = halves(1000);
    for n in 1..100 {
        let mut request = asking_for(&[]);
        request.selectors[0].players.max_available = n;
        pick(&mut index, &request, &[], 0).unwrap();
    }
    // The last view to go: its servers, and its one node.
    assert_eq!(index.discards.count(), 1001);

    let (request, mut progress) = (asking_for(&[]), Progress::resumable());
    assert_eq!(index.pick(wanted(&request, &[], 0), &mut progress, &mut Budget::slice()), Err(Unfinished));
    index.drop_scan(&mut progress);
    for _ in 0..10 {
        index.set(&Key::new("games", "gone"), None);
    }
    assert_eq!(index.discards.count(), 0);
}

#[test]
fn a_sample_of_many_servers_is_spread_over_them_all() {
    let mut index = Index::default();
    for n in 0..10_000 {
        index.set(&Key::new("games", &format!("{n:04}")), ready(&[]));
    }
    let sample = index.sample(&"games".into(), WantedState::Ready, 0);
    let thousands = BTreeSet::from_iter(sample.iter().map(|key| &key.name[..1]));
    assert!(sample.len() <= SAMPLE && thousands.len() >= 8, "{sample:?}");
}

#[test]
fn views_stay_bounded_however_many_selectors_arrive() {
    let mut index = Index::default();
    for n in 0..50 {
        index.set(&Key::new("games", &format!("gs-{n}")), ready(&[]));
    }
    for n in 0..2 * MAX_VIEWS {
        let mut request = asking_for(&[]);
        request.selectors[0].counters.insert(format!("missing-{n}"), Default::default());
        assert_eq!(pick(&mut index, &request, &[], 0), None);
    }
    assert_eq!(index.views.len(), MAX_VIEWS);
    for n in 1..100 {
        let mut request = asking_for(&[]);
        request.selectors[0].players.max_available = n;
        assert!(pick(&mut index, &request, &[], 0).is_some());
    }
    assert_eq!(index.views.len(), MAX_VIEWS_PER_SERVER + 1);
}

#[test]
fn one_request_leaves_few_views_and_the_winners_among_them() {
    let (mut index, mut request) = (halves(100), asking_for(&[]));
    request.selectors.splice(..0, (0..999).map(both_halves));
    assert_eq!(pick(&mut index, &request, &[], 0), Some((Key::new("games", "gs-0"), 999)));
    assert_eq!(index.views.len(), MAX_NEW_VIEWS + 1);
    assert_eq!(index.views.values().map(View::len).max(), Some(100));
}

#[test]
fn a_selector_that_the_census_rules_out_needs_no_scan() {
    let (mut index, mut request) = (halves(10_000), asking_for(&[]));
    let missing = Expression { key: "c".into(), operator: Operator::Exists, values: Vec::new() };
    request.selectors[0].labels.match_expressions.push(missing);
    assert_eq!(
        index.pick(wanted(&request, &[], 0), &mut Progress::default(), &mut Budget::of(100)),
        Ok(None)
    );
}

#[test]
fn a_server_that_comes_to_match_a_passed_selector_wins_however_much_else_changes() {
    for other_changes in [0, MAX_CHANGES + 1] {
        let (mut index, mut request) = (halves(1000), asking_for(&[]));
        request.selectors = Vec::from_iter((0..100).map(both_halves));
        let mut progress = Progress::resumable();
        let mut slice =
            |index: &mut Index| index.pick(wanted(&request, &[], 0), &mut progress, &mut Budget::of(16_000));
        assert_eq!(slice(&mut index), Err(Unfinished));

        index.set(&Key::new("games", "both"), ready(&[("a", ""), ("b", "")]));
        for n in 0..other_changes {
            index.set(&Key::new("other", "busy"), ready(&[("n", &n.to_string())]));
        }
        assert_eq!(slice(&mut index), Ok(Some((Key::new("games", "both"), 0))));
    }
}

#[test]
fn a_sample_has_a_server_of_even_the_smallest_fleet() {
    let mut index = Index::default();
    for n in 0..1000 {
        let fleet = if n == 501 { "small" } else { "large" };
        index.set(&Key::new("games", &format!("gs-{n}")), ready(&[(FLEET_LABEL, fleet)]));
    }
    for chance in 0..10 {
        let sample = index.sample(&"games".into(), WantedState::Ready, chance);
        assert!(sample.len() <= SAMPLE + 2 && sample.contains(&Key::new("games", "gs-501")), "{sample:?}");
    }
}
