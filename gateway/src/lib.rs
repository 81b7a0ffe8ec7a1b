//! Routes each allocation to a cluster, and fails over.
//!
//! A source in [`config`] keeps the [`Gateway`] supplied with policies. For each request it plans an
//! order of clusters, tries them one at a time, and sums up their answers.

mod admin;
pub mod config;
mod decisions;
mod endpoint;
mod gateway;
mod granted;
mod live_table;
mod metrics;
mod page;
mod releases;
mod route;
mod settings;
mod status;
mod table;
#[cfg(test)]
mod testing;

pub use gateway::Gateway;
pub use page::words;
pub use route::HeaderLabel;
pub use settings::{LocalAgent, Settings, Timing};
