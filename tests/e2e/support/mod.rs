//! What end-to-end tests are built from: the rig, and the parts that no benchmark needs.

mod cluster;
mod prometheus;

pub(crate) use cluster::Cluster;
pub(crate) use muster_rig::*;
pub(crate) use prometheus::{Prometheus, promtool};

/// Makes two tests of each function that takes a `Transport`.
macro_rules! dialled_and_linked {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn dialled() {
                super::$test(muster_rig::Transport::Dialled).await;
            }

            #[tokio::test]
            async fn linked() {
                super::$test(muster_rig::Transport::Linked).await;
            }
        }
    )+};
}
pub(crate) use dialled_and_linked;
