//! Decides where a request goes. Nothing here waits, reads a clock or touches the network.
//!
//! The `table` holds the policies. A `selection` says which of them a request may use, a `plan` puts those in order,
//! and `failover` chooses each attempt from a `view` of the endpoints. Its reasons are typed, and `wording` alone
//! turns them into text.

mod decision_log;
mod failover;
mod latency;
mod narrowing;
mod outcome;
mod plan;
mod reason;
mod same_agent;
mod selection;
mod shedding;
mod table;
mod timeouts;
mod view;
mod wording;

pub(crate) use decision_log::{DecisionLog, LogEntry};
pub(crate) use failover::{Candidate, Failover, NextAttempt, Reach, Request};
pub(crate) use outcome::{AttemptError, AttemptOutcome, CallError};
pub(crate) use plan::Planner;
pub(crate) use reason::{FailoverReason, Latency, Readiness, Reason};
pub(crate) use shedding::all_are_busy;
pub(crate) use table::{PolicySplit, Route, RouteTable};
pub(crate) use timeouts::AttemptTimeouts;
pub(crate) use view::{DownReason, EndpointId, EndpointProblem, EndpointSnapshot, Patience, Protocol, View};
