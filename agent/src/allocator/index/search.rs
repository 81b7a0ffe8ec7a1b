//! A request's way through its selectors, which can stop after any step and go on later.
//!
//! Servers change while it is stopped. So it first goes over those that did, and its answer is true of the index as it is at the end.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_model::labels::{Expression, LabelSelector, Operator};
use muster_model::request::{AllocationRequest, Selector, WantedState};

use super::Index;
use super::changes::Reader;
use super::postings::Cursor;
use super::view::{INSERT, MAX_KEPT_WEIGHT, Query, View, weight_of};
use crate::allocator::budget::{Budget, Unfinished, VISIT};
use crate::allocator::entry::Entry;
use crate::store::Key;

/// Up to this many candidates are compared on the spot, so one-off selectors leave no view behind.
const FEW: usize = 16;
/// Beside the winner's. More would let one request push out the views of all others.
pub(super) const MAX_NEW_VIEWS: usize = 4;
/// A scan finds few of its servers in the CPU's caches, so its work counts this many times.
const COLD: usize = 3;
/// For finding the best server that a selector does not exclude, in the view of one without exclusions.
const MAX_SKIPPING_WORK: usize = 2 * 1024;
/// The census is asked no longer than this.
const MAX_CENSUS_WORK: usize = 8 * 1024;

/// What to find.
#[derive(Clone, Copy)]
pub(in crate::allocator) struct Wanted<'a> {
    pub(in crate::allocator) request: &'a AllocationRequest,
    pub(in crate::allocator) avoid: &'a [Key],
    /// Selectors for these states match nothing.
    pub(in crate::allocator) skipped: &'a [WantedState],
    /// Settles a random draw.
    pub(in crate::allocator) chance: u64,
}

/// The default serves for one slice only, and begins no scan that it cannot end.
#[derive(Default)]
pub(in crate::allocator) struct Progress {
    is_resumable: bool,
    changes: Option<Reader>,
    skipped: Vec<WantedState>,
    /// The selectors before this one matched nothing, and weigh this much together.
    passed: usize,
    passed_weight: usize,
    /// Those of them that a server has come to match since.
    reopened: BTreeSet<usize>,
    scan: Option<Scan>,
    new_views: usize,
}

/// A view in the making.
struct Scan {
    target: Target,
    cursor: Cursor,
    view: View,
    visited: usize,
}

#[derive(Clone, PartialEq, Eq)]
struct Target {
    position: usize,
    /// The selector without its exclusions, when that is scanned in its place.
    wider: Option<Selector>,
}

impl Progress {
    pub(in crate::allocator) fn resumable() -> Self {
        Self { is_resumable: true, ..Self::default() }
    }

    /// Whether it holds memory that grows with the number of servers.
    pub(in crate::allocator) fn is_building_view(&self) -> bool {
        self.scan.as_ref().is_some_and(|scan| scan.view.len() > 0)
    }
}

impl Target {
    fn selector<'a>(&'a self, request: &'a AllocationRequest) -> &'a Selector {
        self.wider.as_ref().unwrap_or(&request.selectors[self.position])
    }
}

impl Index {
    /// The winner, and the position of the selector that it matched.
    pub(in crate::allocator) fn pick(
        &mut self,
        wanted: Wanted<'_>,
        progress: &mut Progress,
        budget: &mut Budget,
    ) -> Result<Option<(Key, usize)>, Unfinished> {
        let hidden =
            Vec::from_iter(wanted.avoid.iter().filter_map(|key| Some((key, self.get(key)?.clone()))));
        for (key, entry) in &hidden {
            self.replace(key, Some(Entry { withdrawn: true, ..entry.clone() }));
        }
        let winner =
            self.catch_up(wanted, progress, budget).and_then(|()| self.first_match(wanted, progress, budget));
        for (key, entry) in hidden {
            self.replace(key, Some(entry));
        }
        winner
    }

    pub(in crate::allocator) fn drop_scan(&mut self, progress: &mut Progress) {
        if let Some(scan) = progress.scan.take() {
            scan.view.discard(&mut self.discards);
        }
    }

    /// About how many servers it takes to scan for every selector.
    pub(in crate::allocator) fn reach(&self, request: &AllocationRequest) -> usize {
        request.selectors.iter().map(|selector| self.postings.rarest(&request.namespace, selector).1).sum()
    }

