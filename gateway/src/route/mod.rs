//! One request's way through the clusters: plan the order, make the attempts, sum up.

mod journey;
mod outcome;
mod plan;

pub(crate) use journey::Journey;
pub(crate) use outcome::Ending;
pub(crate) use plan::plan;
