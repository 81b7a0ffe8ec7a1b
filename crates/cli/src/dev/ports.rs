//! A region's host ports.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;

use anyhow::Context;
use muster_agent::controller::{PortRange, PortRangeError};

/// Below those that systems give to outgoing connections.
const CANDIDATES: Range<u16> = 10_000..32_000;
pub(super) const PER_REGION: u16 = 249;

/// Ports that were all free. The one before them stays bound, which keeps another `muster dev` away.
pub(super) struct PortBlock {
    lock_port: u16,
    _lock: UdpSocket,
}

impl PortBlock {
    pub(super) fn reserve() -> anyhow::Result<Self> {
        let block = CANDIDATES.step_by(usize::from(PER_REGION) + 1).find_map(Self::after);
        block.with_context(|| format!("cannot find {PER_REGION} free ports in a row in {CANDIDATES:?}"))
    }

    fn after(lock_port: u16) -> Option<Self> {
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, lock_port)).ok()?;
        let is_free = |port| {
            let address = (Ipv4Addr::LOCALHOST, port);
            UdpSocket::bind(address).is_ok() && TcpListener::bind(address).is_ok()
        };
        (lock_port + 1..=lock_port + PER_REGION).all(is_free).then_some(Self { lock_port, _lock: lock })
    }

    pub(super) fn named(&self, name: &str) -> Result<PortRange, PortRangeError> {
        format!("{name}={}-{}", self.lock_port + 1, self.lock_port + PER_REGION).parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_is_held_or_partly_in_use_is_passed_over() {
        let block = PortBlock::reserve().unwrap();
        let lock_port = block.lock_port;
        assert!(PortBlock::after(lock_port).is_none());
        let _stranger = TcpListener::bind((Ipv4Addr::LOCALHOST, lock_port + PER_REGION)).unwrap();
        drop(block);
        assert!(PortBlock::after(lock_port).is_none());
    }
}
