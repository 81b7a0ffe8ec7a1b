//! What end-to-end tests are built from: the rig, and the parts that no benchmark needs.

mod cluster;
mod kubelet;
mod prometheus;

pub(crate) use cluster::Cluster;
pub(crate) use kubelet::Kubelet;
pub(crate) use muster_rig::*;
pub(crate) use prometheus::{Prometheus, promtool};
