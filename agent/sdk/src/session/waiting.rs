//! How a call waits for a write.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::Session;
use super::claim::{ClaimId, ClaimKind, ClaimReply};
use super::draft::ServerDraft;
use super::mode::Mode;
use super::refusals::{Result, failed_precondition, outcome_unknown, unavailable};
use super::sdk_counts::CountKey;

/// Outlasts an election in etcd, and ends before the 15 s at which Agones' C# client gives up.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Less than the shortest health period.
const SLOW_WAIT: Duration = Duration::from_millis(500);

impl Session {
    /// Answers once `apply` has run on the exact version that its write replaced.
    pub(super) async fn claim<T: Send + 'static>(
        &self,
        kind: ClaimKind,
        apply: impl Fn(&mut ServerDraft) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // Claims of all types share one queue, so the reply comes back beside it.
        let reply = Arc::new(Mutex::new(None));
        let (id, answer) = {
            let mut cache = self.shared.cache.lock();
            if cache.mode == Mode::Local {
                let mut draft = ServerDraft::new(&cache.stored, [], cache.mode, Timestamp::now());
                let reply = apply(&mut draft)?;
                cache.store(draft.server);
                self.shared.work.notify_one();
                return Ok(reply);
            }
            // A call that changes nothing returns at once, unless an earlier claim may change its result.
            if !cache.queue.claims().any(|claim| claim.kind == kind) {
                let mut draft = ServerDraft::new(&cache.draft().server, [], cache.mode, Timestamp::now());
                let result = apply(&mut draft);
                if !draft.needs_id() {
                    return result;
                }
            }
            let reply = reply.clone();
            let mutation = move |draft: &mut ServerDraft| apply(draft).map(|it| *reply.lock() = Some(it));
            cache.queue.add_claim(kind, Box::new(mutation))?
        };
        self.shared.work.notify_one();
        Waiting { answer, session: self }.finish(id).await?;
        Ok(reply.lock().take().expect("a claim that succeeded has left its reply"))
    }

    /// Keeps a call that frees a seat behind the calls that were to take it.
    pub(super) async fn after_claims_on(&self, count: CountKey) {
        let kind = ClaimKind::Count(count);
        let last = self.shared.cache.lock().queue.last_claim;
        loop {
            let ended = self.shared.claim_ended.notified();
            let is_behind = (self.shared.cache.lock().queue.claims())
                .any(|claim| claim.id <= last && claim.kind == kind && claim.is_awaited());
            if !is_behind {
                return;
            }
            ended.await;
        }
    }
}

struct Waiting<'a> {
    answer: ClaimReply,
    session: &'a Session,
}

impl Waiting<'_> {
    async fn finish(mut self, id: ClaimId) -> Result<()> {
        let deadline = Instant::now() + LONGEST_WAIT;
        while Instant::now() < deadline {
            if let Ok(answer) = timeout(SLOW_WAIT, &mut self.answer).await {
                return answer
                    .unwrap_or_else(|_| Err(failed_precondition("the GameServer no longer exists")));
            }
            // The thread that waits here may be the one that pings.
            self.session.health.iter().for_each(|health| health.lock().restart_period(Instant::now()));
        }
        // Under the lock, so that no write takes the claim up between this check and its withdrawal.
        let cache = self.session.shared.cache.lock();
        self.answer.close();
        self.answer.try_recv().unwrap_or_else(|_| {
            Err(if cache.queue.may_have_stored(id) {
                outcome_unknown()
            } else {
                unavailable(format_args!("the API server took no write in {LONGEST_WAIT:?}"))
            })
        })
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.answer.close();
        self.session.shared.claim_ended.notify_waiters();
    }
}
