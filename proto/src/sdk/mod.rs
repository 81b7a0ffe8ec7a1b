//! The game server SDK: its stable, beta and alpha services, over gRPC and REST.

mod backend;
mod calls;
mod convert;
mod grpc;
mod rest;
mod streams;
#[cfg(test)]
mod tests;

pub use backend::{Backend, CounterChange, ListChange, Refusal, StateRequest};
pub use grpc::grpc_router;
pub use rest::rest_router;
