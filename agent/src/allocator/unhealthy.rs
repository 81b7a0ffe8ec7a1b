//! Counts the servers that turned Unhealthy lately, by GameServerSet.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use muster_model::labels::{Labels, SET_LABEL};
use muster_model::report::{MAX_UNHEALTHY_SETS, UNHEALTHY_WINDOW, UnhealthyServers};
use muster_model::resources::State;
use tokio::time::Instant;

use super::stored::Stored;

/// Failures this close together leave the window together.
const BUCKET: Duration = Duration::from_mins(1);
/// Of one set.
const MAX_LABEL_BYTES: usize = 2048;
/// The counts go out whole, so they change at most this often, and less often when they are large.
const SHORTEST_HOLD: Duration = Duration::from_secs(1);
const BYTES_PER_SECOND: f64 = 4000.0;

#[derive(Default)]
pub(super) struct Unhealthy {
    sets: BTreeMap<(Arc<str>, Origin), Tally>,
    reported: Arc<[UnhealthyServers]>,
    held_until: Option<Instant>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Set(String),
    /// Servers outside a set need have nothing in common, so only those with equal labels are counted together.
    Alone(Labels),
}

struct Tally {
    labels: Labels,
    buckets: VecDeque<Bucket>,
}

struct Bucket {
    start: Instant,
    count: u64,
    in_match: u64,
}

impl Unhealthy {
    /// Counts the server if this change is its failure. One that was already on its way out has not failed.
    pub(super) fn replace(&mut self, namespace: &Arc<str>, old: Option<&Stored>, new: &Stored) {
        let had_ended =
            |old: &Stored| old.has_failed || old.entry.withdrawn || old.entry.server.state == State::Shutdown;
        if new.has_failed && !old.is_some_and(had_ended) {
            let in_match = old.is_some_and(Stored::is_allocated);
            self.count(namespace, &new.entry.server.labels, in_match, Instant::now());
        }
    }

    fn count(&mut self, namespace: &Arc<str>, labels: &Labels, in_match: bool, now: Instant) {
        let origin =
            labels.get(SET_LABEL).cloned().map_or_else(|| Origin::Alone(bounded(labels)), Origin::Set);
        let new = || Tally { labels: bounded(labels), buckets: VecDeque::new() };
        let tally = self.sets.entry((namespace.clone(), origin)).or_insert_with(new);
        tally.labels.retain(|key, value| labels.get(key) == Some(value));
        tally.expire(now);
        match tally.buckets.back_mut().filter(|last| now < last.start + BUCKET) {
            Some(last) => (last.count, last.in_match) = (last.count + 1, last.in_match + u64::from(in_match)),
            None => tally.buckets.push_back(Bucket { start: now, count: 1, in_match: in_match.into() }),
        }
        if self.sets.len() > MAX_UNHEALTHY_SETS {
            self.expire(now);
        }
        if self.sets.len() > MAX_UNHEALTHY_SETS {
            // Lone servers go first, since a label for each match makes any number of them.
            let least = self.sets.iter().min_by_key(|((_, origin), tally)| {
                (matches!(origin, Origin::Set(_)), tally.buckets.back().map(|it| it.start))
            });
            if let Some(key) = least.map(|(key, _)| key.clone()) {
                self.sets.remove(&key);
            }
        }
    }

    pub(super) fn report(&mut self, now: Instant) -> Arc<[UnhealthyServers]> {
        if self.held_until.is_none_or(|until| now >= until) {
            self.expire(now);
            let sets = self.sets.iter().map(|((namespace, _), tally)| UnhealthyServers {
                namespace: namespace.to_string(),
                labels: tally.labels.clone(),
                count: tally.buckets.iter().map(|it| it.count).sum(),
                in_match: tally.buckets.iter().map(|it| it.in_match).sum(),
            });
            let sets = Vec::from_iter(sets);
            let bytes: usize = sets.iter().flat_map(|it| &it.labels).map(size).sum();
            let hold = Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND).max(SHORTEST_HOLD);
            self.held_until = Some(now + hold);
            if *self.reported != *sets {
                self.reported = sets.into();
            }
        }
        self.reported.clone()
    }

    fn expire(&mut self, now: Instant) {
        self.sets.retain(|_, tally| {
            tally.expire(now);
            !tally.buckets.is_empty()
        });
    }
}

impl Tally {
    fn expire(&mut self, now: Instant) {
        self.buckets.retain(|it| now < it.start + UNHEALTHY_WINDOW);
    }
}

/// The shortest that fit.
fn bounded(labels: &Labels) -> Labels {
    let mut labels = Vec::from_iter(labels);
    labels.sort_by_key(|label| size(*label));
    let mut bytes = 0;
    let fitting = labels.into_iter().take_while(|label| {
        bytes += size(*label);
        bytes <= MAX_LABEL_BYTES
    });
    fitting.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Roughly, once encoded.
fn size((key, value): (&String, &String)) -> usize {
    key.len() + value.len() + 6
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(pairs: &[(&str, &str)]) -> Labels {
        pairs.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn a_set_keeps_the_labels_that_its_servers_share_and_an_hour_of_failures() {
        let (mut unhealthy, start) = (Unhealthy::default(), Instant::now());
        let at = |minutes| start + Duration::from_mins(minutes);
        for (minute, id, in_match) in [(0, "a", true), (30, "b", false)] {
            let labels = labels(&[(SET_LABEL, "new"), ("build", "42"), ("match", id)]);
            unhealthy.count(&"games".into(), &labels, in_match, at(minute));
        }
        assert_eq!(unhealthy.report(at(30))[0].labels, labels(&[(SET_LABEL, "new"), ("build", "42")]));
        for (minute, want) in [(59, Some((2, 1))), (60, Some((1, 0))), (90, None)] {
            assert_eq!(unhealthy.report(at(minute)).first().map(|it| (it.count, it.in_match)), want);
        }
    }

    #[test]
    fn a_flood_is_bounded_changes_the_report_seldom_and_displaces_no_set() {
        let (mut unhealthy, start) = (Unhealthy::default(), Instant::now());
        let mut reports = Vec::new();
        for n in 0..2000 {
            let now = start + Duration::from_millis(5 * n);
            unhealthy.count(&"games".into(), &labels(&[(SET_LABEL, "new")]), false, now);
            unhealthy.count(&"games".into(), &labels(&[("match", &n.to_string())]), true, now);
            reports.push(unhealthy.report(now));
        }
        reports.dedup_by(|a, b| Arc::ptr_eq(a, b));
        assert_eq!(reports.len(), 10);
        let last = unhealthy.report(start + BUCKET);
        assert_eq!((last.len(), last[0].count), (MAX_UNHEALTHY_SETS, 2000));
    }

    #[test]
    fn the_longest_labels_are_left_out() {
        let mut many: Labels = (0..500).map(|n| (format!("a-long-key-{n}"), "x".repeat(60))).collect();
        many.insert("build".into(), "42".into());
        let kept = bounded(&many);
        assert!(kept.contains_key("build") && kept.iter().map(size).sum::<usize>() <= MAX_LABEL_BYTES);
    }
}
