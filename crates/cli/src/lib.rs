//! The commands that people run, one module each. They call gateways, agents and API servers as any client would.

mod admin_client;
pub mod allocate;
pub mod certificates;
mod client;
pub mod crds;
pub mod dev;
pub mod doctor;
pub mod drain;
pub mod explain;
pub mod get;
mod http1;
mod issue;
pub mod join;
mod kubernetes;
pub mod load;
pub mod migrate;
pub mod output;
pub mod ping;
mod policies;
mod progress;
mod replicas;
mod selector_flag;
pub mod split;
mod state_flag;
pub mod status;
mod wait_flag;
mod waiters;
