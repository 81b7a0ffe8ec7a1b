//! A set's crashes since one of its servers last became Ready, and how long each replacement waits.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use muster_kube::Backoff;
use muster_model::resources::State;

use super::server_view::ServerView;
use crate::controller::jitter::Jitter;
use crate::runtime::{Exit, Game, Workload};

/// As a kubelet restarts a container.
const BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(10), factor: 2.0, longest: Duration::from_mins(5) };
/// Fewer in a row may be chance.
const MIN_CRASHES: usize = 3;

/// How a server's start ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    Succeeded,
    Crashed,
}

impl Start {
    /// `None` unless this change ends a start, and says something of the template.
    pub(super) fn ended_by(old: State, new: &ServerView, workload: Option<&Workload>) -> Option<Self> {
        let undisturbed =
            workload.filter(|it| !it.is_terminating && !it.is_disrupted && it.game != Game::Unknown);
        let has_exited =
            |it: &Workload| it.exit == Some(Exit::Success) || it.game == Game::Ended(Exit::Success);
        match new.state() {
            _ if !old.is_before_ready() || new.is_terminating => None,
            State::Ready | State::Reserved | State::Allocated => Some(Self::Succeeded),
            State::Unhealthy => undisturbed.map(|_| Self::Crashed),
            // Scaling and the SDK write Shutdown too, but while the game runs.
            State::Shutdown if old <= State::Scheduled => {
                undisturbed.filter(|it| has_exited(it)).map(|_| Self::Crashed)
            }
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub(in crate::controller) struct CrashHistory {
    count: usize,
    /// The pause doubles when replacements crash, and not with each of the servers that started together.
    rounds: u32,
    /// A server made from then on belongs to the next round.
    next_round_at: Timestamp,
    /// One for each crash whose replacement waits.
    delays: BTreeSet<Delay>,
    /// The name of the last server that crashed, while it is kept for its log.
    pub(super) kept: Option<String>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Delay {
    until: Timestamp,
    /// Before this, the crashed server itself holds its replacement back.
    from: Timestamp,
    /// Keeps equal delays apart.
    crash: usize,
}

impl CrashHistory {
    pub(in crate::controller) fn record(&mut self, server: &ServerView, now: Timestamp, jitter: Jitter) {
        self.count = self.count.saturating_add(1);
        if self.rounds == 0 || self.count >= MIN_CRASHES && server.created_at >= self.next_round_at {
            self.rounds = self.rounds.saturating_add(1);
            let soonest = self.retry_at(now, Jitter::SHORTEST).max(server.min_lifetime_ends());
            // A creation time has whole seconds.
            self.next_round_at = Timestamp::from_second(soonest.as_second()).unwrap_or(soonest);
        }
        while self.delays.first().is_some_and(|delay| delay.until <= now) {
            self.delays.pop_first();
        }
        let until = self.retry_at(now, jitter);
        if until > now {
            self.delays.insert(Delay { until, from: server.min_lifetime_ends(), crash: self.count });
        }
    }

    /// The first round is replaced at once.
    fn retry_at(&self, now: Timestamp, jitter: Jitter) -> Timestamp {
        let pause = self.rounds.checked_sub(2).map(|doublings| BACKOFF.pause(doublings + 1, jitter.0));
        now.checked_add(pause.unwrap_or_default()).unwrap_or(now)
    }

    /// Those replacements are no longer wanted, and their delays must not hold back a later scale-up.
    pub(in crate::controller) fn scale_down(&mut self, by: usize) {
        for _ in 0..by.min(self.delays.len()) {
            self.delays.pop_last();
        }
    }

    /// Crashes come sooner than good starts, so they prove nothing while more servers than that are `starting`.
    pub(in crate::controller) fn is_crash_loop(&self, starting: usize) -> bool {
        self.rounds > 1 && self.count > starting
    }

    /// When each waiting replacement is due.
    pub(in crate::controller) fn delays(&self, now: Timestamp) -> impl Iterator<Item = Timestamp> {
        self.delays.iter().filter(move |it| it.from <= now && now < it.until).map(|it| it.until)
    }
}

#[cfg(test)]
mod tests {
    use State::*;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn made_at(second: i64) -> ServerView {
        let mut server = ServerView::sample("a", Unhealthy);
        server.created_at = at(second);
        server
    }

    #[test]
    fn only_a_games_own_end_before_ready_is_a_crash() {
        let running = Workload { game: Game::Running("1".into()), ..Workload::default() };
        let failed = Workload { game: Game::Ended(Exit::Failure("code 1".into())), ..Workload::default() };
        let exited = Workload { game: Game::Ended(Exit::Success), ..Workload::default() };
        let deleted = Workload { is_terminating: true, ..failed.clone() };
        let evicted = Workload { is_disrupted: true, ..failed.clone() };
        let lost = Workload { game: Game::Unknown, ..Workload::default() };
        let (crashed, succeeded) = (Some(Start::Crashed), Some(Start::Succeeded));
        let cases = [
            ("it exits with an error", Scheduled, Unhealthy, Some(&failed), crashed),
            ("it exits with code 0", Scheduled, Shutdown, Some(&exited), crashed),
            ("it never pings", Scheduled, Unhealthy, Some(&running), crashed),
            ("it is Ready", RequestReady, Ready, Some(&running), succeeded),
            ("it allocates itself", Scheduled, Allocated, Some(&running), succeeded),
            ("it is used again", Allocated, Ready, Some(&running), None),
            ("a match crashes", Allocated, Unhealthy, Some(&failed), None),
            ("a match ends", Allocated, Shutdown, Some(&exited), None),
            ("it is scaled away", Scheduled, Shutdown, Some(&running), None),
            ("it is preempted", Scheduled, Unhealthy, Some(&deleted), None),
            ("it is evicted", Scheduled, Unhealthy, Some(&evicted), None),
            ("its node restarts", Scheduled, Unhealthy, Some(&lost), None),
            ("its node is gone", Scheduled, Unhealthy, None, None),
        ];
        for (name, old, new, workload, want) in cases {
            assert_eq!(Start::ended_by(old, &ServerView::sample("a", new), workload), want, "{name}");
        }
    }

    /// Each round's servers crash together after 3 s. Gives how long their replacements wait.
    fn pauses(replicas: usize, jitter: Jitter) -> Vec<i64> {
        let (mut history, mut now) = (CrashHistory::default(), 0);
        let round = |_| {
            let server = made_at(now);
            now += 3;
            (0..replicas).for_each(|_| history.record(&server, at(now), jitter));
            assert!(history.delays.len() <= replicas);
            let pause = history.delays(at(now)).last().map_or(0, |due| due.as_second() - now);
            now += pause;
            pause
        };
        (0..9).map(round).collect()
    }

    #[test]
    fn the_pause_doubles_with_each_round_whatever_the_sets_size() {
        assert_eq!(pauses(1, Jitter(1.0)), [0, 0, 10, 20, 40, 80, 160, 300, 300]);
        assert_eq!(pauses(3, Jitter(1.0)), [0, 10, 20, 40, 80, 160, 300, 300, 300]);
        assert_eq!(pauses(1000, Jitter::SHORTEST), [0, 5, 10, 20, 40, 80, 150, 150, 150]);
    }
}
