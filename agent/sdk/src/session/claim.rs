//! A call that can lose to an allocation. It is judged anew for each write, and answered when one is stored.

use muster_model::resources::{GameServer, State};
use muster_proto::sdk::Refusal;
use tokio::sync::oneshot;

use super::counts::{Race, holds};
use super::draft::Draft;
use super::refusals::lost;
use super::touched::Count;
use super::wish::stamp_of;

/// What a claim is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Subject {
    Allocation,
    Reservation,
    Count(Count),
}

impl Subject {
    pub(super) fn is_state(&self) -> bool {
        matches!(self, Self::Allocation | Self::Reservation)
    }

    /// Whether another writer's step from `before` to `after` took some of it.
    fn is_taken(&self, before: &GameServer, after: &GameServer) -> bool {
        let is_allocated = |server: &GameServer| server.state() == Some(State::Allocated);
        let (Some(old), Some(new)) = (&before.status, &after.status) else { return false };
        match self {
            // A join takes nothing from a game that only confirms that it is Allocated.
            Self::Allocation => is_allocated(after) && !is_allocated(before),
            Self::Reservation => {
                is_allocated(after) && (!is_allocated(before) || stamp_of(before) != stamp_of(after))
            }
            Self::Count(Count::Counter(name)) => old
                .counters
                .get(name)
                .zip(new.counters.get(name))
                .is_some_and(|(old, new)| new.count != old.count),
            Self::Count(Count::List(name)) => (old.lists.get(name).zip(new.lists.get(name)))
                .is_some_and(|(old, new)| new.values.iter().any(|value| !holds(&old.values, value))),
            Self::Count(Count::Players) => false,
        }
    }
}

/// Claims are numbered in their order of arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClaimId(u64);

impl ClaimId {
    pub(super) fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

pub(super) type Answer<T> = oneshot::Receiver<Result<T, Refusal>>;

pub(super) struct Claim {
    pub(super) id: ClaimId,
    pub(super) subject: Subject,
    race: Race,
    is_replaced: bool,
    call: Box<dyn Call>,
}

impl Claim {
    /// Dropping the answer withdraws the claim.
    pub(super) fn new<T: Send + 'static>(
        id: ClaimId,
        subject: Subject,
        apply: impl Fn(&mut Draft, Race) -> Result<T, Refusal> + Send + 'static,
    ) -> (Self, Answer<T>) {
        let (caller, answer) = oneshot::channel();
        let call = Box::new(TypedCall { apply, verdict: None, caller });
        (Self { id, subject, race: Race::Uncontested, is_replaced: false, call }, answer)
    }

    pub(super) fn observe(&mut self, before: &GameServer, after: &GameServer) {
        if self.subject.is_taken(before, after) {
            self.race = Race::Overtaken;
        }
    }

    /// The game has since asked for another state, and the last call wins.
    pub(super) fn replace(&mut self) {
        self.is_replaced = true;
    }

    pub(super) fn judge(&mut self, draft: &mut Draft) {
        if self.is_replaced {
            self.call.refuse(lost("a later call asked for another state"));
        } else {
            self.call.judge(draft, self.race);
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.call.is_awaited()
    }

    /// With its latest verdict.
    pub(super) fn answer(self) {
        self.call.answer();
    }

    pub(super) fn refuse(mut self, refusal: Refusal) {
        self.call.refuse(refusal);
        self.answer();
    }
}

/// Hides the type of the reply, so that all claims share a queue.
trait Call: Send {
    fn judge(&mut self, draft: &mut Draft, race: Race);
    fn refuse(&mut self, refusal: Refusal);
    fn is_awaited(&self) -> bool;
    fn answer(self: Box<Self>);
}

struct TypedCall<T, F> {
    apply: F,
    verdict: Option<Result<T, Refusal>>,
    caller: oneshot::Sender<Result<T, Refusal>>,
}

impl<T: Send, F: Fn(&mut Draft, Race) -> Result<T, Refusal> + Send> Call for TypedCall<T, F> {
    fn judge(&mut self, draft: &mut Draft, race: Race) {
        self.verdict = Some((self.apply)(draft, race));
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.verdict = Some(Err(refusal));
    }

    fn is_awaited(&self) -> bool {
        !self.caller.is_closed()
    }

    fn answer(self: Box<Self>) {
        if let Some(verdict) = self.verdict {
            // It fails only when the caller has left.
            self.caller.send(verdict).ok();
        }
    }
}
