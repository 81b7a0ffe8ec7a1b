//! The controller's work. A job waits at most once, and never runs twice at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use muster_kube::Backoff;
use tokio::time::Instant;

use super::jitter::Jitter;
use crate::store::Key;

const AFTER_FAILURE: Backoff =
    Backoff { first: Duration::from_millis(50), factor: 2.0, longest: Duration::from_secs(10) };
const AFTER_THROTTLING: Backoff =
    Backoff { first: Duration::from_secs(1), factor: 2.0, longest: Duration::from_secs(30) };

/// An object to reconcile.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Job {
    Server(Key),
    Set(Key),
    Fleet(Key),
    Autoscaler(Key),
}

/// How a run of a job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    Requeue(Duration),
    Failed,
    Throttled,
}

pub(super) struct Queue<J> {
    waiting: BTreeSet<(Instant, J)>,
    jobs: BTreeMap<J, JobState>,
}

struct JobState {
    phase: Phase,
    failures: u32,
}

#[derive(Clone, Copy)]
enum Phase {
    Waiting(Instant),
    /// With when it is due again, if something has changed since the run began.
    Running {
        again: Option<Instant>,
    },
}

impl<J> Default for Queue<J> {
    fn default() -> Self {
        Self { waiting: BTreeSet::new(), jobs: BTreeMap::new() }
    }
}

impl<J: Ord + Clone> Queue<J> {
    pub(super) fn add(&mut self, job: J) {
        self.add_at(job, Instant::now());
    }

    /// It runs then at the latest.
    pub(super) fn add_at(&mut self, job: J, due: Instant) {
        let entry =
            self.jobs.entry(job.clone()).or_insert(JobState { phase: Phase::Waiting(due), failures: 0 });
        match &mut entry.phase {
            Phase::Waiting(until) => {
                self.waiting.remove(&(*until, job.clone()));
                *until = due.min(*until);
                self.waiting.insert((*until, job));
            }
            Phase::Running { again } => *again = Some(again.map_or(due, |again| again.min(due))),
        }
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<J> {
        self.next_timer().filter(|due| *due <= now)?;
        let (_, job) = self.waiting.pop_first()?;
        self.jobs.get_mut(&job)?.phase = Phase::Running { again: None };
        Some(job)
    }

    pub(super) fn finish(&mut self, job: J, outcome: Outcome, now: Instant, jitter: Jitter) {
        let Some(JobState { phase: Phase::Running { again }, failures }) = self.jobs.remove(&job) else {
            return;
        };
        let (pause, failures) = match outcome {
            Outcome::Done => (None, 0),
            Outcome::Requeue(pause) => (Some(pause), 0),
            Outcome::Failed => {
                (Some(AFTER_FAILURE.pause(failures.saturating_add(1), jitter.0)), failures.saturating_add(1))
            }
            Outcome::Throttled => (
                Some(AFTER_THROTTLING.pause(failures.saturating_add(1), jitter.0)),
                failures.saturating_add(1),
            ),
        };
        if let Some(due) = pause.and_then(|pause| now.checked_add(pause)).into_iter().chain(again).min() {
            self.jobs.insert(job.clone(), JobState { phase: Phase::Waiting(due), failures });
            self.waiting.insert((due, job));
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.waiting.first().map(|(due, _)| *due)
    }

    pub(super) fn due(&self, now: Instant) -> Vec<&J> {
        self.waiting.iter().take_while(|(due, _)| *due <= now).map(|(_, job)| job).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_added_while_it_runs_runs_once_more_afterwards() {
        let mut queue = Queue::default();
        let now = Instant::now();
        ['a', 'b', 'a'].into_iter().for_each(|job| queue.add_at(job, now));
        assert_eq!(queue.take(now), Some('a'));
        ['a', 'a'].into_iter().for_each(|job| queue.add_at(job, now));
        assert_eq!([queue.take(now), queue.take(now)], [Some('b'), None]);
        ['a', 'b'].into_iter().for_each(|job| queue.finish(job, Outcome::Done, now, Jitter::SHORTEST));
        assert_eq!([queue.take(now), queue.take(now)], [Some('a'), None]);
        queue.finish('a', Outcome::Done, now, Jitter::SHORTEST);
        assert!(queue.jobs.is_empty() && queue.waiting.is_empty());
    }

    #[test]
    fn failures_back_off_and_a_change_cuts_the_wait_short() {
        let cases = [
            (Outcome::Failed, Jitter(1.0), [50, 100, 10_000]),
            (Outcome::Failed, Jitter::SHORTEST, [25, 50, 5000]),
            (Outcome::Throttled, Jitter(1.0), [1000, 2000, 30_000]),
        ];
        for (outcome, jitter, want) in cases {
            let mut queue = Queue::default();
            let mut now = Instant::now();
            queue.add_at('a', now);
            let mut pauses = Vec::new();
            for _ in 0..100 {
                assert_eq!(queue.take(now), Some('a'));
                queue.finish('a', outcome, now, jitter);
                assert_eq!(queue.take(now), None);
                pauses.push((queue.next_timer().unwrap() - now).as_millis());
                now = queue.next_timer().unwrap();
            }
            assert_eq!([pauses[0], pauses[1], pauses[99]], want, "{outcome:?} {jitter:?}");
            queue.add('a');
            assert_eq!(queue.due(Instant::now()), [&'a']);
        }
    }
}
