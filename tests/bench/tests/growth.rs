//! The growth benchmark still runs. At this scale its figures mean nothing.

use std::process::Command;

use serde_json::Value;

#[test]
fn every_part_gives_figures_and_verdicts() {
    let output =
        Command::new(env!("CARGO_BIN_EXE_growth")).args(["--scale", "0.002", "-o", "json"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert!(figures.iter().all(|figure| figure["value"].is_number()), "{figures:#?}");
    for part in ["agent", "controller", "gateway", "churn"] {
        let mut own = figures.iter().filter(|figure| figure["name"].as_str().unwrap().starts_with(part));
        assert!(own.any(|figure| figure["met"].is_boolean()), "{part}: {figures:#?}");
    }
}
