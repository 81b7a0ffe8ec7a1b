//! What the serving commands share: flag parsers, logs, traces, and a process's life from its ports to a clean stop.

pub mod flags;
pub mod logging;
pub mod serving;
pub mod signals;
pub mod telemetry;
