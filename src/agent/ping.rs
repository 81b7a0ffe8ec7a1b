//! The flags of the ping role, and of the address that the allocator reports for it.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use anyhow::ensure;
use muster_agent::ping::{PingServer, Rates, ServiceName, Settings, follow_services};
use muster_kube::Client;
use muster_model::ping::{MAX_PING_ADDRESSES, PingAddress};
use muster_process::flags::listen_address;
use prometheus::Registry;
use tokio::sync::watch;

const MAX_RESPONSE_BYTES: usize = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Ping")]
pub(super) struct PingArgs {
    /// Where the ping role serves UDP and HTTP. [::] is every IPv4 and IPv6 address
    #[arg(long, env = "MUSTER_PING_LISTEN", value_name = "ADDR", default_value = "[::]:8081", value_parser = listen_address)]
    ping_listen: SocketAddr,
    /// Pings a second to answer for one IPv4 address or IPv6 /64, over each protocol
    #[arg(long, env = "MUSTER_PING_RATE", value_name = "N", default_value_t = Rates::DEFAULT.per_source, value_parser = rate)]
    ping_rate: NonZeroU32,
    /// Pings a second to answer in all, over each protocol
    #[arg(long, env = "MUSTER_PING_TOTAL_RATE", value_name = "N", default_value_t = Rates::DEFAULT.total, value_parser = rate)]
    ping_total_rate: NonZeroU32,
    /// The body of each HTTP reply
    #[arg(long, env = "MUSTER_PING_RESPONSE", value_name = "TEXT", default_value = "ok", value_parser = response)]
    ping_response: String,
    /// Where players ping this cluster, for the allocator to report: `udp://HOST:PORT` or HTTP URLs, separated by commas
    #[arg(long, env = "MUSTER_PING_ADDRESS", value_name = "URL", value_delimiter = ',')]
    ping_address: Vec<PingAddress>,
    /// Or Services whose load balancers it reports, separated by commas
    #[arg(
        long,
        env = "MUSTER_PING_SERVICE",
        value_name = "[NAMESPACE/]NAME",
        value_delimiter = ',',
        conflicts_with = "ping_address"
    )]
    ping_service: Vec<ServiceName>,
}

impl PingArgs {
    pub(super) fn check(&self, has_allocator: bool) -> anyhow::Result<()> {
        let given =
            [("--ping-address", self.ping_address.len()), ("--ping-service", self.ping_service.len())];
        for (flag, count) in given {
            ensure!(count <= MAX_PING_ADDRESSES, "{flag} takes at most {MAX_PING_ADDRESSES} values");
            ensure!(count == 0 || has_allocator, "{flag} is for the allocator, which reports it to gateways");
        }
        Ok(())
    }

    pub(super) fn serve(&self, registry: &Registry) -> anyhow::Result<PingServer> {
        let rates = Rates { per_source: self.ping_rate, total: self.ping_total_rate };
        let settings = Settings { listen: self.ping_listen, rates, response: self.ping_response.clone() };
        let server = PingServer::start(settings, registry)?;
        tracing::info!(address = %server.local_addr(), "answering pings");
        Ok(server)
    }

    /// Services are followed for as long as the process runs.
    pub(super) fn addresses(&self, client: &Client) -> watch::Receiver<Arc<[PingAddress]>> {
        let (sender, addresses) = watch::channel(self.ping_address.as_slice().into());
        tokio::spawn(follow_services(client.clone(), self.ping_service.clone(), sender));
        addresses
    }
}

fn rate(text: &str) -> Result<NonZeroU32, &'static str> {
    let rate = text.trim().parse::<NonZeroU32>().ok().filter(|rate| rate.get() <= 1_000_000);
    rate.ok_or("expected a whole number from 1 to 1000000")
}

fn response(text: &str) -> Result<String, String> {
    if text.len() > MAX_RESPONSE_BYTES {
        return Err(format!("the most allowed is {MAX_RESPONSE_BYTES} bytes"));
    }
    Ok(text.into())
}
