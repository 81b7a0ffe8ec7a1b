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

/// While both have jobs that are due, they take turns. So a flood in one leaves the other half of the calls.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Priority {
    Normal,
    /// Nobody waits for it.
    Background,
}

pub(super) struct Queue<J> {
    /// By priority.
    waiting: [BTreeSet<(Instant, J)>; 2],
    last_taken: Priority,
    jobs: BTreeMap<J, JobState>,
}

struct JobState {
    phase: Phase,
    priority: Priority,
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
        Self { waiting: Default::default(), last_taken: Priority::Background, jobs: BTreeMap::new() }
    }
}

impl<J: Ord + Clone> Queue<J> {
    pub(super) fn add(&mut self, job: J) {
        self.add_at(job, Instant::now());
    }

    /// It runs then at the latest.
    pub(super) fn add_at(&mut self, job: J, due: Instant) {
        self.add_with(Priority::Normal, job, due);
    }

    /// A job that waits already keeps the higher priority.
    pub(super) fn add_with(&mut self, priority: Priority, job: J, due: Instant) {
        let new = JobState { phase: Phase::Waiting(due), priority, failures: 0 };
        let entry = self.jobs.entry(job.clone()).or_insert(new);
        let before = entry.priority;
        entry.priority = priority.min(before);
        match &mut entry.phase {
            Phase::Waiting(until) => {
                self.waiting[before as usize].remove(&(*until, job.clone()));
                *until = due.min(*until);
                self.waiting[entry.priority as usize].insert((*until, job));
            }
            Phase::Running { again: again @ None } => (*again, entry.priority) = (Some(due), priority),
            Phase::Running { again: Some(again) } => *again = due.min(*again),
        }
    }

    /// With when it was due.
    pub(super) fn take(&mut self, now: Instant) -> Option<(J, Instant)> {
        let turns = match self.last_taken {
            Priority::Normal => [Priority::Background, Priority::Normal],
            Priority::Background => [Priority::Normal, Priority::Background],
        };
        let is_due = |it: &Priority| self.waiting[*it as usize].first().is_some_and(|(due, _)| *due <= now);
        self.last_taken = turns.into_iter().find(is_due)?;
        let (due, job) = self.waiting[self.last_taken as usize].pop_first()?;
        self.jobs.get_mut(&job)?.phase = Phase::Running { again: None };
        Some((job, due))
    }

    pub(super) fn finish(&mut self, job: J, outcome: Outcome, now: Instant, jitter: Jitter) {
        let Some(JobState { phase: Phase::Running { again }, priority, failures }) = self.jobs.remove(&job)
        else {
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
            self.jobs.insert(job.clone(), JobState { phase: Phase::Waiting(due), priority, failures });
            self.waiting[priority as usize].insert((due, job));
        }
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.waiting.iter().filter_map(BTreeSet::first).map(|(due, _)| *due).min()
    }

    pub(super) fn due(&self, now: Instant) -> Vec<&J> {
        let due = self.waiting.iter().flat_map(|jobs| jobs.iter().take_while(|(due, _)| *due <= now));
        due.map(|(_, job)| job).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(queue: &mut Queue<char>, now: Instant) -> Option<char> {
        queue.take(now).map(|(job, _)| job)
    }

    #[test]
    fn the_priorities_take_turns_and_a_job_keeps_its_higher_one() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        "abcdz".chars().for_each(|job| queue.add_with(Priority::Background, job, now));
        "yz".chars().for_each(|job| queue.add_at(job, now));
        queue.add_with(Priority::Background, 'y', now);
        assert_eq!(String::from_iter(std::iter::from_fn(|| take(&mut queue, now))), "yazbcd");
    }

    #[test]
    fn a_job_added_while_it_runs_runs_once_more_afterwards() {
        let mut queue = Queue::default();
        let now = Instant::now();
        ['a', 'b', 'a'].into_iter().for_each(|job| queue.add_at(job, now));
        assert_eq!(take(&mut queue, now), Some('a'));
        ['a', 'a'].into_iter().for_each(|job| queue.add_at(job, now));
        assert_eq!([take(&mut queue, now), take(&mut queue, now)], [Some('b'), None]);
        ['a', 'b'].into_iter().for_each(|job| queue.finish(job, Outcome::Done, now, Jitter::SHORTEST));
        assert_eq!([take(&mut queue, now), take(&mut queue, now)], [Some('a'), None]);
        queue.finish('a', Outcome::Done, now, Jitter::SHORTEST);
        assert!(queue.jobs.is_empty() && queue.next_timer().is_none());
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
                assert_eq!(take(&mut queue, now), Some('a'));
                queue.finish('a', outcome, now, jitter);
                assert_eq!(take(&mut queue, now), None);
                pauses.push((queue.next_timer().unwrap() - now).as_millis());
                now = queue.next_timer().unwrap();
            }
            assert_eq!([pauses[0], pauses[1], pauses[99]], want, "{outcome:?} {jitter:?}");
            queue.add('a');
            assert_eq!(queue.due(Instant::now()), [&'a']);
        }
    }
}
