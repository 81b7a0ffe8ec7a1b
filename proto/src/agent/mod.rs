//! The gateway-agent protocol, `muster.agent.v1`: the report stream, attempts, and their release.

mod client;
mod convert;
mod reports;
mod server;
mod service;

pub use client::{backup, release, watch};
pub(crate) use convert::{attempt_from_bytes, attempt_to_bytes};
pub use server::{release_router, router};
pub use service::{Interest, ReleaseService, Service};
