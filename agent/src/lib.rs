//! The part of Muster that runs in each cluster.
//!
//! An [`allocator::Allocator`] hands out GameServers, and a [`controller::Controller`] runs them. Both read
//! and write through a [`store::Store`], and games run on a [`runtime::Runtime`]. In production these are
//! Kubernetes; in `muster dev` they are a map and child processes.

mod advertised_cas;
pub mod allocator;
pub mod api;
mod architectures;
mod cloud_product;
pub mod controller;
mod demand;
mod election;
mod environment;
mod events;
pub mod ping;
pub mod runtime;
mod shortages;
pub mod store;
mod token_bucket;

pub use advertised_cas::follow_advertised_cas;
pub use architectures::Architectures;
pub use cloud_product::CloudProduct;
pub use environment::Environment;

/// A registry whose series all carry the cluster's name.
pub fn registry_for(cluster: &str) -> prometheus::Result<prometheus::Registry> {
    prometheus::Registry::new_custom(None, Some([("cluster".to_owned(), cluster.to_owned())].into()))
}
