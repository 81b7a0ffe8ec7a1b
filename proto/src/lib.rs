//! Muster's APIs as they travel: protobuf, its JSON form, and conversion to and from the model.
//!
//! Start with [`allocation::router`] to serve and [`allocation::allocate`] to call. Generated
//! types never leave this crate.

pub mod agent;
pub mod allocation;
mod generated;
mod json;
mod limits;
pub mod peer;
mod protocol;
pub mod sdk;
pub mod servers;
pub mod trace;
mod unary;

pub use json::check_json_limits;

pub use protocol::{Transport, error_json};
