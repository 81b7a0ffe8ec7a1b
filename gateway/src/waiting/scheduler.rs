//! The task that looks at the queues whenever something has changed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::room::Waiting;
use super::supply::supply_for;

/// Between two looks, so that changes come together. With many queues a look takes longer, and so does this.
const PAUSE: Duration = Duration::from_millis(5);
const PAUSE_PER_QUEUE: Duration = Duration::from_micros(50);
/// An ejection ends with no event, and the longest wait grows without one.
const TICK: Duration = Duration::from_secs(1);

pub(crate) async fn run(waiting: Arc<Waiting>) {
    loop {
        let (now, clusters) = (Instant::now(), waiting.clusters.current.load_full());
        let (due, queues) = {
            let mut queues = waiting.queues.lock();
            (queues.wake(now, |request| supply_for(request, &clusters)), queues.len())
        };
        let has_ejected = clusters.has_ejected();
        drop(clusters);
        sleep(PAUSE + PAUSE_PER_QUEUE * queues as u32).await;
        loop {
            let since = waiting.queues.lock().longest_since();
            waiting.metrics.longest.set(since.map_or(0.0, |it| it.elapsed().as_secs_f64()));
            let tick = Instant::now() + TICK;
            let changed =
                timeout_at(due.map_or(tick, |it| it.min(tick)), waiting.clusters.changed().notified());
            if changed.await.is_ok() || has_ejected || due.is_some_and(|it| it <= Instant::now()) {
                break;
            }
        }
    }
}
