//! The calls that wait at a gateway, as `muster status` and `muster explain` print them.

use muster_gateway::words;
use muster_model::admin_api::{Status, WaitQueue};

use crate::output::table;

/// Empty when nobody waits.
pub(crate) fn describe(status: &Status) -> String {
    let Some(summary) = words::waiters(status) else { return String::new() };
    let queues =
        table(["NAMESPACE", "WAITERS", "LONGEST", "GROWING", "SELECTORS"], status.waiting.iter().map(row));
    let rest = words::unlisted_waiters(status).map(|rest| rest + "\n").unwrap_or_default();
    format!("{summary} at this replica:\n{queues}{rest}")
}

fn row(queue: &WaitQueue) -> [String; 5] {
    [
        queue.namespace.clone(),
        queue.waiters.to_string(),
        words::duration(Some(queue.longest_wait_ms)),
        words::growing(queue),
        queue.selectors.clone(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_stay_text_and_every_waiter_is_counted() {
        assert_eq!(describe(&Status::default()), "");
        let queue = WaitQueue {
            namespace: "games".into(),
            selectors: "a\u{1b}[2J\nb".into(),
            waiters: 2,
            longest_wait_ms: 1500.0,
            growing: vec!["eu/duel".into(), "us/duel".into()],
        };
        assert_eq!(
            describe(&Status { waiting: vec![queue], waiters: 5, ..Status::default() }),
            "5 calls wait for a server at this replica:\n\
             NAMESPACE  WAITERS  LONGEST  GROWING           SELECTORS\n\
             games      2        1.5 s    eu/duel, us/duel  a\u{fffd}[2J b\n\
             and 3 more in other queues\n"
        );
    }
}
