//! The calling side of the allocation API and of the gateway-agent protocol.
//!
//! Gateways and forwarding replicas reach others only through [`Peer`], so a simulation can stand in
//! for the network.

mod client;
mod grpc;

pub use client::{Dial, Peer, PeerError, Reports, retry_unsent, unless_silent};
pub use grpc::{grpc, grpc_over};
pub use tonic::Code;

pub use crate::agent::Interest;
