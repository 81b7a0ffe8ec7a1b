//! Follows each region's CA as it changes, so that a renewal needs no change to the policy.
//!
//! An agent advertises its CAs over a connection that the gateway has already verified. `record` decides which of
//! them to trust, `follower` applies that to one endpoint, and `store` keeps it for other replicas and restarts.

mod follower;
mod record;
mod store;

pub(crate) use follower::{Advertised, follow};
pub use store::CaStore;
