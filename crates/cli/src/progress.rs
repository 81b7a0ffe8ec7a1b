//! Progress lines, on standard error.

use std::fmt::Display;
use std::io::{Write, stderr};
use std::time::Duration;

use tokio::time::{Instant, sleep};

const PAUSE: Duration = Duration::from_millis(500);

/// A closed pipe must not stop a rotation half way.
pub(crate) fn say(line: impl Display) {
    writeln!(stderr(), "{line}").ok();
}

/// Paces a loop, and says what it waits for whenever that changes.
pub(crate) struct Poller {
    deadline: Instant,
    said: String,
}

impl Poller {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { deadline: Instant::now() + limit, said: String::new() }
    }

    /// Gives `blocker` back when the time is up.
    pub(crate) async fn again(&mut self, blocker: String) -> Result<(), String> {
        if Instant::now() >= self.deadline {
            return Err(blocker);
        }
        if blocker != self.said {
            say(format_args!("Waiting: {blocker}"));
            self.said = blocker;
        }
        sleep(PAUSE).await;
        Ok(())
    }
}
