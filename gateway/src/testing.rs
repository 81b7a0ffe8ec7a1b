//! Routing tables for tests.

use crate::Settings;
use crate::config::LinkPort;
use crate::routing::{EndpointId, Planner, RouteTable};

/// Each policy gets an endpoint of its own, numbered in the order of their names.
pub(crate) fn planner(policies: &str, has_local_agent: bool) -> Planner {
    let mut ids = (0..).map(EndpointId);
    let configuration = policies.parse().expect("the policies are sound");
    Planner::new(
        RouteTable::build(&configuration, has_local_agent, LinkPort::Closed, |_| {
            (Vec::from_iter(ids.next()), None)
        }),
        Settings::default().latency_tolerance.into(),
    )
}
