//! A call that can lose to an allocation. It is judged anew for each write, and answered when one is stored.

use muster_model::resources::{GameServer, State};
use muster_proto::sdk::Refusal;
use tokio::sync::oneshot;

use super::counts::{Contention, holds};
use super::desired_state::last_allocated;
use super::draft::ServerDraft;
use super::refusals::aborted;
use super::sdk_counts::CountKey;

/// What a claim is for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum ClaimKind {
    Allocation,
    Reservation,
    Count(CountKey),
}

impl ClaimKind {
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
                is_allocated(after)
                    && (!is_allocated(before) || last_allocated(before) != last_allocated(after))
            }
            Self::Count(CountKey::Counter(name)) => old
                .counters
                .get(name)
                .zip(new.counters.get(name))
                .is_some_and(|(old, new)| new.count != old.count),
            Self::Count(CountKey::List(name)) => (old.lists.get(name).zip(new.lists.get(name)))
                .is_some_and(|(old, new)| new.values.iter().any(|value| !holds(&old.values, value))),
            Self::Count(CountKey::Players) => false,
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

pub(super) type ClaimReply<T> = oneshot::Receiver<Result<T, Refusal>>;

pub(super) struct SdkClaim {
    pub(super) id: ClaimId,
    pub(super) kind: ClaimKind,
    contention: Contention,
    is_replaced: bool,
    call: Box<dyn ErasedCall>,
}

impl SdkClaim {
    /// Dropping the answer withdraws the claim.
    pub(super) fn new<T: Send + 'static>(
        id: ClaimId,
        kind: ClaimKind,
        apply: impl Fn(&mut ServerDraft, Contention) -> Result<T, Refusal> + Send + 'static,
    ) -> (Self, ClaimReply<T>) {
        let (caller, answer) = oneshot::channel();
        let call = Box::new(TypedCall { apply, result: None, caller });
        (Self { id, kind, contention: Contention::Uncontested, is_replaced: false, call }, answer)
    }

    pub(super) fn observe(&mut self, before: &GameServer, after: &GameServer) {
        if self.kind.is_taken(before, after) {
            self.contention = Contention::Overtaken;
        }
    }

    /// The game has since asked for another state, and the last call wins.
    pub(super) fn replace(&mut self) {
        self.is_replaced = true;
    }

    pub(super) fn evaluate(&mut self, draft: &mut ServerDraft) {
        if self.is_replaced {
            self.call.refuse(aborted("a later call asked for another state"));
        } else {
            self.call.evaluate(draft, self.contention);
        }
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.call.is_awaited()
    }

    /// With its latest result.
    pub(super) fn answer(self) {
        self.call.answer();
    }

    pub(super) fn refuse(mut self, refusal: Refusal) {
        self.call.refuse(refusal);
        self.answer();
    }
}

/// Hides the type of the reply, so that all claims share a queue.
trait ErasedCall: Send {
    fn evaluate(&mut self, draft: &mut ServerDraft, contention: Contention);
    fn refuse(&mut self, refusal: Refusal);
    fn is_awaited(&self) -> bool;
    fn answer(self: Box<Self>);
}

struct TypedCall<T, F> {
    apply: F,
    result: Option<Result<T, Refusal>>,
    caller: oneshot::Sender<Result<T, Refusal>>,
}

impl<T: Send, F: Fn(&mut ServerDraft, Contention) -> Result<T, Refusal> + Send> ErasedCall
    for TypedCall<T, F>
{
    fn evaluate(&mut self, draft: &mut ServerDraft, contention: Contention) {
        self.result = Some((self.apply)(draft, contention));
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.result = Some(Err(refusal));
    }

    fn is_awaited(&self) -> bool {
        !self.caller.is_closed()
    }

    fn answer(self: Box<Self>) {
        if let Some(result) = self.result {
            // It fails only when the caller has left.
            self.caller.send(result).ok();
        }
    }
}
