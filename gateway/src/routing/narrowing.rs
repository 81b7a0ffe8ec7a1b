//! The selectors that a cluster is sent, which a drain or a split may narrow.

use std::ops::Deref;
use std::sync::Arc;

use muster_model::request::{Selector, WantedState};
use muster_model::split::Build;

use super::table::{PolicySplit, Route, RouteTable};

#[derive(Clone)]
pub(crate) enum Selectors<'a> {
    Whole(&'a [Selector]),
    Narrowed(Arc<[Selector]>),
}

/// The build that a call asks one policy's cluster for first.
#[derive(Clone)]
pub(crate) struct BuildDraw {
    pub(crate) source: Arc<PolicySplit>,
    chance: f64,
}

/// For one call. It draws once, and clusters with the same split share their selectors.
pub(super) struct Narrowing<'a, F> {
    table: &'a RouteTable,
    whole: &'a [Selector],
    chance: std::cell::LazyCell<f64, F>,
    last: Option<(&'a PolicySplit, Arc<[Selector]>)>,
}

impl<'a, F: FnOnce() -> f64> Narrowing<'a, F> {
    pub(super) fn new(table: &'a RouteTable, whole: &'a [Selector], draw: F) -> Self {
        Self { table, whole, chance: std::cell::LazyCell::new(draw), last: None }
    }

    pub(super) fn at(&mut self, route: &'a Route, namespace: &str) -> (Selectors<'a>, Option<BuildDraw>) {
        // A drained cluster starts no match, but players may still join those that it has.
        if self.table.drain_for(route, namespace).is_some() {
            let joins = self.whole.iter().filter(|it| it.state == WantedState::Allocated);
            return (Selectors::Narrowed(joins.cloned().collect()), None);
        }
        let applies =
            |it: &&Arc<PolicySplit>| self.whole.iter().any(|selector| it.split.applies_to(selector));
        let Some(source) = self.table.split_for(route, namespace).filter(applies) else {
            return (Selectors::Whole(self.whole), None);
        };
        let draw = BuildDraw { source: source.clone(), chance: *self.chance };
        self.last.take_if(|(last, _)| last.split != source.split);
        let (_, selectors) =
            self.last.get_or_insert_with(|| (source, source.split.narrow(self.whole, draw.build()).into()));
        (Selectors::Narrowed(selectors.clone()), Some(draw))
    }
}

impl BuildDraw {
    pub(crate) fn build(&self) -> &Build {
        self.source.split.draw(self.chance)
    }
}

impl Deref for Selectors<'_> {
    type Target = [Selector];

    fn deref(&self) -> &[Selector] {
        match self {
            Self::Whole(selectors) => selectors,
            Self::Narrowed(selectors) => selectors,
        }
    }
}
