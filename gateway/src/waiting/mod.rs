//! Calls that wait for a server.
//!
//! They stand in `queues`, one for each kind of server. The `scheduler` wakes them as the `supply` allows, and has the
//! `announcer` tell agents of their `demand`, and of the `traffic` that a lost cluster leaves them.

mod announcer;
mod demand;
mod metrics;
mod preferences;
mod queues;
mod room;
mod scheduler;
mod supply;
mod traffic;
mod tries;

pub(crate) use metrics::Ending;
pub(crate) use room::{Place, Waiting};
pub(crate) use scheduler::run;
pub(crate) use tries::Try;
