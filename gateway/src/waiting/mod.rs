//! Calls that wait for a server.
//!
//! They stand in `queues`, one for each kind of server. The `scheduler` wakes them as the `supply` allows, and tells
//! agents of their `demand`.

mod metrics;
mod queues;
mod room;
mod scheduler;
mod supply;

pub(crate) use metrics::Ending;
pub(crate) use room::{Place, Waiting};
pub(crate) use scheduler::run;
