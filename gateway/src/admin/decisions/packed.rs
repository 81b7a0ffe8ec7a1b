//! A decision as it is kept, with its texts in one allocation.
//!
//! Thousands of small strings, each freed long after it was made, would have every call allocate from memory that has
//! left the CPU's cache.

use jiff::Timestamp;
use muster_model::admin_api::Decision;

use crate::routing::LogEntry;

/// In the order in which they are packed.
#[derive(Clone, Copy)]
pub(super) enum Text {
    RequestId,
    Namespace,
    Caller,
    Selectors,
    Outcome,
    Message,
    Hint,
    Cluster,
    Server,
    Build,
    Key,
}

const TEXTS: usize = Text::Key as usize + 1;

pub(super) struct Packed {
    texts: String,
    lengths: [Option<usize>; TEXTS],
    at: Timestamp,
    took_ms: f64,
    waited_ms: Option<f64>,
    omitted: usize,
    pub(super) entries: Vec<LogEntry>,
}

impl Packed {
    pub(super) fn new(decision: &Decision, key: Option<&str>, entries: Vec<LogEntry>) -> Self {
        let Decision {
            request_id,
            at,
            namespace,
            caller,
            selectors,
            dry_run: _,
            took_ms,
            waited_ms,
            outcome,
            message,
            hint,
            cluster,
            server,
            build,
            clusters: _,
            omitted,
        } = decision;
        let texts: [Option<&str>; TEXTS] = [
            Some(request_id),
            Some(namespace),
            Some(caller),
            Some(selectors),
            Some(outcome),
            Some(message),
            hint.as_deref(),
            cluster.as_deref(),
            server.as_deref(),
            build.as_deref(),
            key,
        ];
        Self {
            texts: texts.map(Option::unwrap_or_default).concat(),
            lengths: texts.map(|text| text.map(str::len)),
            at: *at,
            took_ms: *took_ms,
            waited_ms: *waited_ms,
            omitted: *omitted,
            entries,
        }
    }

    pub(super) fn text(&self, which: Text) -> Option<&str> {
        let start = self.lengths[..which as usize].iter().flatten().sum();
        self.texts.get(start..start + self.lengths[which as usize]?)
    }

    pub(super) fn text_bytes(&self) -> usize {
        self.texts.len()
    }

    /// Without its clusters.
    pub(super) fn decision(&self) -> Decision {
        let text = |which| self.text(which).map(String::from);
        Decision {
            request_id: text(Text::RequestId).unwrap_or_default(),
            at: self.at,
            namespace: text(Text::Namespace).unwrap_or_default(),
            caller: text(Text::Caller).unwrap_or_default(),
            selectors: text(Text::Selectors).unwrap_or_default(),
            dry_run: false,
            took_ms: self.took_ms,
            waited_ms: self.waited_ms,
            outcome: text(Text::Outcome).unwrap_or_default(),
            message: text(Text::Message).unwrap_or_default(),
            hint: text(Text::Hint),
            cluster: text(Text::Cluster),
            server: text(Text::Server),
            build: text(Text::Build),
            clusters: Vec::new(),
            omitted: self.omitted,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_comes_back_as_it_was() {
        let whole = Decision {
            request_id: "id".into(),
            at: Timestamp::MAX,
            namespace: "games".into(),
            caller: "CN=é".into(),
            selectors: "Ready".into(),
            took_ms: 2.5,
            waited_ms: Some(1.5),
            outcome: "allocated".into(),
            message: "why".into(),
            hint: Some("meant".into()),
            cluster: Some("east".into()),
            server: Some("duel-1".into()),
            build: Some("42".into()),
            omitted: 3,
            ..Decision::default()
        };
        let sparse = Decision { hint: None, build: Some(String::new()), ..whole.clone() };
        for (decision, key) in [(whole, Some("key")), (sparse, Some("key")), (Decision::default(), None)] {
            let packed = Packed::new(&decision, key, Vec::new());
            assert_eq!((packed.decision(), packed.text(Text::Key)), (decision, key));
        }
    }
}
