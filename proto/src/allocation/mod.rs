//! The allocation API: a server for gRPC and REST, a gRPC client, and the JSON forms.

mod admission;
mod budget;
mod callers;
mod client;
mod grpc;
pub mod header_names;
mod header_text;
mod headers;
mod health;
mod incoming;
mod latency;
mod latency_cap;
mod limit;
mod metrics;
mod misplaced;
mod outcomes;
mod outgoing;
mod policies;
mod port;
mod resource;
mod response;
mod rest;
mod routing;
mod selectors;
mod server;
mod service;
mod status;
#[cfg(test)]
mod tests;
mod unallocated;
mod wait;

pub use callers::{Access, Callers, Listed};
pub use client::{Answer, CallError, allocate, allocate_at, check_health};
pub use headers::{attempt_header, attempt_in, has_idempotency_key, key_header, timeout_in};
pub use latency::{Latencies, Millis};
pub use limit::{ConcurrencyLimit, Permit};
pub use metrics::{Meter, RequestMetrics};
pub use resource::{request_from_resource, resource_router};
pub use rest::{allocation_to_json, failure_response, request_from_json};
pub use routing::{
    CONSTRAINTS, HeaderLabel, HeaderMapping, LATENCY, MAX_LATENCY, PREFER, PREFERENCES, REQUIRE,
    RoutingOptions, parse_selector, routing_headers,
};
pub use server::router;
pub use service::{Call, Reply, Service};
pub(crate) use status::code_of;
pub use unallocated::UnallocatedStatus;
pub use wait::{WAIT, WaitTimes, parse_wait, wait_in};
