//! Users' own code that an autoscaler asks for a Fleet's replicas: a webhook, or a WebAssembly module.

mod fetch;
mod wasm;
pub(super) mod webhook;

pub(super) use wasm::Plugins;
