//! Waiting for conditions.

use std::fmt::Debug;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

/// How long anything may take. Only a failing test waits this long, so it suits a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `observe` until `accept` takes what it gives. A failure shows the last observation.
pub async fn eventually<T: Debug>(
    what: &str,
    mut observe: impl AsyncFnMut() -> T,
    accept: impl Fn(&T) -> bool,
) -> T {
    let deadline = Instant::now() + PATIENCE;
    let mut last = None;
    while Instant::now() < deadline {
        match timeout_at(deadline, observe()).await {
            Ok(seen) if accept(&seen) => return seen,
            Ok(seen) => last = Some(seen),
            Err(_) => break,
        }
        sleep(Duration::from_millis(25)).await;
    }
    panic!("waited {PATIENCE:?} for {what}; last saw {last:#?}");
}
