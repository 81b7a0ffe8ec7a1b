use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use muster_model::labels::Expression;
use muster_model::resources::{Order, PriorityKind, Scheduling};
use muster_model::strategies;
use proptest::prelude::*;

use super::*;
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
    })
}

fn ready(labels: &[(&str, &str)]) -> Option<Entry> {
    let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    Some(Entry {
        node: "node".into(),
        node_state: NodeState::Schedulable,
        server: Server { labels, ..Server::new(State::Ready) }.into(),
        withdrawn: false,
    })
}

fn asking_for(labels: &[(&str, &str)]) -> AllocationRequest {
    let mut request = AllocationRequest::any_ready("games");
    request.selectors[0].labels.match_labels = ready(labels).unwrap().server.labels.clone();
    request
}

proptest! {
    #![proptest_config(strategies::seeded(64))]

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
                let picked = index.pick(request, &avoid, chance);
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
    assert_eq!(index.postings.candidates("games", &request.selectors[0]), [Arc::from("gs-7")]);
    assert_eq!(index.pick(&request, &[], 0), Some((Key::new("games", "gs-7"), 0)));
    assert!(index.views.is_empty());
}

#[test]
fn selectors_that_each_exclude_another_server_share_one_view() {
    let mut index = Index::default();
    for n in 0..100 {
        index.set(&Key::new("games", &format!("gs-{n}")), ready(&[("match", &n.to_string())]));
    }
    let all_but = |n: i32| {
        let mut request = asking_for(&[]);
        let (key, values) = ("match".into(), vec![n.to_string()]);
        request.selectors[0].labels.match_expressions.push(Expression {
            key,
            operator: Operator::NotIn,
            values,
        });
        request
    };
    for n in 1..100 {
        assert_eq!(index.pick(&all_but(n), &[], 0), Some((Key::new("games", "gs-0"), 0)));
    }
    assert_eq!(index.views.len(), 1);
    for n in 1..100 {
        let mut hopeless = all_but(n);
        hopeless.selectors[0].counters.insert("missing".into(), Default::default());
        assert_eq!(index.pick(&hopeless, &[], 0), None);
    }
    assert_eq!(index.views.len(), 2);
    assert_eq!(index.pick(&all_but(0), &[], 0), Some((Key::new("games", "gs-1"), 0)));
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
        assert_eq!(index.pick(&request, &[], 0), None);
    }
    assert_eq!(index.views.len(), MAX_VIEWS);
    for n in 1..100 {
        let mut request = asking_for(&[]);
        request.selectors[0].players.max_available = n;
        assert!(index.pick(&request, &[], 0).is_some());
    }
    assert_eq!(index.views.len(), MAX_VIEWS_PER_SERVER + 1);
}
