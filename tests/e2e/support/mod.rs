//! What end-to-end tests are built from. Everything listens on 127.0.0.1 and ends with its test.

mod api;
mod caller;
mod cluster;
mod control_plane;
mod fixtures;
mod kubelet;
mod launch;
mod muster;
mod namespace;
mod pki;
mod port;
mod process;
mod prometheus;
mod proxy;
mod reply;
mod scratch;
mod wait;

pub(crate) use caller::{Caller, Protocol};
pub(crate) use cluster::Cluster;
pub(crate) use control_plane::ControlPlane;
pub(crate) use fixtures::{Policy, Server, client_secret, multi_cluster, request, reusing};
pub(crate) use kubelet::Kubelet;
pub(crate) use launch::{Launch, unique_name};
pub(crate) use muster::Muster;
pub(crate) use namespace::Namespace;
pub(crate) use pki::{Authority, Identity, TlsFiles};
pub(crate) use port::ReservedPort;
pub(crate) use prometheus::{Prometheus, promtool};
pub(crate) use proxy::{Link, Proxy};
pub(crate) use reply::Reply;
pub(crate) use scratch::Scratch;
pub(crate) use wait::{PATIENCE, eventually};
