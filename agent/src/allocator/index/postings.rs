//! From a state, label or list value to the servers that have it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::ops::Bound;
use std::sync::Arc;

use muster_model::labels::Operator;
use muster_model::request::{Selector, WantedState};
use muster_model::server::Server;

use crate::allocator::budget::{Budget, Unfinished, VISIT};
use crate::allocator::shards::shard_of;
use crate::store::Key;

const BUCKETS: usize = 1 << 15;
/// Of each kind of requirement, and of the values of each, when choosing the rarest.
const MAX_COMPARED: usize = 16;
/// One server in so many has the fact `Sampled`.
const SAMPLED: usize = 64;
/// A walk makes this many steps before it gives way, so that it ends however busy the lock is.
const LEAST_STEPS: usize = 16;

#[derive(Hash)]
pub(super) enum Fact<'a> {
    Exists,
    /// Its name has drawn a lot.
    Sampled,
    Label(&'a str, &'a str),
    ListValue(&'a str, &'a str),
}

/// Something that every match of a selector has.
enum Requirement<'a> {
    Label(&'a str, &'a str),
    LabelIn(&'a str, &'a [String]),
    ListValue(&'a str, &'a str),
    Exists,
}

/// A hash of a namespace, a state and a fact. A collision only adds candidates that then fail to match.
type Term = u64;

pub(super) struct Postings {
    hasher: RandomState,
    names: BTreeSet<(Term, Arc<str>)>,
    /// A count-min sketch of how many names each term has. Exact counts would take as much room as the names.
    counts: Box<[u32]>,
}

/// A place among the servers that meet one of a selector's requirements.
pub(super) struct Cursor {
    requirement: usize,
    fact: usize,
    after: Option<Arc<str>>,
}

impl Default for Postings {
    fn default() -> Self {
        Self { hasher: RandomState::new(), names: BTreeSet::new(), counts: vec![0; BUCKETS].into() }
    }
}

impl Postings {
    pub(super) fn replace(&mut self, key: &Key, old: Option<&Server>, new: Option<&Server>) {
        let [old, new] = [old, new].map(|server| server.map(|s| self.terms(key, s)).unwrap_or_default());
        for term in old.difference(&new) {
            self.names.remove(&(*term, key.name.clone()));
            buckets(*term).into_iter().for_each(|bucket| self.counts[bucket] -= 1);
        }
        for term in new.difference(&old) {
            self.names.insert((*term, key.name.clone()));
            buckets(*term).into_iter().for_each(|bucket| self.counts[bucket] += 1);
        }
    }

    /// The start of the selector's rarest requirement, and about how many steps its walk takes.
    pub(super) fn rarest(&self, namespace: &str, selector: &Selector) -> (Cursor, usize) {
        let steps = |requirement: Requirement<'_>| {
            let facts = (0..MAX_COMPARED).map_while(|n| requirement.fact(n));
            let servers: usize = facts.map(|fact| self.estimate(namespace, selector.state, &fact)).sum();
            (servers * requirement.len() / requirement.len().clamp(1, MAX_COMPARED)) + requirement.len()
        };
        let rarest = requirements(selector).map(steps).zip(0..).min();
        let (steps, requirement) = rarest.unwrap_or_default();
        (Cursor { requirement, fact: 0, after: None }, steps)
    }

    /// Visits the servers from `cursor` on, among which is every match. `visit` returns the work that it did.
    pub(super) fn walk(
        &self,
        (namespace, selector): (&str, &Selector),
        cursor: &mut Cursor,
        budget: &mut Budget,
        mut visit: impl FnMut(&Arc<str>) -> usize,
    ) -> Result<(), Unfinished> {
        let requirement = requirements(selector).nth(cursor.requirement).unwrap_or(Requirement::Exists);
        let mut steps = 0;
        while let Some(fact) = requirement.fact(cursor.fact) {
            for name in self.names_after(self.term(namespace, selector.state, &fact), cursor.after.take()) {
                budget.spend(visit(name));
                steps += 1;
                if steps >= LEAST_STEPS {
                    budget.give_way();
                }
                budget.check().inspect_err(|_| cursor.after = Some(name.clone()))?;
            }
            cursor.fact += 1;
            budget.spend(VISIT);
            budget.check()?;
        }
        Ok(())
    }

    pub(super) fn holders(
        &self,
        namespace: &str,
        state: WantedState,
        fact: &Fact<'_>,
    ) -> impl Iterator<Item = &Arc<str>> + use<'_> {
        self.names_after(self.term(namespace, state, fact), None)
    }

    /// Never too low.
    fn estimate(&self, namespace: &str, state: WantedState, fact: &Fact<'_>) -> usize {
        let [a, b] = buckets(self.term(namespace, state, fact));
        self.counts[a].min(self.counts[b]) as usize
    }

    fn names_after(&self, term: Term, after: Option<Arc<str>>) -> impl Iterator<Item = &Arc<str>> {
        let start = after.map_or(Bound::Included((term, Arc::default())), |it| Bound::Excluded((term, it)));
        let from = self.names.range((start, Bound::Unbounded));
        from.take_while(move |(found, _)| *found == term).map(|(_, name)| name)
    }

    fn terms(&self, key: &Key, server: &Server) -> BTreeSet<Term> {
        let Some(state) = WantedState::of(server.state) else {
            return BTreeSet::new();
        };
        let labels = server.labels.iter().map(|(key, value)| Fact::Label(key, value));
        let lists = server.lists.iter();
        let values =
            lists.flat_map(|(key, list)| list.values.iter().map(|value| Fact::ListValue(key, value)));
        labels
            .chain(values)
            .chain([Fact::Exists])
            .chain((shard_of(&key.name, SAMPLED) == 0).then_some(Fact::Sampled))
            .map(|fact| self.term(&key.namespace, state, &fact))
            .collect()
    }

    fn term(&self, namespace: &str, state: WantedState, fact: &Fact<'_>) -> Term {
        self.hasher.hash_one((namespace, state, fact))
    }
}

fn buckets(term: Term) -> [usize; 2] {
    [term, term >> 32].map(|bits| bits as usize % BUCKETS)
}

fn requirements(selector: &Selector) -> impl Iterator<Item = Requirement<'_>> {
    let labels = selector.labels.match_labels.iter().map(|(key, value)| Requirement::Label(key, value));
    let choices = selector.labels.match_expressions.iter().filter(|e| e.operator == Operator::In);
    let choices = choices.map(|e| Requirement::LabelIn(&e.key, &e.values));
    let lists = selector.lists.iter().take(MAX_COMPARED);
    let lists = lists.filter_map(|(key, list)| Some(Requirement::ListValue(key, list.contains.as_ref()?)));
    labels.take(MAX_COMPARED).chain(choices.take(MAX_COMPARED)).chain(lists).chain([Requirement::Exists])
}

impl<'a> Requirement<'a> {
    /// How many facts there are, of which any will do.
    fn len(&self) -> usize {
        if let Self::LabelIn(_, values) = self { values.len() } else { 1 }
    }

    fn fact(&self, n: usize) -> Option<Fact<'a>> {
        (n < self.len()).then(|| match *self {
            Self::Label(key, value) => Fact::Label(key, value),
            Self::LabelIn(key, values) => Fact::Label(key, &values[n]),
            Self::ListValue(key, value) => Fact::ListValue(key, value),
            Self::Exists => Fact::Exists,
        })
    }
}
