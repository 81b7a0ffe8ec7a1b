//! Links: connections that an agent opens to a gateway, over which the gateway is still the TLS client.
//!
//! On the agent, a [`LinkDialer`] dials for as long as it runs, since a load balancer may lead to another gateway
//! each time. On the gateway, a [`LinkListener`] keeps the connections that its [`Links`] lack, and closes the rest.

mod dialer;
mod greeting;
mod idle;
mod links;
mod listener;
mod pace;
mod pool;
mod unproven;

pub use dialer::LinkDialer;
pub use links::Links;
pub use listener::LinkListener;
