//! Routes each allocation to a cluster, and fails over.
//!
//! A source in [`config`] keeps the [`Gateway`] supplied with policies. For each request it plans an
//! order of clusters, tries them one at a time, and sums up their answers.

mod admin;
pub mod config;
mod decisions;
mod gateway;
mod metrics;
mod routing;
mod settings;
#[cfg(test)]
mod testing;
mod upstream;

pub use admin::page::words;
pub use gateway::Gateway;
pub use routing::HeaderLabel;
pub use settings::{LocalAgent, Settings, Timing};
