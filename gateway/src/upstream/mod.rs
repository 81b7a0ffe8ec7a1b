//! The clusters' side of the gateway: connections, health, attempts and releases.

pub(crate) mod attempt;
pub(crate) mod endpoint;
pub(crate) mod full_answers;
pub(crate) mod granted;
pub(crate) mod health;
mod keys;
pub(crate) mod manager;
mod monitor;
pub(crate) mod releases;
pub(crate) mod state;
