//! Fleets whose servers call Ready and then fail at once. Each Ready would otherwise pass for a recovery.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use muster_model::resources::State;

use crate::store::Key;

/// Missed health pings take about 20 s to show.
const PROBATION: SignedDuration = SignedDuration::from_mins(1);
const MEMORY: SignedDuration = SignedDuration::from_mins(10);
/// Fewer in a row are bad luck.
const CRASHES: u32 = 3;
const MAX_FLEETS: usize = 4096;

#[derive(Default)]
pub(super) struct EarlyCrashes {
    /// By server, each with its Fleet and when it became Ready.
    on_probation: HashMap<Key, (Key, Timestamp)>,
    /// By Fleet: how many since one lasted, and when the latest was.
    in_a_row: HashMap<Key, (u32, Timestamp)>,
}

impl EarlyCrashes {
    pub(super) fn observe(
        &mut self,
        server: &Key,
        fleet: &Key,
        state: State,
        was_starting: bool,
        now: Timestamp,
    ) {
        match state {
            State::Ready | State::Reserved | State::Allocated if was_starting => {
                self.on_probation.insert(server.clone(), (fleet.clone(), now));
            }
            State::Ready | State::Reserved | State::Allocated => {}
            State::Unhealthy if self.on_probation.remove(server).is_some() => {
                if self.in_a_row.len() < MAX_FLEETS || self.in_a_row.contains_key(fleet) {
                    let (count, at) = self.in_a_row.entry(fleet.clone()).or_insert((0, now));
                    (*count, *at) = (count.saturating_add(1), now);
                }
            }
            _ => self.forget(server),
        }
    }

    pub(super) fn forget(&mut self, server: &Key) {
        self.on_probation.remove(server);
    }

    pub(super) fn expire(&mut self, now: Timestamp) {
        for (_, (fleet, _)) in
            self.on_probation.extract_if(|_, (_, since)| now.duration_since(*since) >= PROBATION)
        {
            self.in_a_row.remove(&fleet);
        }
        self.in_a_row.retain(|_, (_, at)| now.duration_since(*at) < MEMORY);
    }

    pub(super) fn has(&self, fleet: &Key) -> bool {
        self.in_a_row.get(fleet).is_some_and(|(count, _)| *count >= CRASHES)
    }

    pub(super) fn fleets(&self) -> impl Iterator<Item = &Key> {
        self.in_a_row.keys().filter(|fleet| self.has(fleet))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_in_a_row_count_until_a_server_lasts() {
        let (mut crashes, fleet) = (EarlyCrashes::default(), Key::new("games", "arena"));
        let at = |second| Timestamp::from_second(second).unwrap();
        let endings =
            [State::Unhealthy, State::Shutdown, State::Unhealthy, State::Unhealthy, State::Allocated];
        for ((n, ending), want) in (0..).zip(endings).zip([false, false, false, true, true]) {
            let server = Key::new("games", &n.to_string());
            crashes.observe(&server, &fleet, State::Ready, true, at(n));
            crashes.observe(&server, &fleet, ending, false, at(n));
            crashes.expire(at(n));
            assert_eq!(crashes.has(&fleet), want, "{n}");
        }
        crashes.expire(at(64));
        assert!(!crashes.has(&fleet) && crashes.on_probation.is_empty());
    }
}