    fn catch_up(
        &mut self,
        Wanted { request, skipped, .. }: Wanted<'_>,
        progress: &mut Progress,
        budget: &mut Budget,
    ) -> Result<(), Unfinished> {
        if !progress.is_resumable {
            return Ok(());
        }
        let is_outrun = progress.changes.as_ref().is_some_and(|reader| self.changes.has_outrun(reader));
        if is_outrun || progress.skipped != skipped {
            self.drop_scan(progress);
            *progress =
                Progress { skipped: skipped.into(), new_views: progress.new_views, ..Progress::resumable() };
        }
        let Progress { changes, passed, passed_weight, reopened, scan, .. } = progress;
        let reader = changes.get_or_insert_with(|| self.changes.reader());
        while let Some((key, old)) = self.changes.next(reader) {
            let is_here = *key.namespace == request.namespace;
            if let Some(Scan { target, view, .. }) = scan {
                old.as_ref().filter(|_| is_here).inspect(|old| view.remove(&key.name, old));
                // Other namespaces' servers count towards a node's load too.
                for entry in old.iter().chain(self.get(key)) {
                    view.set_load(&entry.node, self.load(&entry.node));
                }
                let selector = target.selector(request);
                if is_here {
                    self.offer(key, selector, view);
                }
                budget.spend(selector.weight() + 2 * INSERT);
            }
            if let Some(entry) = self.get(key).filter(|entry| is_here && entry.is_candidate()) {
                reopened.extend((0..*passed).filter(|n| request.selectors[*n].matches(&entry.server)));
                budget.spend(*passed_weight);
            }
            budget.spend(VISIT);
            budget.check()?;
        }
        Ok(())
    }

    fn first_match(
        &mut self,
        wanted: Wanted<'_>,
        progress: &mut Progress,
        budget: &mut Budget,
    ) -> Result<Option<(Key, usize)>, Unfinished> {
        loop {
            let position = progress.reopened.first().copied().unwrap_or(progress.passed);
            let Some(selector) = wanted.request.selectors.get(position) else { return Ok(None) };
            if !wanted.skipped.contains(&selector.state)
                && let Some(name) = self.best(wanted, position, progress, budget)?
            {
                return Ok(Some((
                    Key { namespace: wanted.request.namespace.as_str().into(), name },
                    position,
                )));
            }
            if progress.scan.as_ref().is_some_and(|scan| scan.target.position == position) {
                self.drop_scan(progress);
            }
            if progress.reopened.pop_first().is_none() {
                progress.passed += 1;
                progress.passed_weight += selector.weight();
            }
            budget.check()?;
        }
    }

    fn best(
        &mut self,
        wanted: Wanted<'_>,
        position: usize,
        progress: &mut Progress,
        budget: &mut Budget,
    ) -> Result<Option<Arc<str>>, Unfinished> {
        let (request, exact) = (wanted.request, Target { position, wider: None });
        let selector = &request.selectors[position];
        if let Some(view) = self.kept_view(request, selector, budget) {
            return Ok(view.best(wanted.chance).cloned());
        }
        // "Any but this one" differs from request to request. Unless it excludes many of the servers that would
        // win anyway, it needs no view of its own.
        if progress.scan.as_ref().is_none_or(|scan| scan.target != exact)
            && let Some(wider) = without_exclusions(selector)
        {
            // Other bits, so that a draw which follows this one is still even.
            let wanted = Wanted { chance: wanted.chance.swap_bytes(), ..wanted };
            let winner = match self.kept_view(request, &wider, budget) {
                Some(view) => view.best(wanted.chance).cloned(),
                None => {
                    self.scan(wanted, Target { position, wider: Some(wider.clone()) }, progress, budget)?
                }
            };
            if winner.as_ref().is_none_or(|name| self.is_match(request, position, name)) {
                return Ok(winner);
            }
            let view = Query::new(request, &wider).and_then(|query| self.views.get(&query));
            let per_try = INSERT + selector.weight();
            let accepts = |name: &Arc<str>| {
                budget.spend(per_try);
                self.is_match(request, position, name)
            };
            if let Some(next_best) =
                view.and_then(|view| view.best_of(MAX_SKIPPING_WORK / per_try, wanted.chance, accepts))
            {
                return Ok(Some(next_best.clone()));
            }
        }
        self.scan(wanted, exact, progress, budget)
    }

    fn kept_view(
        &mut self,
        request: &AllocationRequest,
        selector: &Selector,
        budget: &mut Budget,
    ) -> Option<&View> {
        let query = Query::new(request, selector);
        // It is copied and hashed.
        budget.spend(VISIT + query.as_ref().map_or(0, |query| 2 * query.weight()));
        let view = self.views.get_mut(&query?)?;
        self.clock += 1;
        view.last_used = self.clock;
        Some(view)
    }

