//! The gateway-agent protocol, `muster.agent.v1`: the report stream, attempts and their release, and demand.

mod client;
mod convert;
mod demand;
mod reports;
mod server;
mod service;
mod shortages;

pub use client::{backup, demand, release, watch};
pub(crate) use convert::{attempt_from_bytes, attempt_to_bytes};
pub use server::{release_router, router};
pub use service::{Interest, ReleaseService, Service};
