//! When a call is refused without asking any cluster.

use std::time::Duration;

use super::timeouts::shared_time;
use super::view::{EndpointId, Patience, View};
use crate::settings::Timing;

/// Whether some of the endpoints are up, and none of those has room for a call with `left` to its deadline.
pub(crate) fn all_are_busy(
    endpoints: impl Iterator<Item = EndpointId> + Clone,
    left: Duration,
    timing: &Timing,
    view: &impl View,
) -> bool {
    let has_room = |id, total| view.has_room(id, Patience { total, max_queue: None });
    // Beside others an endpoint is given only part of the time, so that is the limit which it has shown.
    let part =
        if endpoints.clone().nth(1).is_some() { shared_time(timing, left).max(left / 2) } else { left };
    let mut up = endpoints.filter(|id| view.endpoint(*id).is_up()).peekable();
    up.peek().is_some() && up.all(|id| !has_room(id, left) || !has_room(id, part))
}
