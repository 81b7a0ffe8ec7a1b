//! The part of Muster that runs in each cluster.
//!
//! An [`allocator::Allocator`] hands out GameServers. It reads and writes through a [`store::Store`],
//! which is Kubernetes in production and a map in `muster dev`.

pub mod allocator;
mod election;
mod environment;
mod events;
pub mod store;

pub use environment::Environment;
