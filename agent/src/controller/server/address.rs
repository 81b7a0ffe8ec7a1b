//! Whether a server's address is still valid, given what its node reports.

use std::net::IpAddr;
use std::time::Duration;

use jiff::SignedDuration;
use muster_model::resources::{GameServerStatus, NodeAddress};

use crate::store::Node;

const PREFERENCE: [&str; 4] = ["ExternalDNS", "ExternalIP", "InternalDNS", "InternalIP"];
/// A node's status loses an address for a moment when a kubelet or a cloud controller restarts.
const LONGEST_GAP: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Validity {
    Valid,
    /// The server has no address yet, or the node has gained a better one.
    Improvable,
    /// The node does not report it, and may again. It is lost after this long.
    Missing(Duration),
    Lost,
}

/// `node` is called `name`, and has been as it is for `unchanged_for`.
pub(super) fn validity(
    status: &GameServerStatus,
    name: &str,
    node: &Node,
    unchanged_for: SignedDuration,
) -> Validity {
    if status.node_name.is_empty() {
        return Validity::Improvable;
    }
    if node.is_terminating || node.is_not_ready {
        return Validity::Valid;
    }
    if status.node_name != name {
        return Validity::Lost;
    }
    let best_rank =
        |among: &[NodeAddress]| among.iter().filter(|it| it.address == status.address).map(rank).min();
    let usable = || node.addresses.iter().filter(|it| is_usable(it));
    if let Some(own) = best_rank(&node.addresses) {
        return if usable().any(|it| rank(it) < own) { Validity::Improvable } else { Validity::Valid };
    }
    let own = best_rank(&status.addresses).unwrap_or_default();
    let is_replaced = usable().any(|it| rank(it) <= own && !status.addresses.contains(it));
    match LONGEST_GAP.saturating_sub(unchanged_for) {
        left if left.is_positive() && !is_replaced => Validity::Missing(left.unsigned_abs()),
        _ => Validity::Lost,
    }
}

pub(super) fn preferred(node: &Node) -> Option<&str> {
    node.addresses.iter().filter(|it| is_usable(it)).min_by_key(|it| rank(it)).map(|it| it.address.as_str())
}

/// Lower is better.
fn rank(address: &NodeAddress) -> usize {
    PREFERENCE.iter().position(|kind| *kind == address.kind).unwrap_or(PREFERENCE.len())
}

fn is_usable(it: &NodeAddress) -> bool {
    rank(it) < PREFERENCE.len() && (!it.kind.ends_with("IP") || it.address.parse::<IpAddr>().is_ok())
}
