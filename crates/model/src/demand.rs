//! What gateways and agents tell each other so that Fleets grow before, or as soon as, servers are wanted.

use std::time::Duration;

use crate::capacity::Group;

/// How often a gateway repeats its demand while it has any.
pub const DEMAND_INTERVAL: Duration = Duration::from_secs(1);
/// Demand that is not repeated ends after this long.
pub const DEMAND_LIFETIME: Duration = Duration::from_secs(10);
/// Of one cluster's scalable Fleets, and so of the Fleets in one gateway's demand.
pub const MAX_SCALABLE_FLEETS: usize = 256;

/// A Fleet whose autoscaler follows demand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ScalableFleet {
    pub name: String,
    pub max_replicas: u64,
    /// What a new Ready server looks like, and in which namespace.
    pub fresh: Group,
}

/// All that one gateway wants of one cluster. It replaces that gateway's earlier demand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Demand {
    pub gateway: GatewayId,
    pub fleets: Vec<FleetDemand>,
}

/// Random, and new with each process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GatewayId(pub u64);

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct FleetDemand {
    pub namespace: String,
    pub fleet: String,
    /// The new servers that waiting calls need. Each call counts in one Fleet of one cluster.
    pub waiters: u32,
    /// The allocations that went to a cluster which has just gone down or been drained, and will now come here.
    pub failover_per_minute: u32,
}
