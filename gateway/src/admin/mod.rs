//! What the gateway shows on its admin port. Nothing here changes how it routes.

mod certificates;
mod decisions;
mod gauges;
mod page;
mod problems;
mod routes;
mod splits;
mod status;
pub mod words;

pub(crate) use decisions::DecisionRecord;
pub(crate) use routes::Admin;
