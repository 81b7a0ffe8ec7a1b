//! What a set does about servers that crash before they are Ready.

use muster_model::resources::State;

use crate::controller::cache::{CrashHistory, HasServerView, NodeStore, ServerView};

/// Begins the status message of a set whose replacements wait.
const MARK: &str = "CrashLoopBackOff: ";

#[derive(Clone, Copy, Default)]
pub(in crate::controller) struct Crashes<'a> {
    pub(super) history: Option<&'a CrashHistory>,
    pub(super) kept: Option<Kept<'a>>,
}

/// The last server that crashed. It is not among the set's members.
#[derive(Clone, Copy)]
pub(super) struct Kept<'a> {
    pub(super) server: &'a ServerView,
    /// Some container still runs, so the Pod takes room on its node and in a quota.
    pub(super) is_running: bool,
}

impl<'a> Crashes<'a> {
    /// The history, if it shows a crash loop.
    pub(super) fn looping<M: HasServerView>(self, members: &[M]) -> Option<&'a CrashHistory> {
        self.history
            .filter(|it| it.is_crash_loop(live(members).filter(|it| it.state().is_before_ready()).count()))
    }
}

impl Kept<'_> {
    pub(super) fn must_go<M: HasServerView>(
        self,
        replicas: usize,
        members: &[M],
        nodes: &NodeStore,
        is_superseded: bool,
    ) -> bool {
        let lacks_room = |it: &ServerView| {
            it.state() == State::Error || it.state() == State::Starting && !it.message.is_empty()
        };
        let is_room_wanted =
            || is_superseded || nodes.is_cordoned_under(self.server) || live(members).any(lacks_room);
        have_all_started(replicas, members) || self.is_running && is_room_wanted()
    }
}

pub(super) fn have_all_started<M: HasServerView>(replicas: usize, members: &[M]) -> bool {
    live(members).filter(|it| it.has_started()).count() >= replicas
}

fn live<M: HasServerView>(members: &[M]) -> impl Iterator<Item = &ServerView> {
    members.iter().map(M::view).filter(|it| !it.is_leaving())
}

pub(super) fn marked(reason: &str) -> String {
    format!("{MARK}{}", if reason.is_empty() { "servers end before they are Ready" } else { reason })
}

/// `None` if `message` has no mark.
pub(super) fn unmarked(message: &str) -> Option<&str> {
    message.strip_prefix(MARK)
}
