//! A request, and the places where it could be tried.

use std::cmp::Reverse;
use std::sync::Arc;

use muster_model::attempt::Keyed;
use muster_model::flow::Flow;
use muster_model::request::AllocationRequest;
use muster_model::shortage::Shortage;
use muster_proto::allocation::RoutingOptions;

use crate::routing::narrowing::{BuildDraw, Narrowing, Selectors};
use crate::routing::outcome::CallError;
use crate::routing::plan::{Plan, Planner};
use crate::routing::reason::{Readiness, Reason};
use crate::routing::table::{Route, RouteTable};
use crate::routing::view::{EndpointId, View};

/// A call as routing sees it. Nothing changes it, so a failover can be run again.
#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) body: AllocationRequest,
    pub(crate) options: RoutingOptions,
    pub(crate) key: Option<Keyed>,
    pub(crate) flow: Flow,
}

#[derive(Clone)]
pub(crate) struct Candidate<'a> {
    pub(crate) route: &'a Route,
    pub(crate) endpoint: EndpointId,
    pub(crate) namespace: &'a str,
    pub(crate) selectors: Selectors<'a>,
    pub(crate) draw: Option<BuildDraw>,
    /// It has refused this call as busy, though it might serve it after a longer wait.
    pub(super) was_busy: bool,
}

impl Request {
    /// With no key, from no caller in particular.
    pub(crate) fn anonymous(body: AllocationRequest, options: RoutingOptions) -> Self {
        Self { body, options, key: None, flow: Flow::default() }
    }

    /// A keyed request draws alike on every gateway, so a retry that outruns the reports goes the same way.
    pub(super) fn draw(&self, purpose: &str, cluster: &str, view: &impl View) -> f64 {
        self.key.map_or_else(|| view.random(), |key| key.draw(purpose, cluster))
    }

    /// Every place where it could be tried, in the order that `draw` gives. That takes a purpose and a cluster.
    pub(crate) fn places<'a>(
        &'a self,
        planner: &'a Planner,
        draw: impl Fn(&str, &str) -> f64,
    ) -> Vec<Candidate<'a>> {
        let plan = planner.plan(&self.body, &self.options, |cluster| draw("order", cluster));
        self.candidates(&planner.table, &plan, || draw("build", ""))
    }

    pub(super) fn candidates<'a>(
        &'a self,
        table: &'a RouteTable,
        plan: &Plan<'a>,
        draw_build: impl FnOnce() -> f64,
    ) -> Vec<Candidate<'a>> {
        let mut narrowing = Narrowing::new(table, &self.body.selectors, draw_build);
        let places = plan
            .order
            .iter()
            .flat_map(|it| it.route.endpoints.iter().map(|endpoint| self.whole(it.route, *endpoint)));
        let narrow = |whole: Candidate<'a>| {
            let (selectors, draw) = narrowing.at(whole.route, whole.namespace);
            Candidate { selectors, draw, ..whole }
        };
        places.map(narrow).collect()
    }

    /// Where the key has been seen, selected or not. After a failover it can be two clusters, and the later
    /// one, where the caller was sent, comes first.
    pub(crate) fn key_holders<'a>(
        &'a self,
        table: &'a RouteTable,
        view: &impl View,
    ) -> Result<Vec<Candidate<'a>>, CallError> {
        let Some(key) = &self.key else {
            return Ok(Vec::new());
        };
        let is_allowed = |it: &Candidate<'_>| self.options.required.matches(&it.route.labels);
        let expiry = |it: &Candidate<'_>| view.key_expiry(it.endpoint, key, it.namespace);
        let mut holders = Vec::new();
        if let Some(policies) = table.namespaces.get(&self.body.namespace) {
            holders.extend(policies.key_scopes.iter().filter_map(|scope| {
                let mut all = scope.routes.iter().map(|it| self.whole(&policies.routes[*it], scope.endpoint));
                let first = all.clone().next()?;
                Some((expiry(&first)?, all.find(is_allowed).unwrap_or(first)))
            }));
        }
        let local =
            table.local.iter().flat_map(|route| route.endpoints.iter().map(|it| self.whole(route, *it)));
        holders.extend(local.filter_map(|it| Some((expiry(&it)?, it))));
        if !holders.is_empty() && !holders.iter().any(|(_, it)| is_allowed(it)) {
            return Err(CallError::KeyHeldOutsideRequirement);
        }
        holders.sort_by_cached_key(|(expiry, it)| {
            (!view.endpoint(it.endpoint).is_reachable(), Reverse(*expiry))
        });
        Ok(holders.into_iter().map(|(_, it)| it).filter(is_allowed).collect())
    }

    fn whole<'a>(&'a self, route: &'a Route, endpoint: EndpointId) -> Candidate<'a> {
        let namespace = route.namespace.as_ref().unwrap_or(&self.body.namespace);
        Candidate {
            route,
            endpoint,
            namespace,
            selectors: Selectors::Whole(&self.body.selectors),
            draw: None,
            was_busy: false,
        }
    }
}

impl Candidate<'_> {
    pub(super) fn readiness(&self, request: &Request, view: &impl View) -> Readiness {
        match view.endpoint(self.endpoint).traffic_share {
            0.0 => Readiness::Down,
            _ if !view.may_match(self.endpoint, self.namespace, &self.selectors) => Readiness::NoCapacity,
            share @ ..1.0 if request.draw("recovery", &self.route.cluster, view) >= share => {
                Readiness::SlowStart
            }
            _ => Readiness::Ready,
        }
    }

    pub(super) fn shortage(&self, view: &impl View) -> Option<Arc<Shortage>> {
        view.shortage(self.endpoint, self.namespace, &self.selectors)
    }

    /// Why it is not [`Readiness::Ready`].
    pub(super) fn reason(&self, readiness: Readiness, view: &impl View) -> Reason {
        let endpoint = view.endpoint(self.endpoint);
        match (readiness, &self.route.drain) {
            (Readiness::NoCapacity, Some(why)) => Reason::NothingToJoin(why.clone()),
            (Readiness::NoCapacity, None) => {
                Reason::NoCapacity { report_age: endpoint.silence, shortage: self.shortage(view) }
            }
            (Readiness::Down, _) => Reason::Down(endpoint.problem),
            _ => Reason::SlowStart { traffic_share: endpoint.traffic_share },
        }
    }
}
