//! The stream of reports to one gateway or replica.

use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use muster_model::attempt::Scope;
use muster_model::capacity::Summary;
use muster_model::demand::ScalableFleet;
use muster_model::ping::PingAddress;
use muster_model::report::{AdvertisedCa, AgentProblem, BEAT, Report, UnhealthyServers};
use muster_model::shortage::Shortages;
use muster_net::Caller;
use muster_proto::agent::Interest;
use muster_proto::allocation::Access;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::replica::Replica;
use super::{backups, keys};

/// Changes within this time of a report go out together in the next.
const COALESCE: Duration = Duration::from_millis(50);

struct Reporter {
    replica: Arc<Replica>,
    interest: Interest,
    scope: Scope,
    caller: Option<Caller>,
    /// As of the last report.
    access: Access,
    changed: watch::Receiver<()>,
    sent_summary: Option<Arc<Summary>>,
    sent_scalable: Option<Arc<[ScalableFleet]>>,
    sent_ping: Option<Arc<[PingAddress]>>,
    sent_unhealthy: Option<Arc<[UnhealthyServers]>>,
    sent_shortages: Option<Shortages>,
    sent_cas: Option<Arc<[AdvertisedCa]>>,
    keys: keys::Cursor,
    backups: backups::Cursor,
    /// `None` when the next report is due at once.
    sent_at: Option<Instant>,
}

pub(super) fn stream(
    replica: Arc<Replica>,
    interest: Interest,
    caller: Option<Caller>,
) -> BoxStream<'static, Report> {
    let (changed, closed) = (replica.core.changed.subscribe(), replica.closed.clone().cancelled_owned());
    let reporter = Reporter {
        replica,
        interest,
        scope: Scope::of(caller.as_ref().map_or("", Caller::identity)),
        caller,
        access: Access::Unrestricted,
        changed,
        sent_summary: None,
        sent_scalable: None,
        sent_ping: None,
        sent_unhealthy: None,
        sent_shortages: None,
        sent_cas: None,
        keys: keys::Cursor::default(),
        backups: backups::Cursor::default(),
        sent_at: None,
    };
    let reports = stream::unfold(reporter, |mut reporter| async {
        reporter.wait().await;
        Some((reporter.report(), reporter))
    });
    reports.take_until(closed).boxed()
}

impl Reporter {
    async fn wait(&mut self) {
        match (self.sent_at, self.interest) {
            (None, _) => {}
            (Some(sent_at), Interest::HealthOnly) => sleep_until(sent_at + BEAT).await,
            (Some(sent_at), Interest::Everything) => {
                if timeout_at(sent_at + BEAT, self.changed.changed()).await.is_ok() {
                    sleep_until(sent_at + COALESCE).await;
                }
            }
        }
        self.changed.mark_unchanged();
    }

    fn report(&mut self) -> Report {
        let Replica { core, forwarder, .. } = &*self.replica;
        let mut report = Report {
            problem: core.problem(),
            scope: self.scope,
            capacity: None,
            keys: Vec::new(),
            more_keys: false,
            callers_file_broken: self.replica.callers.problem().is_some(),
            agent: self.replica.info(),
            releases: Vec::new(),
            scalable: None,
            ping: None,
            unhealthy: None,
            shortages: None,
            cas: None,
        };
        let access = self.replica.callers.access(self.caller.as_ref());
        if access != self.access {
            (self.sent_summary, self.sent_scalable, self.sent_unhealthy) = (None, None, None);
            self.sent_shortages = None;
            self.access = access;
        }
        if self.access == Access::Unlisted {
            report.problem =
                Some(AgentProblem::CallerDenied(self.caller.as_ref().map_or("", Caller::identity).into()));
        } else if self.interest == Interest::Everything {
            report.problem.take_if(|_| forwarder.is_connected());
            let now = core.environment.now();
            let summary = core.with_cache(|cache| {
                (report.keys, report.more_keys) = cache.keys.read(&mut self.keys, now);
                report.releases = cache.backups.read(&mut self.backups, Instant::now());
                report.unhealthy =
                    if_changed(&mut self.sent_unhealthy, cache.unhealthy.report(Instant::now()));
                cache.summary()
            });
            if core.listed.initialized()
                && !self.sent_summary.as_ref().is_some_and(|sent| Arc::ptr_eq(sent, &summary))
            {
                report.capacity = Some(self.sent_summary.insert(summary).clone());
            }
            let offers = self.replica.demand.offers();
            report.scalable = if_changed(&mut self.sent_scalable, offers);
            report.shortages = if_changed(&mut self.sent_shortages, self.replica.shortages.current());
            report.ping = if_changed(&mut self.sent_ping, self.replica.ping.borrow().clone());
            report.cas = if_changed(&mut self.sent_cas, self.replica.cas.borrow().clone());
        }
        if matches!(&self.access, Access::Listed(listed) if !listed.rule.allows_all()) {
            report.keep_namespaces(|namespace| self.access.allows(namespace));
        }
        self.sent_at = (!report.more_keys).then(Instant::now);
        report
    }
}

fn if_changed<T: PartialEq>(sent: &mut Option<Arc<[T]>>, new: Arc<[T]>) -> Option<Arc<[T]>> {
    let old = sent.replace(new.clone());
    Some(new).filter(|new| !old.is_some_and(|old| Arc::ptr_eq(&old, new) || old == *new))
}
