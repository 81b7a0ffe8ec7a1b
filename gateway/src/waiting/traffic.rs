//! How many of each kind of request each cluster has lately served: what its neighbours get if it is lost.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use muster_model::request::{Actions, AllocationRequest, ListAction};
use tokio::time::Instant;

use super::preferences::Preference;
use super::queues::Wanted;
use crate::routing::Request;

/// Rates are averages over about this long. So a lost cluster's rate fades while its neighbours measure their own.
const WINDOW: Duration = Duration::from_secs(30);
const MEMORY: Duration = Duration::from_secs(90);
const MAX_STREAMS: usize = 1024;
const MAX_OUTLINE_BYTES: usize = 2048;

/// Calls of one kind would turn to the same clusters.
type Kind = (Wanted, Preference);

#[derive(Default)]
pub(super) struct Traffic(HashMap<(Kind, Arc<str>), Stream>);

#[derive(Clone)]
pub(super) struct Stream {
    pub(super) request: Arc<Request>,
    pub(super) cluster: Arc<str>,
    /// Older allocations count for less.
    count: f64,
    at: Instant,
}

impl Stream {
    pub(super) fn per_minute(&self, now: Instant) -> f64 {
        self.count_at(now) * 60.0 / WINDOW.as_secs_f64()
    }

    fn count_at(&self, now: Instant) -> f64 {
        self.count * (-(now - self.at).div_duration_f64(WINDOW)).exp()
    }
}

impl Traffic {
    pub(super) fn note(&mut self, kind: Kind, request: &Request, cluster: &Arc<str>, now: Instant) {
        let key = (kind, cluster.clone());
        if let Some(stream) = self.0.get_mut(&key) {
            (stream.count, stream.at) = (stream.count_at(now) + 1.0, now);
        } else if self.0.len() < MAX_STREAMS
            && let Some(request) = outline(request)
        {
            self.0.insert(
                key,
                Stream { request: request.into(), cluster: cluster.clone(), count: 1.0, at: now },
            );
        }
    }

    /// Forgets those that have ended, and one-off requests, which would take the room of the others.
    pub(super) fn streams(&mut self, now: Instant) -> Vec<Stream> {
        let is_crowded = self.0.len() >= MAX_STREAMS;
        self.0.retain(|_, it| now - it.at < MEMORY && (it.count > 1.0 || !is_crowded));
        self.0.values().cloned().collect()
    }
}

/// Only what routing and the count of seats go by. `None` if that is still large.
fn outline(Request { body, options, .. }: &Request) -> Option<Request> {
    let Actions { counters, lists, .. } = &body.actions;
    let blank =
        |it: &ListAction| ListAction { add: vec![String::new(); it.add.len()], ..ListAction::default() };
    let lists = lists.iter().map(|(key, it)| (key.clone(), blank(it))).collect();
    let body = AllocationRequest {
        multi_cluster: body.multi_cluster.clone(),
        selectors: body.selectors.clone(),
        actions: Actions { counters: counters.clone(), lists, ..Actions::default() },
        ..AllocationRequest::any_ready(&body.namespace)
    };
    let mut size = Size(0);
    (&body, options).hash(&mut size);
    (size.0 <= MAX_OUTLINE_BYTES).then(|| Request::anonymous(body, options.clone()))
}

/// Counts the bytes that a value has to hash.
struct Size(usize);

impl Hasher for Size {
    fn write(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }

    fn finish(&self) -> u64 {
        self.0 as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_measured_fades_and_is_not_crowded_out() {
        let (start, mut traffic) = (Instant::now(), Traffic::default());
        let at = |seconds| start + Duration::from_secs(seconds);
        let body = AllocationRequest::any_ready("games");
        let request = Request::anonymous(body, Default::default());
        for second in 0..=200 {
            traffic.note((Wanted(0), Preference::default()), &request, &"east".into(), at(second));
            (1..100).for_each(|n| {
                traffic.note(
                    (Wanted(100 * second + n), Preference::default()),
                    &request,
                    &"east".into(),
                    at(second),
                )
            });
            assert!(traffic.streams(at(second)).len() < MAX_STREAMS);
        }
        let mut fastest =
            |second| traffic.streams(at(second)).iter().map(|it| it.per_minute(at(second)) as u32).max();
        assert_eq!([200, 230, 290].map(&mut fastest), [Some(60), Some(22), None]);
    }
}
