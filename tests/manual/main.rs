//! The manual: its commands work as they are written, and its generated pages are fresh.

#![allow(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure")]

mod alerts;
mod commands;
mod values;

use std::path::Path;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: &str) -> String {
    std::fs::read_to_string(root().join(path)).unwrap()
}
