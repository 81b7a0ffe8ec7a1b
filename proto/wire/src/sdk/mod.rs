//! The game server SDK: its stable, beta and alpha services, over gRPC and REST.

mod backend;

pub use backend::{Backend, CounterChange, ListChange, Refusal, StateRequest};
