//! The clusters' side of the gateway: connections, health, attempts and releases.

mod attempt;
mod clusters;
mod dial_failure;
mod dispatch;
mod endpoint;
mod full_answers;
mod granted;
mod handshake_check;
mod health;
mod keys;
mod limit;
mod manager;
mod monitor;
mod releases;
mod round_trip;
mod served_builds;
mod state;

pub(crate) use attempt::classify;
pub(crate) use clusters::Clusters;
pub(crate) use dial_failure::cause_of_dial_failure;
pub(crate) use dispatch::{Abandoned, Dispatch, Upstream};
pub(crate) use endpoint::Endpoint;
pub(crate) use granted::Granted;
pub(crate) use manager::ClusterManager;
