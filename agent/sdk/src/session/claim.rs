//! A call that can lose to an allocation. It is evaluated again for each write, and answered when one is stored.

use muster_model::resources::{GameServer, State};
use muster_proto::sdk::Refusal;
use tokio::sync::oneshot;

use super::counts::{Contention, holds};
use super::desired_state::last_allocated;
use super::draft::ServerDraft;
use super::refusals::{Result, aborted};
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

    /// Whether another writer took what is claimed, between `before` and `after`.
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
pub(super) struct ClaimId(pub(super) u64);

/// Makes a call's change to a draft, or refuses it.
pub(super) type Mutation = Box<dyn Fn(&mut ServerDraft) -> Result<()> + Send>;
/// Dropping it withdraws the claim.
pub(super) type ClaimReply = oneshot::Receiver<Result<()>>;

pub(super) struct SdkClaim {
    pub(super) id: ClaimId,
    pub(super) kind: ClaimKind,
    contention: Contention,
    is_replaced: bool,
    mutation: Mutation,
    /// Of the latest evaluation.
    result: Option<Result<()>>,
    caller: oneshot::Sender<Result<()>>,
}

impl SdkClaim {
    pub(super) fn new(id: ClaimId, kind: ClaimKind, mutation: Mutation) -> (Self, ClaimReply) {
        let (caller, reply) = oneshot::channel();
        let contention = Contention::Uncontested;
        (Self { id, kind, contention, is_replaced: false, mutation, result: None, caller }, reply)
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
        self.result = Some(if self.is_replaced {
            Err(aborted("a later call asked for another state"))
        } else {
            draft.contention = self.contention;
            (self.mutation)(draft)
        });
    }

    pub(super) fn is_awaited(&self) -> bool {
        !self.caller.is_closed()
    }

    pub(super) fn answer(self) {
        if let Some(result) = self.result {
            // It fails only when the caller has left.
            self.caller.send(result).ok();
        }
    }

    pub(super) fn refuse(self, refusal: Refusal) {
        Self { result: Some(Err(refusal)), ..self }.answer();
    }
}
