//! The modelled day is seeded, so its figures can be checked.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

#[test]
fn following_demand_halves_the_idle_hours_of_the_best_fixed_buffer() {
    let plot = Path::new(env!("CARGO_TARGET_TMPDIR")).join("demand.svg");
    std::fs::write(&plot, "").unwrap();
    let output =
        Command::new(env!("CARGO_BIN_EXE_day")).args(["-o", "json", "--plot"]).arg(&plot).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let figures: Value = serde_json::from_slice(&output.stdout).unwrap();
    let [following, fixed] =
        ["following", "bestFixed"].map(|run| figures[run]["idleHours"].as_f64().unwrap());
    assert!(following > 0.0 && following <= fixed / 2.0, "{figures:#}");
    // Idle hours are easily saved by letting players wait.
    assert!(figures["following"]["p99Wait"].as_f64().unwrap() < 5.0, "{figures:#}");
    assert!(std::fs::read_to_string(plot).unwrap().contains("Following demand"));
}
