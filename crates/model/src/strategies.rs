//! Generators for property tests. They draw from few keys and values, so that matches are common.

use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::labels::{Expression, LabelSelector, Labels, Operator};
use crate::request::*;
use crate::resources::{Counter, List, Order, Priority, PriorityKind, Scheduling, State};
use crate::server::Server;

pub const NAMESPACE: &str = "games";

/// The same cases on every run, unless `PROPTEST_CASES` or `PROPTEST_RNG_SEED` says otherwise.
pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// A few bytes of a valid input, replaced by others.
#[derive(Debug, Clone)]
pub struct Damage {
    at: Index,
    removed: usize,
    inserted: Vec<u8>,
}

impl Damage {
    pub fn to(&self, whole: &[u8]) -> Vec<u8> {
        let start = self.at.index(whole.len() + 1);
        [&whole[..start], &self.inserted, whole.get(start + self.removed..).unwrap_or_default()].concat()
    }
}

/// Inserts any bytes, or more often one of the `tokens`, which have spaces between them.
pub fn damage(tokens: &str) -> impl Strategy<Value = Damage> + use<> {
    let tokens: Vec<_> = tokens.split(' ').map(|token| token.as_bytes().to_vec()).collect();
    let inserted = prop_oneof![2 => select(tokens), 1 => vec(any::<u8>(), 0..3)];
    (any::<Index>(), 0..3_usize, inserted).prop_map(|(at, removed, inserted)| Damage {
        at,
        removed,
        inserted,
    })
}

fn word() -> impl Strategy<Value = String> + Clone {
    select(&["a", "b", "c"][..]).prop_map(String::from)
}

fn words(most: usize) -> impl Strategy<Value = Vec<String>> {
    btree_set(word(), 0..=most).prop_map(Vec::from_iter)
}

/// Mostly empty, so that a selector seldom has every part at once.
fn seldom<T: std::fmt::Debug + Default>(part: impl Strategy<Value = T>) -> impl Strategy<Value = T> {
    prop::option::weighted(0.3, part).prop_map(Option::unwrap_or_default)
}

fn labels(most: usize) -> impl Strategy<Value = Labels> {
    btree_map(word(), word(), 0..=most)
}

pub fn server() -> impl Strategy<Value = Server> {
    let state =
        select(&[State::Ready, State::Ready, State::Allocated, State::Allocated, State::Reserved][..]);
    let counter = || (0..4i64, 0..5i64).prop_map(|(count, capacity)| Counter { count, capacity });
    let list = (0..4i64, words(2)).prop_map(|(capacity, values)| List { capacity, values });
    (
        state,
        labels(3),
        btree_map(word(), counter(), 0..=3),
        btree_map(word(), list, 0..=3),
        prop::option::of(counter()),
    )
        .prop_map(|(state, labels, counters, lists, players)| Server {
            state,
            labels,
            counters,
            lists,
            players,
        })
}

pub fn selector() -> impl Strategy<Value = Selector> {
    let operator = select(&[Operator::In, Operator::NotIn, Operator::Exists, Operator::DoesNotExist][..]);
    let expression = (word(), operator, vec(word(), 1..3)).prop_map(|(key, operator, values)| {
        let values = if matches!(operator, Operator::In | Operator::NotIn) { values } else { Vec::new() };
        Expression { key, operator, values }
    });
    let labels = (seldom(labels(2)), seldom(vec(expression, 1..3)))
        .prop_map(|(match_labels, match_expressions)| LabelSelector { match_labels, match_expressions });
    let bounds = || {
        (0..3i64, prop::option::of(0..2i64))
            .prop_map(|(min, span)| Bounds { min, max: span.map_or(0, |span| min + span) })
    };
    let counter = (bounds(), bounds()).prop_map(|(count, available)| CounterSelector { count, available });
    let list = (prop::option::of(word()), bounds())
        .prop_map(|(contains, available)| ListSelector { contains, available });
    let players = (0..3u64, 0..4u64)
        .prop_map(|(min_available, max_available)| PlayerSelector { min_available, max_available });
    let state = select(&[WantedState::Ready, WantedState::Allocated][..]);
    (
        state,
        labels,
        seldom(btree_map(word(), counter, 1)),
        seldom(btree_map(word(), list, 1)),
        seldom(players),
    )
        .prop_map(|(state, labels, counters, lists, players)| Selector {
            state,
            labels,
            counters,
            lists,
            players,
        })
}

pub fn request() -> impl Strategy<Value = AllocationRequest> {
    let kind = select(&[PriorityKind::Counter, PriorityKind::List][..]);
    let priority = (kind, word(), select(&[Order::Ascending, Order::Descending][..]))
        .prop_map(|(kind, key, order)| Priority { kind, key, order });
    let scheduling = select(&[Scheduling::Packed, Scheduling::Distributed][..]);
    let counter =
        (1..3i64).prop_map(|by| CounterAction { capacity: None, change: Some(CounterChange::Increment(by)) });
    let list = (words(2), words(1)).prop_map(|(add, delete)| ListAction { capacity: None, add, delete });
    let actions = (labels(1), btree_map(word(), counter, 0..2), btree_map(word(), list, 0..2)).prop_map(
        |(labels, counters, lists)| Actions {
            metadata: MetadataPatch { labels, ..Default::default() },
            counters,
            lists,
        },
    );
    (vec(selector(), 1..3), scheduling, vec(priority, 0..3), actions).prop_map(
        |(selectors, scheduling, priorities, actions)| AllocationRequest {
            selectors,
            scheduling,
            priorities,
            actions,
            ..AllocationRequest::any_ready(NAMESPACE)
        },
    )
}
