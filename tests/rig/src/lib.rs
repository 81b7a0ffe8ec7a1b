//! Real processes for the end-to-end tests and the benchmarks. All listen on 127.0.0.1 and end with their owner.

#![allow(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure")]
#![allow(clippy::new_without_default, reason = "a default should not take a port or make a folder")]

mod api;
mod api_proxy;
#[cfg(feature = "caller")]
mod caller;
mod control_plane;
mod fixtures;
mod generated;
mod kubelet;
mod launch;
mod muster;
mod namespace;
mod network;
mod pki;
mod plain_http;
mod port;
mod process;
mod proxy;
#[cfg(feature = "caller")]
mod reply;
mod scratch;
mod usage;
mod wait;

pub use api::{Answer, Api};
pub use api_proxy::{ApiProxy, ApiRequest, Treatment};
#[cfg(feature = "caller")]
pub use caller::{Caller, Protocol};
pub use control_plane::ControlPlane;
pub use fixtures::{Policy, Server, client_secret, multi_cluster, request, reusing};
pub use generated::{assert_generated, table};
pub use kubelet::Kubelet;
pub use launch::{Finished, Launch, unique_name, use_binary};
pub use muster::Muster;
pub use namespace::Namespace;
pub use network::{Network, Transport};
pub use pki::{Authority, Identity, TlsFiles};
pub use plain_http::{http_get, http_post};
pub use port::ReservedPort;
pub use process::Process;
pub use proxy::{Link, Proxy};
#[cfg(feature = "caller")]
pub use reply::Reply;
pub use scratch::Scratch;
pub use usage::Usage;
pub use wait::{PATIENCE, eventually};
