//! Which clusters a request may go to. It depends only on the policies, so it is worked out once per table.

use std::collections::HashSet;
use std::sync::Arc;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use muster_model::allocation::{Failure, FailureKind};
use muster_model::labels::{LabelSelector, Labels};

use super::RoutingOptions;
use crate::routing::table::Policies;

const MAX_BYTES: u64 = 8 << 20;

/// All that a selection takes from a request.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SelectionKey {
    pub(crate) namespace: String,
    pub(crate) selector: LabelSelector,
    pub(crate) options: RoutingOptions,
    /// Whether it could be served by a match that is already running.
    pub(crate) can_join: bool,
}

#[derive(Default)]
pub(crate) struct Selection {
    /// Best first. The order within a level is drawn for each request.
    pub(crate) levels: Vec<Vec<Entrant>>,
    /// Clusters, each with the reason.
    pub(crate) ruled_out: Vec<(String, String)>,
    /// Set exactly when `levels` is empty.
    pub(crate) failure: Option<Failure>,
}

pub(crate) struct Entrant {
    /// Its position among the namespace's routes.
    pub(crate) route: usize,
    pub(crate) rank: usize,
    pub(crate) weight: u128,
}

/// The selections that were made from one table.
pub(crate) struct Selections(Cache<SelectionKey, Arc<Selection>>);

impl Default for Selections {
    fn default() -> Self {
        let weigh = |question: &SelectionKey, selection: &Arc<Selection>| {
            // Its texts, and about as much again for their allocations.
            u32::try_from(2 * format!("{question:?}").len() + selection.bytes()).unwrap_or(u32::MAX)
        };
        let builder = Cache::builder().max_capacity(MAX_BYTES).eviction_policy(EvictionPolicy::lru());
        Self(builder.weigher(weigh).build())
    }
}

impl Selections {
    /// `policies` are those of the question's namespace.
    pub(crate) fn get(&self, policies: &Policies, question: SelectionKey) -> Arc<Selection> {
        self.0.get(&question).unwrap_or_else(|| {
            let selection = Arc::new(select(policies, &question));
            self.0.insert(question, selection.clone());
            selection
        })
    }
}

impl Selection {
    fn bytes(&self) -> usize {
        let texts = self.ruled_out.iter().map(|(cluster, reason)| cluster.len() + reason.len());
        let entrants = self.levels.iter().map(|level| size_of_val(level) + size_of_val(level.as_slice()));
        size_of_val(self.ruled_out.as_slice()) + texts.chain(entrants).sum::<usize>()
    }
}

fn select(policies: &Policies, question: &SelectionKey) -> Selection {
    let SelectionKey { selector, options, can_join, .. } = question;
    let (mut selected, mut ruled_out) = (Vec::new(), Vec::<(&str, String)>::new());
    for (position, route) in policies.routes.iter().enumerate() {
        let reason = match &route.drain {
            _ if !selector.matches(&route.labels) => "it does not match the policySelector".into(),
            _ if !options.required.matches(&route.labels) => {
                "its labels are not those that the request requires".into()
            }
            Some(reason) if !can_join => format!("it is drained: {reason}"),
            _ => {
                selected.push((options.rank(&route.labels), route, position));
                continue;
            }
        };
        ruled_out.push((&route.cluster, reason));
    }
    selected.sort_by_key(|(rank, ..)| *rank);

    let (mut levels, mut placed) = (Vec::new(), HashSet::new());
    for level in selected.chunk_by(|a, b| (a.0, a.1.priority) == (b.0, b.1.priority)) {
        let mut entrants = Vec::new();
        for namesakes in level.chunk_by(|a, b| a.1.cluster == b.1.cluster) {
            let weight = namesakes.iter().map(|(_, route, _)| u128::from(route.weight)).sum::<u128>()
                / namesakes.len() as u128;
            match namesakes.iter().find(|(_, route, _)| weight > 0 && route.weight > 0) {
                Some(&(rank, route, position)) if placed.insert(route.cluster.as_str()) => {
                    entrants.push(Entrant { route: position, rank, weight });
                }
                Some(_) => {}
                None => ruled_out.push((&namesakes[0].1.cluster, "it has weight 0".into())),
            }
        }
        levels.extend(Some(entrants).filter(|entrants| !entrants.is_empty()));
    }
    let is_wanted = |labels: &Labels| selector.matches(labels) && options.required.matches(labels);
    let broken = policies.broken.iter().filter(|it| is_wanted(&it.labels));
    ruled_out.extend(broken.map(|it| (it.name.as_str(), format!("its policy is broken: {}", it.problem))));

    let mut told = HashSet::new();
    let ruled_out = ruled_out.iter().filter(|entry| !placed.contains(entry.0) && told.insert(*entry));
    Selection {
        ruled_out: ruled_out.map(|(cluster, reason)| (cluster.to_string(), reason.clone())).collect(),
        failure: levels.is_empty().then(|| explain_empty(policies, is_wanted, options)),
        levels,
    }
}

fn explain_empty(
    policies: &Policies,
    is_wanted: impl Fn(&Labels) -> bool,
    options: &RoutingOptions,
) -> Failure {
    if let Some(broken) = policies.broken.iter().find(|broken| is_wanted(&broken.labels)) {
        return Failure::new(FailureKind::NoPolicy, format!("no usable policy: {}", broken.problem));
    }
    let wanted: Vec<_> = policies.routes.iter().filter(|route| is_wanted(&route.labels)).collect();
    if wanted.is_empty() {
        let message = if options.requires() {
            "no selected GameServerAllocationPolicy has the required labels; a choice of values is written LABEL in (a,b)"
        } else {
            "no GameServerAllocationPolicy matches the policySelector"
        };
        return Failure::new(FailureKind::NoPolicy, message);
    }
    let why = if wanted.iter().any(|route| route.drain.is_some()) {
        "is drained or has weight 0"
    } else {
        "has weight 0"
    };
    Failure::new(FailureKind::Full, format!("{}: every selected policy {why}", Failure::full()))
}
