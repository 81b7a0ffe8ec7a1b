//! `muster dev`: a gateway and three regions in one process, on loopback.

mod region;

use std::net::SocketAddr;
use std::sync::Arc;

use muster_gateway::{Gateway, Settings};
use muster_transport::{Listener, Security};
use prometheus::Registry;
use region::Region;
use serde_json::json;

use crate::logging::LogArgs;
use crate::serving::{Part, Ports, listen_address};

const DEFAULT_LISTEN: &str = "127.0.0.1:9350";
/// Name, priority and weight.
const REGIONS: [(&str, u32, u32); 3] = [("eu-west", 1, 70), ("us-east", 1, 30), ("ap-south", 2, 100)];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to serve gRPC and REST, without TLS
    #[arg(long, env = "MUSTER_LISTEN", value_name = "ADDR", default_value = DEFAULT_LISTEN, value_parser = listen_address)]
    listen: SocketAddr,
    /// Where to serve /live, /ready and /metrics
    #[arg(long, env = "MUSTER_ADMIN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9351", value_parser = listen_address)]
    admin_listen: SocketAddr,
    #[command(flatten)]
    logs: LogArgs,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    args.logs.install();
    let listener = Listener::bind(args.listen, Security::Insecure).await?;
    let mut ports = Ports::bind(args.admin_listen).await?;
    let registry = Registry::new();
    let gateway = Arc::new(Gateway::new(Settings::default(), &registry)?);

    let (mut regions, mut policies, mut registries) = (Vec::new(), Vec::new(), vec![registry]);
    for (number, (name, priority, weight)) in (0..).zip(REGIONS) {
        let region = Region::start(name, number).await?;
        policies.push(json!({
            "kind": "GameServerAllocationPolicy",
            "metadata": { "name": name, "labels": { "region": name }, "annotations": { "muster.dev/plaintext": "true" } },
            "spec": {
                "priority": priority, "weight": weight,
                "connectionInfo": { "namespace": "default", "allocationEndpoints": [region.address] },
            },
        }));
        registries.push(region.registry.clone());
        regions.push(region);
    }
    gateway.configure(&json!({ "kind": "List", "items": policies }).to_string().parse()?);

    let welcome = welcome(listener.local_addr(), ports.admin.local_addr());
    let app = muster_wire::allocation::router(gateway.clone(), ports.serving.subscribe());
    ports.add(listener, app);
    ports.serve(registries, &Demo { gateway, welcome }).await;
    Ok(())
}

struct Demo {
    gateway: Arc<Gateway>,
    welcome: String,
}

impl Part for Demo {
    async fn ready(&self) {
        self.gateway.ready().await;
        println!("{}", self.welcome);
    }

    async fn finish(&self) {}
}

fn welcome(listen: SocketAddr, admin: SocketAddr) -> String {
    let regions = REGIONS.map(|(name, priority, weight)| {
        format!("  {name:9} priority {priority}, weight {weight:3}, {} Ready servers\n", region::SERVERS)
    });
    let server = if listen.to_string() == DEFAULT_LISTEN {
        String::new()
    } else {
        format!(" --server {listen} --insecure")
    };
    format!(
        "Muster is running.\n\n  gateway   {listen} (gRPC and REST, no TLS)\n  admin     http://{admin}/metrics\n{regions}\n\
         Allocate a server from another terminal:\n\n  \
         curl http://{listen}/gameserverallocation -d '{{\"namespace\": \"default\"}}'\n  \
         {program} allocate{server}\n\nCtrl-C stops it.",
        regions = regions.concat(),
        program = std::env::args_os().next().unwrap_or_default().display(),
    )
}
