//! One stream's reports on the wire. Capacity goes whole at first, and then as changes.

use std::sync::Arc;
use std::time::Duration;

use muster_model::capacity::{Change, Summary};
use muster_model::report::Report;
use prost::Message;
use tokio::time::Instant;

use super::{capacity, convert};
use crate::generated::agent as pb;

/// Replies share the connection. This is a quarter of what TCP carries across an ocean that loses 1% of packets.
const CAPACITY_BYTES_PER_SECOND: f64 = 16_000.0;
/// Beyond this, old capacity misleads more than a large report delays.
const LONGEST_HOLD: Duration = Duration::from_secs(2);
/// Far more than an agent sends. Changes could otherwise add up without end.
const MAX_GROUPS: usize = 20_000;

/// What the listener reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Whole,
    Changes,
}

pub(super) struct Encoder {
    form: Form,
    sent: Option<Arc<Summary>>,
    /// It goes with the first report from `due` on.
    held: Option<Arc<Summary>>,
    due: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Decoder {
    capacity: Option<Arc<Summary>>,
}

impl Encoder {
    pub(super) fn new(form: Form) -> Self {
        Self { form, sent: None, held: None, due: None }
    }

    pub(super) fn encode(&mut self, mut report: Report, now: Instant) -> pb::Report {
        self.held = report.capacity.take().or(self.held.take());
        let Some(new) = self.held.take_if(|_| self.due.is_none_or(|due| now >= due)) else {
            return convert::report_to(&report);
        };
        let old = self.sent.replace(new.clone());
        let change =
            old.as_ref().filter(|_| self.form == Form::Changes).map(|old| Change::between(old, &new));
        report.capacity = change.is_none().then_some(new);
        let message =
            pb::Report { capacity_change: change.map(capacity::change_to), ..convert::report_to(&report) };
        let bytes = message.capacity.as_ref().map_or(0, Message::encoded_len)
            + message.capacity_change.as_ref().map_or(0, Message::encoded_len);
        let hold = Duration::from_secs_f64(bytes as f64 / CAPACITY_BYTES_PER_SECOND).min(LONGEST_HOLD);
        // The first is sent only once, so it is no flood.
        self.due = old.map(|_| now + hold);
        message
    }
}

impl Decoder {
    /// `None` if it is malformed.
    pub(super) fn decode(&mut self, mut message: pb::Report) -> Option<Report> {
        let change = message.capacity_change.take();
        let mut report = convert::report_from(message)?;
        if let Some(change) = change {
            let new = capacity::change_from(change).apply(self.capacity.as_ref()?);
            report.capacity = Some(Arc::new(new.filter(|it| it.groups.len() <= MAX_GROUPS)?));
        }
        self.capacity = report.capacity.clone().or(self.capacity.take());
        Some(report)
    }
}

#[cfg(test)]
mod tests {
    use muster_model::attempt::Scope;
    use muster_model::capacity::Group;
    use muster_model::labels::FLEET_LABEL;

    use super::*;

    /// Of 100 fleets. `version` changes the count of the first, and the labels of the first `relabelled`.
    fn report(version: u64, relabelled: u64) -> Report {
        let group = |n| Group {
            namespace: "games".into(),
            count: if n == 0 { version } else { 5 },
            labels: [(FLEET_LABEL.into(), format!("fleet-{n}-{}", version * u64::from(n < relabelled)))]
                .into(),
            ..Group::default()
        };
        Report {
            problem: None,
            scope: Scope::of("gateway"),
            capacity: Some(Arc::new(Summary { groups: (0..100).map(group).collect(), ..Summary::default() })),
            keys: Vec::new(),
            more_keys: false,
            callers_file_broken: false,
            agent: None,
            releases: Vec::new(),
            scalable: None,
            ping: None,
            unhealthy: None,
            shortages: None,
            cas: None,
        }
    }

    /// A change every 50 ms for 10 s, and then beats. Gives the bytes after the first report, and the summaries read.
    fn stream(form: Form, relabelled: u64) -> (usize, usize) {
        let (start, mut encoder, mut decoder) = (Instant::now(), Encoder::new(form), Decoder::default());
        let (mut bytes, mut read) = (0, Vec::new());
        for n in 0..220 {
            let mut report = report(n, relabelled);
            report.capacity.take_if(|_| n >= 200);
            let message = encoder.encode(report, start + Duration::from_millis(50 * n));
            assert!(form == Form::Changes || message.capacity_change.is_none());
            bytes += if n == 0 { 0 } else { message.encoded_len() };
            read.extend(decoder.decode(message).unwrap().capacity);
        }
        assert_eq!(read.last(), report(199, relabelled).capacity.as_ref());
        (bytes, read.len())
    }

    #[test]
    fn an_allocation_costs_a_few_bytes_and_is_told_at_once() {
        let (bytes, summaries) = stream(Form::Changes, 0);
        assert!(bytes < 220 * 30 && summaries == 200, "{bytes} bytes, {summaries} summaries");
    }

    #[test]
    fn large_reports_are_sent_less_often_and_the_last_still_arrives() {
        for (form, relabelled) in [(Form::Changes, 100), (Form::Whole, 0)] {
            let (bytes, summaries) = stream(form, relabelled);
            assert!(bytes < 11 * 16_000 && summaries > 20, "{bytes} bytes, {summaries} summaries");
        }
    }

    #[test]
    fn a_change_to_nothing_is_malformed() {
        let mut message = convert::report_to(&report(0, 0));
        (message.capacity, message.capacity_change) = (None, Some(Default::default()));
        assert_eq!(Decoder::default().decode(message), None);
    }
}
