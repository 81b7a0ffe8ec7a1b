//! From what is known of one Fleet to the cause of its shortage.

use jiff::{SignedDuration, Timestamp};
use muster_model::resources::State;
use muster_model::shortage::ShortageCause::{self, *};

/// As long as Muster's controller lets a start take.
const SLOW_START: SignedDuration = SignedDuration::from_mins(2);
/// A controller that works has acted by then, even after a change of leader.
const SLOW_CONTROLLER: SignedDuration = SignedDuration::from_secs(45);
/// What a Fleet's status puts before the reason.
const NOT_STARTING: &str = "servers are not starting: ";

/// Words of Kubernetes and of Muster's controller. The first that a message has decides.
const SIGNS: [(&str, ShortageCause); 22] = [
    ("exited", Crashing),
    ("the game ended with", Crashing),
    ("CrashLoopBackOff", Crashing),
    ("ImagePull", ImagePull),
    ("ErrImage", ImagePull),
    ("InvalidImageName", ImagePull),
    ("have free ports", NoFreePort),
    ("is too small for this server", NoFreePort),
    ("has no --port-range", NoFreePort),
    ("Unschedulable", Unschedulable),
    ("SchedulingGated", Unschedulable),
    ("exceeded quota", Quota),
    ("failed quota", Quota),
    ("forbidden", Refused),
    ("denied", Refused),
    ("is invalid", Refused),
    ("cannot create a", Refused),
    ("cannot write a", Refused),
    ("has not called Ready", NeverReady),
    ("health", Crashing),
    ("the Pod failed", Crashing),
    ("spec.", Refused),
];

#[derive(Default)]
pub(super) struct Facts<'a> {
    /// Absent if Fleets cannot be read.
    pub(super) stored: Option<&'a StoredFleet>,
    /// Those that can be allocated.
    pub(super) ready: u64,
    /// Allocated or Reserved.
    pub(super) in_use: u64,
    /// Of those that are not yet Ready.
    pub(super) oldest_starting: Option<&'a Start>,
    /// The last start that failed since one succeeded.
    pub(super) failed: Option<&'a Start>,
    /// Its servers keep failing just after Ready.
    pub(super) crashes_early: bool,
}

#[derive(Default)]
pub(super) struct StoredFleet {
    pub(super) replicas: u64,
    /// By its status.
    pub(super) ready: u64,
    /// Agones' controller writes none.
    pub(super) message: String,
}

/// A server that has not been Ready.
pub(super) struct Start {
    pub(super) state: State,
    pub(super) message: String,
    pub(super) has_node: bool,
    pub(super) created_at: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Finding<'a> {
    pub(super) cause: ShortageCause,
    pub(super) detail: &'a str,
    /// A sound Fleet can look like this for so long.
    pub(super) grace: SignedDuration,
}

impl<'a> Finding<'a> {
    fn new(cause: ShortageCause, detail: &'a str) -> Self {
        Self { cause, detail, grace: SignedDuration::ZERO }
    }

    fn of_message(message: &'a str) -> Option<Self> {
        let cause = SIGNS.iter().find(|(sign, _)| message.contains(sign)).map_or(Other, |it| it.1);
        (!message.is_empty()).then(|| Self::new(cause, message.strip_prefix(NOT_STARTING).unwrap_or(message)))
    }

    fn after(self, grace: SignedDuration) -> Self {
        Self { grace, ..self }
    }
}

pub(super) fn diagnose<'a>(facts: &Facts<'a>, now: Timestamp) -> Option<Finding<'a>> {
    let told = facts.stored.and_then(|it| Finding::of_message(&it.message));
    if facts.crashes_early && facts.stored.is_none_or(|it| it.replicas > 0) {
        return Some(Finding::new(Crashing, "they turn Unhealthy within a minute of Ready"));
    }
    if facts.ready > 0 {
        return told.map(|it| it.after(SLOW_START));
    }
    match facts.stored.map(|it| it.replicas) {
        Some(0) => return Some(Finding::new(ScaledToZero, "")),
        Some(replicas) if facts.in_use >= replicas => return Some(Finding::new(AllInUse, "")),
        _ => {}
    }
    let stuck = || facts.oldest_starting.and_then(|it| Finding::of_message(&it.message));
    told.or_else(stuck).or_else(|| facts.failed.map(of_failure)).or_else(|| {
        match (facts.stored, facts.oldest_starting) {
            (_, Some(start)) => Some(of_start(start, now)),
            (Some(StoredFleet { ready: 1.., .. }), None) => {
                let detail =
                    "their nodes are not Ready, writes to them are refused, or the Fleet's status is stale";
                Some(Finding::new(Unusable, detail).after(SLOW_CONTROLLER))
            }
            (Some(_), None) => {
                let detail = "no controller is at work, or a quota or an admission rule refuses GameServers";
                Some(Finding::new(NotCreated, detail).after(SLOW_CONTROLLER))
            }
            (None, None) => None,
        }
    })
}

/// Agones gives no message, so its states have to tell.
fn of_failure(start: &Start) -> Finding<'_> {
    Finding::of_message(&start.message).unwrap_or_else(|| match (start.state, start.has_node) {
        (State::Error, _) => Finding::new(
            Refused,
            "a server is in state Error, as when a quota or an admission rule refuses its Pod",
        ),
        (_, false) => Finding::new(NoFreePort, "a server turned Unhealthy before it had a node"),
        (_, true) => Finding::new(Crashing, "a server turned Unhealthy"),
    })
}

fn of_start(start: &Start, now: Timestamp) -> Finding<'static> {
    match start.state {
        _ if now.duration_since(start.created_at) < SLOW_START => Finding::new(Starting, ""),
        State::PortAllocation | State::Creating => {
            Finding::new(NotCreated, "a server has had no Pod for 2 minutes")
        }
        State::Starting => Finding::new(Unschedulable, "a server has had no node for 2 minutes"),
        _ => Finding::new(
            NeverReady,
            "a server has a node and is not Ready after 2 minutes, as when its image cannot be pulled or its game hangs",
        ),
    }
}
