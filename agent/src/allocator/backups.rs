//! Releases for other clusters, which gateways leave here in case they die before delivering them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use muster_model::attempt::{AttemptId, Backup, PendingRelease};
use tokio::time::Instant;

const MAX_BACKUPS: usize = 20_000;
const LIFETIME: Duration = Duration::from_hours(24);
const PER_REPORT: usize = 250;
/// A gateway may have had no room for one, or no policy for its cluster yet.
const REPEAT_EVERY: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Backups {
    /// By order of arrival.
    releases: BTreeMap<u64, (PendingRelease, Instant)>,
    positions: HashMap<AttemptId, u64>,
    arrivals: u64,
}

/// How far one stream has read.
#[derive(Default)]
pub(super) struct Cursor {
    next: u64,
    began_at: Option<Instant>,
}

impl Backups {
    pub(super) fn apply(&mut self, backup: Backup, now: Instant) {
        match backup {
            Backup::Keep(release) if self.positions.contains_key(&release.attempt) => {}
            Backup::Keep(release) => {
                self.positions.insert(release.attempt, self.arrivals);
                self.releases.insert(self.arrivals, (release, now));
                self.arrivals += 1;
                self.trim(now);
            }
            Backup::Forget(attempt) => {
                self.positions.remove(&attempt).and_then(|position| self.releases.remove(&position));
            }
        }
    }

    pub(super) fn read(&mut self, cursor: &mut Cursor, now: Instant) -> Vec<PendingRelease> {
        self.trim(now);
        if cursor.began_at.is_none_or(|began_at| now - began_at >= REPEAT_EVERY) {
            *cursor = Cursor { next: 0, began_at: Some(now) };
        }
        let unread = self.releases.range(cursor.next..).take(PER_REPORT);
        unread
            .inspect(|(position, _)| cursor.next = *position + 1)
            .map(|(_, (release, _))| *release)
            .collect()
    }

    fn trim(&mut self, now: Instant) {
        while let Some((_, &(oldest, since))) = self.releases.first_key_value()
            && (self.releases.len() > MAX_BACKUPS || now - since > LIFETIME)
        {
            self.apply(Backup::Forget(oldest.attempt), now);
        }
    }
}
