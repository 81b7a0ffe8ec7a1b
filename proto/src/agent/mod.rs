//! The gateway-agent protocol, `muster.agent.v1`: the report stream, attempts and their release, and demand.

mod attempts;
mod capacity;
mod client;
mod convert;
mod demand;
mod reports;
mod server;
mod service;
mod shortages;

pub(crate) use attempts::{attempt_from_bytes, attempt_to_bytes};
pub use client::{backup, demand, release, watch};
pub use server::{release_router, router};
pub use service::{Interest, ReleaseService, Service};
