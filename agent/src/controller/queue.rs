//! The controller's work. A job waits at most once, and never runs twice at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

/// How a run of a job ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Done,
    AgainIn(Duration),
    Failed,
}

pub(super) struct Queue<J> {
    waiting: VecDeque<J>,
    jobs: BTreeMap<J, Entry>,
    timers: BTreeSet<(Instant, J)>,
}

struct Entry {
    phase: Phase,
    failures: u32,
}

#[derive(Clone, Copy)]
enum Phase {
    Sleeping(Instant),
    Waiting,
    Running,
    /// Something changed after the run began.
    RunningStale,
}

impl<J> Default for Queue<J> {
    fn default() -> Self {
        Self { waiting: VecDeque::new(), jobs: BTreeMap::new(), timers: BTreeSet::new() }
    }
}

impl<J: Ord + Clone> Queue<J> {
    pub(super) fn add(&mut self, job: J) {
        let Some(entry) = self.jobs.get_mut(&job) else {
            self.jobs.insert(job.clone(), Entry { phase: Phase::Waiting, failures: 0 });
            return self.waiting.push_back(job);
        };
        match entry.phase {
            Phase::Sleeping(until) => {
                entry.phase = Phase::Waiting;
                self.timers.remove(&(until, job.clone()));
                self.waiting.push_back(job);
            }
            Phase::Running => entry.phase = Phase::RunningStale,
            Phase::Waiting | Phase::RunningStale => {}
        }
    }

    pub(super) fn take(&mut self, now: Instant) -> Option<J> {
        while let Some((_, job)) = self.timers.first().filter(|(until, _)| *until <= now).cloned() {
            self.add(job);
        }
        let job = self.waiting.pop_front()?;
        self.jobs.get_mut(&job)?.phase = Phase::Running;
        Some(job)
    }

    pub(super) fn finish(&mut self, job: J, outcome: Outcome, now: Instant) {
        let Some(entry) = self.jobs.remove(&job) else { return };
        let failures = if outcome == Outcome::Failed { entry.failures.saturating_add(1) } else { 0 };
        let pause = match outcome {
            _ if matches!(entry.phase, Phase::RunningStale) => Duration::ZERO,
            Outcome::Done => return,
            Outcome::AgainIn(pause) => pause,
            Outcome::Failed => {
                FIRST_RETRY.saturating_mul(2_u32.saturating_pow(entry.failures)).min(LONGEST_RETRY)
            }
        };
        self.jobs.insert(job.clone(), Entry { phase: Phase::Sleeping(now + pause), failures });
        self.timers.insert((now + pause, job));
    }

    pub(super) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(until, _)| *until)
    }

    pub(super) fn depth(&self) -> usize {
        self.waiting.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_added_while_it_runs_runs_once_more_afterwards() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        ['a', 'b', 'a'].into_iter().for_each(|job| queue.add(job));
        assert_eq!(queue.take(now), Some('a'));
        ['a', 'a'].into_iter().for_each(|job| queue.add(job));
        assert_eq!([queue.take(now), queue.take(now)], [Some('b'), None]);
        ['a', 'b'].into_iter().for_each(|job| queue.finish(job, Outcome::Done, now));
        assert_eq!([queue.take(now), queue.take(now)], [Some('a'), None]);
        queue.finish('a', Outcome::Done, now);
        assert!(queue.jobs.is_empty() && queue.timers.is_empty());
    }

    #[test]
    fn failures_back_off_and_a_change_cuts_the_wait_short() {
        let (mut queue, mut now) = (Queue::default(), Instant::now());
        queue.add('a');
        let mut pauses = Vec::new();
        for _ in 0..100 {
            assert_eq!(queue.take(now), Some('a'));
            queue.finish('a', Outcome::Failed, now);
            assert_eq!(queue.take(now), None);
            pauses.push(queue.next_timer().unwrap() - now);
            now = queue.next_timer().unwrap();
        }
        assert_eq!([pauses[0], pauses[1], pauses[99]], [FIRST_RETRY, 2 * FIRST_RETRY, LONGEST_RETRY]);
        queue.add('a');
        assert_eq!((queue.next_timer(), queue.depth()), (None, 1));
    }
}
