//! `muster.agent.v1.Servers`: a gateway's listing of an agent's servers.

mod client;
mod convert;
mod server;

pub use client::list;
pub use server::{Service, router};
