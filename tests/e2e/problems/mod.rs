//! Each fault is caused, and `muster status` must name it.

mod certificates;
mod fleets;
mod policies;
mod runbook;

pub(crate) use fleets::add_fleet;
use serde_json::Value;

use crate::support::{Launch, Muster, eventually};

/// With single spaces.
async fn output(gateway: &Muster, words: &str) -> String {
    let text = Launch::new(words.split(' ')).flag("--admin", gateway.admin.to_string()).run().await.success();
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

/// Waits for a line of `muster status` that has all of `parts`, and returns the line after it, which is a problem's fix.
async fn shows(gateway: &Muster, parts: &[&str]) -> String {
    let has_all = |line: &str| parts.iter().all(|part| line.contains(part));
    let status = async || output(gateway, "status").await;
    let status = eventually(&format!("{parts:?}"), status, |it| it.lines().any(has_all)).await;
    status.lines().skip_while(|line| !has_all(line)).nth(1).unwrap_or_default().into()
}

async fn shows_no_problem(gateway: &Muster) {
    let status = async || serde_json::from_str::<Value>(&output(gateway, "status -o json").await).unwrap();
    eventually("no problem", status, |it| it["problems"].as_array().unwrap().is_empty()).await;
}

/// Waits for a log line with this message, and returns the first.
async fn log_entry(server: &Muster, message: &str) -> Value {
    server.logged(message).await;
    serde_json::from_str(server.log().lines().find(|line| line.contains(message)).unwrap()).unwrap()
}
