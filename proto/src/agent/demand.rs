//! A gateway's demand on the wire.

use std::collections::BTreeSet;

use muster_model::demand::{Demand, FleetDemand, GatewayId, MAX_SCALABLE_FLEETS};
use muster_model::validation::{Invalid, is_dns_subdomain};

use crate::generated::agent as pb;

/// Room for the most Fleets, with the longest names.
pub(super) const MAX_BYTES: usize = MAX_SCALABLE_FLEETS * 544;

pub(super) fn to_wire(demand: Demand) -> pb::DemandRequest {
    let fleets =
        demand.fleets.into_iter().map(|FleetDemand { namespace, fleet, waiters, failover_per_minute }| {
            pb::FleetDemand { namespace, fleet, waiters, failover_per_minute }
        });
    pb::DemandRequest { gateway_id: demand.gateway.0, fleets: fleets.collect() }
}

pub(super) fn from_wire(request: pb::DemandRequest) -> Result<Demand, Invalid> {
    if request.fleets.len() > MAX_SCALABLE_FLEETS {
        return Err(Invalid::new("fleets", format_args!("holds more than {MAX_SCALABLE_FLEETS}")));
    }
    let mut named = BTreeSet::new();
    for (n, it) in request.fleets.iter().enumerate() {
        if !is_dns_subdomain(&it.namespace) || !is_dns_subdomain(&it.fleet) {
            return Err(Invalid::new(format_args!("fleets[{n}]"), "must name a namespace and a Fleet"));
        }
        if !named.insert((&it.namespace, &it.fleet)) {
            return Err(Invalid::new(format_args!("fleets[{n}]"), "names a Fleet for the second time"));
        }
    }
    let fleets = request.fleets.into_iter().map(
        |pb::FleetDemand { namespace, fleet, waiters, failover_per_minute }| FleetDemand {
            namespace,
            fleet,
            waiters,
            failover_per_minute,
        },
    );
    Ok(Demand { gateway: GatewayId(request.gateway_id), fleets: fleets.collect() })
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    fn demand(namespace: &str, fleets: impl IntoIterator<Item = impl ToString>) -> Demand {
        let fleets = fleets.into_iter().map(|fleet| FleetDemand {
            namespace: namespace.into(),
            fleet: fleet.to_string(),
            waiters: u32::MAX,
            failover_per_minute: u32::MAX - 1,
        });
        Demand { gateway: GatewayId(7), fleets: fleets.collect() }
    }

    #[test]
    fn the_largest_demand_fits_and_survives_the_wire() {
        let largest = demand(&"n".repeat(253), (0..MAX_SCALABLE_FLEETS).map(|n| format!("{n:0253}")));
        let bytes = to_wire(largest.clone()).encode_to_vec();
        assert!(bytes.len() <= MAX_BYTES, "{}", bytes.len());
        assert_eq!(from_wire(Message::decode(&bytes[..]).unwrap()).unwrap(), largest);
    }

    #[test]
    fn a_malformed_demand_is_refused() {
        let cases = [
            (demand("games", 0..=MAX_SCALABLE_FLEETS), "fleets: holds more than 256"),
            (demand("", ["a"]), "fleets[0]: must name a namespace and a Fleet"),
            (demand("games", ["a", "b/c"]), "fleets[1]: must name a namespace and a Fleet"),
            (demand("games", ["a", "b", "a"]), "fleets[2]: names a Fleet for the second time"),
        ];
        for (demand, want) in cases {
            assert_eq!(from_wire(to_wire(demand)).unwrap_err().to_string(), want);
        }
    }
}
