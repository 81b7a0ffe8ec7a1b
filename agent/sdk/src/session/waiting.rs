//! How a call waits for a write.

use std::time::Duration;

use jiff::Timestamp;
use muster_proto::sdk::Refusal;
use tokio::time::{Instant, timeout};

use super::Session;
use super::claim::{Answer, ClaimId, Subject};
use super::counts::Race;
use super::draft::Draft;
use super::mode::Mode;
use super::refusals::{impossible, outcome_unknown, unavailable};
use super::touched::Count;

/// Outlasts an election in etcd, and ends before the 15 s at which Agones' C# client gives up.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Less than the shortest health period.
const SLOW_WAIT: Duration = Duration::from_millis(500);

impl Session {
    /// Answers once `apply` has been judged on the very version that its write replaced.
    pub(super) async fn claim<T: Send + 'static>(
        &self,
        subject: Subject,
        apply: impl Fn(&mut Draft, Race) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (id, answer) = {
            let mut view = self.shared.view.lock();
            if view.mode == Mode::Local {
                let mut draft = Draft::new(&view.stored, [], view.mode, Timestamp::now());
                let reply = apply(&mut draft, Race::Uncontested)?;
                view.store(draft.server);
                self.shared.work.notify_one();
                return Ok(reply);
            }
            // What needs no write needs no wait, unless an earlier claim may yet change the verdict.
            if !view.outbox.claims().any(|claim| claim.subject == subject) {
                let mut draft = Draft::new(&view.draft().server, [], view.mode, Timestamp::now());
                let verdict = apply(&mut draft, Race::Uncontested);
                if !draft.needs_id() {
                    return verdict;
                }
            }
            view.outbox.add_claim(subject, apply)?
        };
        self.shared.work.notify_one();
        Waiting { answer, session: self }.finish(id).await
    }

    /// Keeps a call that frees a seat behind the calls that were to take it.
    pub(super) async fn after_claims_on(&self, count: Count) {
        let subject = Subject::Count(count);
        let last = self.shared.view.lock().outbox.last_claim;
        loop {
            let ended = self.shared.claim_ended.notified();
            let is_behind = (self.shared.view.lock().outbox.claims())
                .any(|claim| claim.id <= last && claim.subject == subject && claim.is_awaited());
            if !is_behind {
                return;
            }
            ended.await;
        }
    }
}

struct Waiting<'a, T> {
    answer: Answer<T>,
    session: &'a Session,
}

impl<T> Waiting<'_, T> {
    async fn finish(mut self, id: ClaimId) -> Result<T, Refusal> {
        let deadline = Instant::now() + LONGEST_WAIT;
        while Instant::now() < deadline {
            if let Ok(answer) = timeout(SLOW_WAIT, &mut self.answer).await {
                return answer.unwrap_or_else(|_| Err(impossible("the GameServer no longer exists")));
            }
            // The thread that waits here may be the one that pings.
            self.session.pulse.iter().for_each(|pulse| pulse.lock().excuse(Instant::now()));
        }
        // Under the lock, so that no write takes the claim up between the look and the withdrawal.
        let view = self.session.shared.view.lock();
        self.answer.close();
        self.answer.try_recv().unwrap_or_else(|_| {
            Err(if view.outbox.may_have_stored(id) {
                outcome_unknown()
            } else {
                unavailable(format_args!("the API server took no write in {LONGEST_WAIT:?}"))
            })
        })
    }
}

impl<T> Drop for Waiting<'_, T> {
    fn drop(&mut self) {
        self.answer.close();
        self.session.shared.claim_ended.notify_waiters();
    }
}
