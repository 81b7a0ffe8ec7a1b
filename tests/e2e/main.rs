//! Tests of the `muster` binary, against real API servers and over real TLS. Run them with `tests/run`.

#![allow(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure")]

mod agent;
mod cases;
mod commands;
mod crds;
mod policies;
mod routing;
mod serving;
mod startup;
mod stores;
mod support;
