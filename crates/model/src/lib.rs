//! What Muster decides about, with no I/O.
//!
//! Start with [`request::AllocationRequest`], what a matchmaker asks for, and [`server::Server`],
//! the part of a GameServer that a request is matched against and changes.

pub mod admin_api;
pub mod admission;
pub mod allocation;
pub mod attempt;
pub mod callers;
pub mod capacity;
pub mod demand;
pub mod demand_buffer;
pub mod digest;
pub mod drain;
pub mod fields;
pub mod flow;
pub mod labels;
pub mod listing;
pub mod manifest;
pub mod merge_patch;
pub mod ping;
pub mod probe;
pub mod quantity;
pub mod receipt;
pub mod report;
pub mod request;
pub mod resize;
pub mod resources;
pub mod server;
pub mod shortage;
pub mod spelling;
pub mod split;
#[cfg(any(test, feature = "strategies"))]
pub mod strategies;
pub mod validation;
