//! Two gateways before two regions.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use futures::future::join_all;
use muster_rig::{Authority, Launch, Muster, Policy, ReservedPort, Scratch, client_secret, eventually};
use serde_json::json;

use crate::record::{CallId, REGIONS, Servers};
use crate::region::{Region, assert_no_panic};

pub(crate) struct Site {
    pub(crate) gateways: [Muster; 2],
    pub(crate) regions: [Region; 2],
    ports: [ReservedPort; 2],
    policies: PathBuf,
    _folder: Scratch,
}

impl Site {
    pub(crate) async fn start() -> Self {
        let regions: [Region; 2] = tokio::join!(Region::start(REGIONS[0]), Region::start(REGIONS[1])).into();
        let (folder, ports) = (Scratch::new(), [(); 2].map(|()| ReservedPort::new()));
        let policies = folder.write("policies.json", policies(&regions));
        let gateways = [start_gateway(&policies, &ports[0]).await, start_gateway(&policies, &ports[1]).await];
        let site = Self { gateways, regions, ports, policies, _folder: folder };
        site.becomes_healthy().await;
        site
    }

    /// They stay the same through restarts.
    pub(crate) fn entrances(&self) -> [SocketAddr; 2] {
        self.ports.each_ref().map(|port| port.address)
    }

    pub(crate) async fn restart_gateway(&mut self, gateway: usize) {
        assert_no_panic(&self.gateways[gateway]);
        self.gateways[gateway] = start_gateway(&self.policies, &self.ports[gateway]).await;
    }

    pub(crate) async fn becomes_healthy(&self) {
        for region in &self.regions {
            eventually("a replica to hold the Lease", async || region.leader().await, Option::is_some).await;
        }
        for gateway in &self.gateways {
            gateway.reports("muster_gateway_cluster_up", REGIONS.len()).await;
        }
    }

    pub(crate) async fn finishes_releases(&self) {
        for gateway in &self.gateways {
            gateway.reports("muster_gateway_releases_pending", 0).await;
        }
    }

    pub(crate) async fn servers(&self) -> Option<Servers> {
        merge(join_all(self.regions.iter().map(Region::servers)).await)
    }

    pub(crate) async fn servers_taken_after(&self, call: CallId) -> Option<Servers> {
        merge(join_all(self.regions.iter().map(|region| region.servers_taken_after(call))).await)
    }

    pub(crate) fn assert_no_panic(&self) {
        self.regions.iter().flat_map(|region| &region.agents).chain(&self.gateways).for_each(assert_no_panic);
    }
}

fn merge(by_region: Vec<Option<Servers>>) -> Option<Servers> {
    Some(by_region.into_iter().collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

async fn start_gateway(policies: &Path, port: &ReservedPort) -> Muster {
    let gateway = Launch::gateway_with_files(policies).default_timeouts();
    gateway.flag("--listen", port.address.to_string()).start().await
}

/// Each region has a namespace of its name, whose policies put it before the other.
fn policies(regions: &[Region]) -> String {
    let (identity, mut items) = (Authority::usual().client(), Vec::new());
    for home in REGIONS {
        let policy = |region: &Region| {
            let policy = Policy::new(region.name, &[region.link.address()], &region.games);
            policy.with("spec.priority", if region.name == home { 1 } else { 2 }).0
        };
        for mut item in regions.iter().map(policy).chain([client_secret(&identity)]) {
            item["metadata"]["namespace"] = home.into();
            items.push(item);
        }
    }
    json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string()
}
