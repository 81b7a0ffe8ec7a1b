//! The agent's `--link-to`.

use anyhow::{Context, ensure};
use muster_net::{Address, LinkDialer, LinkName, Listener};
use prometheus::Registry;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

const MAX_ADDRESSES: usize = 16;

#[derive(clap::Args)]
pub(super) struct LinkArgs {
    /// The --link-listen ports of gateways that cannot connect to this agent, separated by commas. Their
    /// policies then have the endpoint link://CLUSTER_NAME
    #[arg(long, env = "MUSTER_LINK_TO", value_name = "ADDR", value_delimiter = ',')]
    link_to: Vec<Address>,
}

impl LinkArgs {
    pub(super) fn check(&self, has_allocator: bool, cluster: &str) -> anyhow::Result<()> {
        if !self.link_to.is_empty() {
            ensure!(has_allocator, "--link-to needs the role allocator");
            ensure!(self.link_to.len() <= MAX_ADDRESSES, "--link-to takes at most {MAX_ADDRESSES} addresses");
            link_name(cluster)?;
        }
        Ok(())
    }

    /// It dials only once the process is ready, as a Service would send it nothing before.
    pub(super) fn start(
        self,
        cluster: &str,
        listener: &Listener,
        mut serving: watch::Receiver<bool>,
        registry: &Registry,
    ) -> anyhow::Result<Option<AbortOnDropHandle<()>>> {
        if self.link_to.is_empty() {
            return Ok(None);
        }
        let dialer = LinkDialer::new(link_name(cluster)?, listener, registry)?;
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(async move {
            if serving.wait_for(|is_serving| *is_serving).await.is_ok() {
                dialer.run(self.link_to).await;
            }
        }))))
    }
}

fn link_name(cluster: &str) -> anyhow::Result<LinkName> {
    cluster
        .parse()
        .ok()
        .context("with --link-to, --cluster-name must be a DNS name, so it cannot be a number")
}
