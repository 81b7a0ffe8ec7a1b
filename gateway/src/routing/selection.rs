//! Which of a namespace's policies a request may use. It depends only on the policies, so it is cached.

use std::collections::HashSet;
use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use muster_model::labels::LabelSelector;

use super::outcome::CallError;
use super::reason::Exclusion;
use super::table::{Policies, Route};

const MAX_BYTES: u64 = 8 << 20;

/// All that a selection takes from a request. What only ranks clusters is no part of it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct SelectionKey {
    pub(super) namespace: String,
    pub(super) selector: LabelSelector,
    pub(super) required: LabelSelector,
    /// Whether it could be served by a match that is already running.
    pub(super) can_join: bool,
}

#[derive(Default)]
pub(super) struct Selection {
    /// Positions among the namespace's routes.
    eligible: Vec<usize>,
    /// For a request with no preference.
    pub(super) unranked: Vec<Ranked>,
    pub(super) excluded: Vec<(Arc<str>, Exclusion)>,
    /// Set exactly when `unranked` is empty.
    pub(super) error: Option<CallError>,
}

/// The route that stands for a cluster.
#[derive(Clone, Copy)]
pub(super) struct Ranked {
    pub(super) position: usize,
    pub(super) rank: usize,
    pub(super) weight: u128,
}

/// The selections that were made from one table.
pub(crate) struct Selections(Cache<SelectionKey, Arc<Selection>>);

impl Default for Selections {
    fn default() -> Self {
        let weigh = |key: &SelectionKey, it: &Arc<Selection>| {
            let lists = size_of_val(&*it.eligible) + size_of_val(&*it.unranked) + size_of_val(&*it.excluded);
            // The key's texts, and about as much again for their allocations.
            u32::try_from(2 * format!("{key:?}").len() + lists).unwrap_or(u32::MAX)
        };
        let builder = Cache::builder().max_capacity(MAX_BYTES).eviction_policy(EvictionPolicy::lru());
        Self(builder.weigher(weigh).build())
    }
}

impl Selections {
    /// `policies` are those of the key's namespace.
    pub(super) fn get(&self, policies: &Policies, key: SelectionKey) -> Arc<Selection> {
        self.0.get(&key).unwrap_or_else(|| {
            let selection = Arc::new(select(policies, &key));
            self.0.insert(key, selection.clone());
            selection
        })
    }
}

#[cfg(test)]
impl Selections {
    pub(super) fn len(&self) -> usize {
        self.0.iter().count()
    }
}

impl Selection {
    pub(super) fn with_weight<'a>(&self, routes: &'a [Route]) -> impl Iterator<Item = &'a Route> {
        self.eligible.iter().map(|&it| &routes[it]).filter(|route| route.weight > 0)
    }

    /// Each cluster once, by rank and then by priority. Policies that share both and a cluster share their mean weight.
    /// A route without a rank is left out.
    pub(super) fn ranked(&self, routes: &[Route], rank: impl Fn(&Route) -> Option<usize>) -> Vec<Ranked> {
        let mut all = Vec::from_iter(
            self.eligible.iter().filter_map(|&it| Some((rank(&routes[it])?, &routes[it], it))),
        );
        all.sort_by_key(|(rank, ..)| *rank);
        let mut seen = HashSet::new();
        let groups =
            all.chunk_by(|a, b| (a.0, a.1.priority, &a.1.cluster) == (b.0, b.1.priority, &b.1.cluster));
        let first_of = |group: &[(usize, &Route, usize)]| {
            let weight = group.iter().map(|it| u128::from(it.1.weight)).sum::<u128>() / group.len() as u128;
            let &(rank, _, position) = group.iter().find(|it| weight > 0 && it.1.weight > 0)?;
            seen.insert(&routes[position].cluster).then_some(Ranked { position, rank, weight })
        };
        groups.filter_map(first_of).collect()
    }
}

fn select(policies: &Policies, key: &SelectionKey) -> Selection {
    let Policies { routes, broken, .. } = policies;
    let mut selection = Selection::default();
    let mut excluded = Vec::new();
    for (position, route) in routes.iter().enumerate() {
        match &route.drain {
            _ if !key.selector.matches(&route.labels) => {
                excluded.push((&route.cluster, Exclusion::NotSelected))
            }
            _ if !key.required.matches(&route.labels) => {
                excluded.push((&route.cluster, Exclusion::NotRequired))
            }
            Some(why) if !key.can_join => excluded.push((&route.cluster, Exclusion::Drained(why.clone()))),
            _ => selection.eligible.push(position),
        }
    }
    selection.unranked = selection.ranked(routes, |_| Some(usize::MAX));

    let is_wanted = |labels| key.selector.matches(labels) && key.required.matches(labels);
    let mut broken = broken.iter().filter(|it| is_wanted(&it.labels));
    let mut wanted = routes.iter().filter(|it| is_wanted(&it.labels));
    excluded.extend(selection.eligible.iter().map(|&it| (&routes[it].cluster, Exclusion::ZeroWeight)));
    excluded.extend(broken.clone().map(|it| (&it.name, Exclusion::BrokenPolicy(it.problem.clone()))));
    let in_use: HashSet<_> = selection.unranked.iter().map(|it| &routes[it.position].cluster).collect();
    let mut seen = HashSet::new();
    excluded.retain(|entry| !in_use.contains(entry.0) && seen.insert(entry.clone()));
    selection.excluded = excluded.into_iter().map(|(cluster, why)| (cluster.clone(), why)).collect();

    selection.error = in_use.is_empty().then(|| match (broken.next(), wanted.clone().next()) {
        (Some(broken), _) => CallError::NoUsablePolicy(broken.problem.clone()),
        (_, None) if key.required.match_expressions.is_empty() => CallError::NoPolicySelected,
        (_, None) => CallError::NoPolicyHasRequiredLabels,
        _ if wanted.any(|route| route.drain.is_some()) => CallError::AllDrainedOrZeroWeight,
        _ => CallError::AllZeroWeight,
    });
    selection
}
