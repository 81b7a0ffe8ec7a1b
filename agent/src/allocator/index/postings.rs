//! From a state, label or list value to the servers that have it.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use muster_model::labels::Operator;
use muster_model::request::{Selector, WantedState};
use muster_model::server::Server;

use crate::store::Key;

#[derive(Hash)]
enum Fact<'a> {
    Exists,
    Label(&'a str, &'a str),
    ListValue(&'a str, &'a str),
}

/// A hash of a namespace, a state and a fact. A collision only adds candidates that then fail to match.
type Term = u64;

#[derive(Default)]
pub(super) struct Postings {
    hasher: RandomState,
    names: BTreeSet<(Term, Arc<str>)>,
}

impl Postings {
    pub(super) fn replace(&mut self, key: &Key, old: Option<&Server>, new: Option<&Server>) {
        let [old, new] = [old, new].map(|server| server.map(|s| self.terms(key, s)).unwrap_or_default());
        for term in old.difference(&new) {
            self.names.remove(&(*term, key.name.clone()));
        }
        self.names.extend(new.difference(&old).map(|term| (*term, key.name.clone())));
    }

    /// Every match of `selector` is among these. The cost follows its rarest requirement.
    pub(super) fn candidates(&self, namespace: &str, selector: &Selector) -> Vec<Arc<str>> {
        let labels = selector.labels.match_labels.iter().map(|(key, value)| vec![Fact::Label(key, value)]);
        let choices = selector.labels.match_expressions.iter().filter(|e| e.operator == Operator::In);
        let choices = choices.map(|e| e.values.iter().map(|value| Fact::Label(&e.key, value)).collect());
        let lists = selector.lists.iter();
        let lists = lists.filter_map(|(key, list)| Some(vec![Fact::ListValue(key, list.contains.as_ref()?)]));

        let mut walks: Vec<_> = (labels.chain(choices).chain(lists).chain([vec![Fact::Exists]]))
            .map(|any_of: Vec<Fact<'_>>| {
                let terms = any_of.iter().map(|fact| self.term(namespace, selector.state, fact));
                Vec::from_iter(terms.collect::<BTreeSet<_>>()).into_iter().flat_map(|term| self.holders(term))
            })
            .map(|walk| (walk.clone(), walk))
            .collect();
        // Step through all of them together: the first to run out is the shortest.
        loop {
            if let Some(shortest) = walks.iter_mut().position(|(_, walk)| walk.next().is_none()) {
                return walks.swap_remove(shortest).0.cloned().collect();
            }
        }
    }

    fn holders(&self, term: Term) -> impl Iterator<Item = &Arc<str>> + Clone {
        let from = self.names.range((term, Arc::default())..);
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
            .map(|fact| self.term(&key.namespace, state, &fact))
            .collect()
    }

    fn term(&self, namespace: &str, state: WantedState, fact: &Fact<'_>) -> Term {
        self.hasher.hash_one((namespace, state, fact))
    }
}
