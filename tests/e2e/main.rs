//! Tests of the `muster` binary, against real API servers and over real TLS. Run them with `tests/run`.

#![allow(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure")]

mod abandoned;
mod access;
mod admin_api;
mod agent;
mod agones_metrics;
mod api;
mod api_pressure;
mod builds;
mod callers;
mod capacity;
mod cases;
mod charts;
mod commands;
mod controller;
mod crds;
mod demand;
mod dev;
mod fleets;
mod half_broken;
mod health;
mod join;
mod keys;
mod latency;
mod limits;
mod links;
mod local;
mod overload;
mod ping;
mod plain;
mod policies;
mod prometheus;
mod proxies;
mod replicas;
mod routing;
mod sdk;
mod serving;
mod split_command;
mod startup;
mod steering;
mod stores;
mod support;
mod tracing;
mod waiting;
mod waiting_commands;
