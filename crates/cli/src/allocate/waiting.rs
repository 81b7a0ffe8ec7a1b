//! A call that may wait for a server: its progress line, and leaving it with nothing taken.

use std::convert::Infallible;
use std::io::{Write, stderr};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use muster_model::attempt::{AttemptId, Release};
use muster_process::signals::StopSignals;
use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::client::Client;

/// An answer that comes at once needs no progress line.
const QUIET: Duration = Duration::from_millis(300);
const TICK: Duration = Duration::from_millis(100);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// Runs `call`, which carries `attempt`, until it ends or the process is told to stop.
pub(super) async fn follow<T>(
    call: impl Future<Output = T>,
    wait: Duration,
    client: &Client,
    attempt: AttemptId,
) -> Result<T, Status> {
    let mut signals = StopSignals::catch()?;
    tokio::select! {
        biased;
        () = signals.next() => {}
        outcome = call => return Ok(outcome),
        never = show_progress(wait) => match never {},
    }
    // Hanging up is not enough: a server may already be on its way here.
    Err(Status::cancelled(match timeout(RELEASE_TIMEOUT, release(client, attempt)).await {
        Ok(Some(Release::NotFound | Release::Reclaimed)) => "interrupted; no server was taken",
        _ => "interrupted; a server may still have been allocated",
    }))
}

/// The line on a terminal is cleared when this is dropped.
async fn show_progress(wait: Duration) -> Infallible {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let message = format!("waiting up to {} for a server", humantime::format_duration(wait));
    sleep(QUIET).await;
    let line = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    if line.is_hidden() {
        writeln!(stderr(), "{message}").ok();
        return std::future::pending().await;
    }
    line.set_message(message);
    loop {
        line.tick();
        sleep(TICK).await;
    }
}

async fn release(client: &Client, attempt: AttemptId) -> Option<Release> {
    loop {
        match muster_proto::agent::release(client.connect().await.ok()?, attempt).await.ok()? {
            Release::Pending => sleep(TICK).await,
            settled => return Some(settled),
        }
    }
}