    fn scan(
        &mut self,
        Wanted { request, chance, .. }: Wanted<'_>,
        target: Target,
        progress: &mut Progress,
        budget: &mut Budget,
    ) -> Result<Option<Arc<str>>, Unfinished> {
        let selector = target.selector(request);
        let (per_visit, per_match) = (VISIT + selector.weight(), INSERT + 2 * request.priorities.len());
        let mut scan = match progress.scan.take_if(|scan| scan.target == target) {
            Some(scan) => scan,
            None => {
                let (cursor, steps) = self.postings.rarest(&request.namespace, selector);
                budget.spend(2 * per_visit + weight_of(&request.priorities));
                if steps > FEW && self.is_ruled_out(request, selector, steps, budget) {
                    self.keep(request, selector, View::new(request), progress);
                    return Ok(None);
                }
                if !progress.is_resumable
                    && !budget.covers(steps.saturating_mul(COLD * (per_visit + per_match)))
                {
                    return Err(Unfinished);
                }
                Scan { target: target.clone(), cursor, view: View::new(request), visited: 0 }
            }
        };
        let namespace = Arc::<str>::from(request.namespace.as_str());
        let listed = scan.view.len();
        let walk = self.postings.walk((&namespace, selector), &mut scan.cursor, budget, |name| {
            scan.visited += 1;
            let key = Key { namespace: namespace.clone(), name: name.clone() };
            COLD * (per_visit + per_match * usize::from(self.offer(&key, selector, &mut scan.view)))
        });
        self.discards.free(2 * (scan.view.len() - listed));
        if walk.is_err() {
            self.drop_scan(progress);
            progress.scan = Some(scan);
            return Err(Unfinished);
        }
        let winner = scan.view.best(chance).cloned();
        if winner.as_ref().is_some_and(|name| self.is_match(request, target.position, name)) {
            progress.new_views = 0;
        }
        if scan.visited > FEW {
            self.keep(request, selector, scan.view, progress);
        } else if scan.view.len() > FEW {
            scan.view.discard(&mut self.discards);
        }
        Ok(winner)
    }

    /// Asks the census, unless that is long, or longer than the scan that it would save.
    fn is_ruled_out(
        &self,
        request: &AllocationRequest,
        selector: &Selector,
        steps: usize,
        budget: &mut Budget,
    ) -> bool {
        let (per_group, mut groups) = (VISIT + 2 * selector.weight(), 0);
        let is_ruled_out = self.census.groups_that_may_match(&request.namespace, selector).all(|may_match| {
            groups += 1;
            !may_match && groups < steps && groups * per_group <= MAX_CENSUS_WORK
        });
        budget.spend(groups * per_group);
        is_ruled_out
    }

    fn keep(
        &mut self,
        request: &AllocationRequest,
        selector: &Selector,
        mut view: View,
        progress: &mut Progress,
    ) {
        let Some(query) = Query::new(request, selector).filter(|_| progress.new_views < MAX_NEW_VIEWS) else {
            return view.discard(&mut self.discards);
        };
        progress.new_views += 1;
        self.make_room();
        self.clock += 1;
        view.last_used = self.clock;
        if let Some(replaced) = self.views.insert(query, view) {
            replaced.discard(&mut self.discards);
        }
    }

    /// Puts the server into `view` if it matches.
    fn offer(&self, key: &Key, selector: &Selector, view: &mut View) -> bool {
        let entry = self.get(key).filter(|entry| entry.is_candidate() && selector.matches(&entry.server));
        entry.inspect(|entry| view.insert(&key.name, entry, self.load(&entry.node))).is_some()
    }

    fn is_match(&self, request: &AllocationRequest, position: usize, name: &str) -> bool {
        let entry = self.get(&Key::new(&request.namespace, name));
        entry.is_some_and(|entry| request.selectors[position].matches(&entry.server))
    }
}

/// `None` if it has none, or is too large for a view even without them.
fn without_exclusions(selector: &Selector) -> Option<Selector> {
    let Selector { state, labels, counters, lists, players } = selector;
    let is_exclusion = |expression: &&Expression| expression.operator == Operator::NotIn;
    let excluded: usize =
        labels.match_expressions.iter().filter(is_exclusion).map(|it| it.values.len()).sum();
    (excluded > 0 && selector.weight() - excluded <= MAX_KEPT_WEIGHT).then(|| Selector {
        state: *state,
        labels: LabelSelector {
            match_labels: labels.match_labels.clone(),
            match_expressions: labels
                .match_expressions
                .iter()
                .filter(|it| !is_exclusion(it))
                .cloned()
                .collect(),
        },
        counters: counters.clone(),
        lists: lists.clone(),
        players: *players,
    })
}
