//! Tells whether a game has shown players since its server was allocated.

use serde::{Deserialize, Serialize};

use super::marks::Marks;
use crate::digest::Digest;
use crate::server::Server;

/// Digests of a server's counts, list values and players. `None` stands for none of any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Occupancy {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ready: Option<Digest>,
    /// As the allocator left them, with the SDK's tokens. Absent if they were still as when it was Ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    left: Option<Digest>,
}

impl Occupancy {
    pub(super) fn when_ready(server: &Server) -> Self {
        Self { ready: counts(server), left: None }
    }

    pub(super) fn left(self, server: &Server, marks: &Marks) -> Self {
        let counts = counts(server);
        Self { left: (counts != self.ready).then(|| with_tokens(counts, marks)), ..self }
    }

    /// A counter may count taken seats or free ones, so any change shows players. So does a write that
    /// repeats the allocator's numbers. A return to the Ready server's numbers does not.
    pub(super) fn shows_players(self, server: &Server, marks: &Marks) -> bool {
        let counts = counts(server);
        counts != self.ready && self.left != Some(with_tokens(counts, marks))
    }
}

fn counts(server: &Server) -> Option<Digest> {
    let counters = server.counters.iter().map(|(name, counter)| (name, counter.count));
    let counters: Vec<_> = counters.filter(|(_, count)| *count != 0).collect();
    let lists = server.lists.iter().map(|(name, list)| (name, &list.values));
    let lists: Vec<_> = lists.filter(|(_, values)| !values.is_empty()).collect();
    let players = server.players.map_or(0, |players| players.count);
    let is_empty = counters.is_empty() && lists.is_empty() && players == 0;
    let text = || serde_json::to_vec(&(&counters, &lists, players)).expect("it holds no map");
    (!is_empty).then(|| Digest::of(&[b"counts", &text()]))
}

fn with_tokens(counts: Option<Digest>, marks: &Marks) -> Digest {
    let counts = counts.as_ref().map_or(&[][..], Digest::as_bytes);
    Digest::of(&[b"counts left", counts, marks.sdk_counts.as_deref().unwrap_or_default().as_bytes()])
}
