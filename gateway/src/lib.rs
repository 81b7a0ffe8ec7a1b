//! Routes each allocation to a cluster, and fails over.
//!
//! A source in [`config`] supplies the policies. `routing` chooses a call's attempts, and `upstream`
//! makes them. `waiting` holds the calls that found no server. `admin` shows what happened.

mod admin;
mod call;
pub mod config;
mod gateway;
mod hints;
mod inspection;
mod metrics;
mod region_cas;
mod regions;
mod routing;
mod settings;
#[cfg(test)]
mod testing;
mod upstream;
mod waiting;

pub use admin::words;
pub use gateway::Gateway;
pub use region_cas::CaStore;
pub use settings::{LinkSettings, LocalAgent, Settings, Timing};
