//! Waits for gateways to take up a change to policies.

use std::time::Duration;

use anyhow::ensure;
use muster_model::admin_api::Status;
use tokio::time::{Instant, sleep};

use crate::admin_client::{AdminArgs, Replies};

const POLL: Duration = Duration::from_millis(100);
const TIME_TO_NOTICE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Uptake {
    Shown,
    Lagging,
    /// The gateway has none of these policies.
    OtherHub,
}

impl Uptake {
    /// `shown` tells, for each of the policies that a gateway has, whether it shows the change.
    pub(crate) fn of(shown: impl Iterator<Item = bool>) -> Self {
        shown
            .map(|is_shown| if is_shown { Self::Shown } else { Self::Lagging })
            .max()
            .unwrap_or(Self::OtherHub)
    }
}

/// Those that show the change come first, and there is at least one.
pub(crate) async fn statuses_showing(
    admin: &AdminArgs,
    change: &str,
    uptake: impl Fn(&Status) -> Uptake,
) -> anyhow::Result<Replies<Status>> {
    let start = Instant::now();
    loop {
        let mut statuses: Replies<Status> = admin.ask_all("/v1/status").await?;
        statuses.replies.sort_by_key(&uptake);
        let is_late = start.elapsed() >= TIME_TO_NOTICE;
        let has = |wanted| statuses.replies.iter().any(|it| uptake(it) == wanted);
        if has(Uptake::Shown) && (is_late || !has(Uptake::Lagging)) {
            return Ok(statuses);
        }
        ensure!(!is_late, "the gateway at --admin does not show the {change}; does it read these policies?");
        sleep(POLL).await;
    }
}
