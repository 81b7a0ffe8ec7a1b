//! The task that looks at the queues, and at the demand, whenever something has changed.

use std::sync::Arc;
use std::time::Duration;

use muster_model::demand::GatewayId;
use tokio::time::{Instant, sleep, timeout_at};

use super::announcer::Announcer;
use super::room::Waiting;
use super::supply::supply_for;

/// Between two looks, so that changes come together. With many queues a look takes longer, and so does this.
const PAUSE: Duration = Duration::from_millis(5);
const PAUSE_PER_QUEUE: Duration = Duration::from_micros(50);
const DEMAND_PAUSE: Duration = Duration::from_millis(100);
/// An ejection ends with no event, and the longest wait grows without one.
const TICK: Duration = Duration::from_secs(1);

pub(crate) async fn run(waiting: Arc<Waiting>, gateway: GatewayId) {
    let mut announcer = Announcer::new(gateway);
    let (mut wake_at, mut update_at) = (None, None);
    let (mut updated, mut had_ejected) = (Instant::now(), false);
    let mut due = updated;
    loop {
        let has_changed = timeout_at(due, waiting.clusters.changed().notified()).await.is_ok();
        let (now, clusters) = (Instant::now(), waiting.clusters.current.load_full());
        let pause = PAUSE + PAUSE_PER_QUEUE * waiting.queues.lock().len() as u32;
        let has_ejected = clusters.has_ejected();
        if has_changed || has_ejected != had_ejected {
            (wake_at, update_at) = (Some(now), Some(updated + DEMAND_PAUSE.max(4 * pause)));
        }
        had_ejected = has_ejected;
        if wake_at.is_some_and(|at| at <= now) {
            wake_at = waiting.queues.lock().wake(now, |request| supply_for(request, &clusters));
        }
        if update_at.is_some_and(|at| at <= now) {
            (updated, update_at) = (now, announcer.update(&waiting, &clusters, now).then_some(now + TICK));
        }
        drop(clusters);
        let since = waiting.queues.lock().longest_since();
        waiting.metrics.longest.set(since.map_or(0.0, |it| (now - it).as_secs_f64()));
        due = [wake_at, update_at, announcer.renew(now)].into_iter().flatten().fold(now + TICK, Instant::min);
        sleep(pause).await;
    }
}
