//! Routes each allocation to a cluster, and fails over.
//!
//! A source in [`config`] keeps the [`Gateway`] supplied with policies. For each request it plans an
//! order of clusters, tries them one at a time, and sums up their answers.

pub mod config;
mod endpoint;
mod gateway;
mod metrics;
mod peer;
mod route;
mod table;

pub use gateway::{Gateway, LocalAgent, Settings};
