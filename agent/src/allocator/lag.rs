//! What writes have found out about servers, and the watch has yet to tell.
//!
//! It is the first sign that the watch is behind, and so that servers may exist of which nothing is known.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::store::{Key, Revision};

/// The latest say the most.
const MAX_UNTOLD: usize = 64;
/// By then a dead watch has been noticed without this, and a finding that was wrong does no more harm.
const LIFETIME: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Finding {
    Changed(Revision),
    Deleted(Key),
}

#[derive(Default)]
pub(super) struct Lag {
    /// Each with when it was found, oldest first.
    untold: VecDeque<(Finding, Instant)>,
    /// The latest that the watch has shown.
    revision: Revision,
    /// Since when the watch has had something to tell, and has told nothing at all.
    silent_since: Option<Instant>,
}

impl Lag {
    pub(super) fn found(&mut self, finding: Finding, now: Instant) {
        if matches!(finding, Finding::Changed(revision) if revision <= self.revision) {
            return;
        }
        if self.silence(now, now).is_none() {
            self.silent_since = Some(now);
        }
        if self.untold.len() == MAX_UNTOLD {
            self.untold.pop_front();
        }
        self.untold.push_back((finding, now));
    }

    /// Takes an event of the watch. Returns whether it told of a finding.
    pub(super) fn told(&mut self, revision: Revision, deleted: Option<&Key>, now: Instant) -> bool {
        let before = self.untold.len();
        (self.revision, self.silent_since) = (self.revision.max(revision), Some(now));
        self.untold.retain(|(finding, _)| match finding {
            Finding::Changed(found) => *found > revision,
            Finding::Deleted(key) => Some(key) != deleted,
        });
        self.untold.len() < before
    }

    /// Revisions go backwards when etcd is restored.
    pub(super) fn start_listing(&mut self) {
        self.revision = Revision::default();
    }

    /// A listing tells of no deletion but by leaving the server out.
    pub(super) fn end_listing(&mut self) {
        self.untold.clear();
    }

    /// How long the watch has been silent. `None` if it has told all that was found by `found_by`.
    pub(super) fn silence(&mut self, found_by: Instant, now: Instant) -> Option<Duration> {
        while self.untold.pop_front_if(|(_, found)| now - *found > LIFETIME).is_some() {}
        self.untold.front().filter(|(_, found)| *found <= found_by)?;
        Some(now - self.silent_since?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    enum Step {
        Found(Finding),
        Told(Revision, Option<Key>),
        Listed,
        Wait(u64),
    }

    #[test]
    fn the_watch_is_behind_until_it_tells_of_each_finding() {
        let revision = |n: u32| Revision::of(Some(&n.to_string()));
        let (changed, told) =
            (|n| Step::Found(Finding::Changed(revision(n))), |n| Step::Told(revision(n), None));
        let gone = || Step::Found(Finding::Deleted(Key::new("games", "a")));
        let told_gone = |name| Step::Told(revision(9), Some(Key::new("games", name)));
        let cases = [
            ("nothing found", vec![told(1), Step::Wait(5)], None),
            ("told first", vec![told(7), changed(7)], None),
            (
                "silence starts at the finding",
                vec![told(1), Step::Wait(5), changed(7), Step::Wait(2)],
                Some(2),
            ),
            ("and not anew at the next", vec![changed(7), Step::Wait(2), changed(8), Step::Wait(1)], Some(3)),
            ("an earlier event ends the silence", vec![changed(7), Step::Wait(2), told(6)], Some(0)),
            ("a later one ends the lag", vec![changed(7), told(8)], None),
            ("another deletion", vec![gone(), told_gone("b")], Some(0)),
            ("that deletion", vec![gone(), told_gone("a")], None),
            ("a listing", vec![gone(), changed(7), Step::Listed], None),
            ("after a restore", vec![told(9), Step::Listed, changed(7)], Some(0)),
            ("never told", vec![gone(), Step::Wait(16)], None),
        ];
        for (name, steps, want) in cases {
            let (mut lag, mut now) = (Lag::default(), Instant::now());
            for step in steps {
                match step {
                    Step::Found(finding) => lag.found(finding, now),
                    Step::Told(revision, deleted) => _ = lag.told(revision, deleted.as_ref(), now),
                    Step::Listed => {
                        lag.start_listing();
                        lag.end_listing();
                    }
                    Step::Wait(seconds) => now += Duration::from_secs(seconds),
                }
            }
            assert_eq!(lag.silence(now, now), want.map(Duration::from_secs), "{name}");
        }
    }
}
