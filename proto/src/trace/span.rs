//! One call, as one of its two sides saw it.

use std::time::{Duration, Instant, SystemTime};

use http::HeaderMap;
use muster_model::allocation::FailureKind;

use super::{Context, RECORDER};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Server,
    Client,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Allocated,
    Refused(FailureKind),
    /// With no reason from Muster: the connection broke, or Agones answered.
    Failed(tonic::Code),
    Cancelled,
}

/// It holds no message and no part of a request, so no secret can leave by it.
#[derive(Debug)]
pub struct Span {
    pub context: Context,
    pub parent_id: Option<u64>,
    pub side: Side,
    pub start: SystemTime,
    pub took: Duration,
    pub outcome: Outcome,
    pub endpoint: Option<String>,
    pub cluster: Option<String>,
}

/// A call under way. Dropped unfinished, it counts as cancelled.
#[derive(Default)]
pub(crate) enum Open {
    #[default]
    Untraced,
    Passing(Context),
    Recording(Box<Recording>),
}

pub(crate) struct Recording {
    span: Span,
    began: Instant,
}

impl Open {
    pub(super) fn root(sampled: bool) -> Self {
        let context = Context::new(rand::random::<u128>().max(1), span_id(), sampled);
        if sampled { Self::recording(context, None, Side::Server) } else { Self::Passing(context) }
    }

    /// A span that nobody will see takes no id, which would leave its children without a parent.
    pub(super) fn under(mut context: Context, side: Side) -> Self {
        if !context.is_sampled() || RECORDER.get().is_none() {
            return Self::Passing(context);
        }
        let parent_id = std::mem::replace(&mut context.span_id, span_id());
        Self::recording(context, Some(parent_id), side)
    }

    fn recording(context: Context, parent_id: Option<u64>, side: Side) -> Self {
        let span = Span {
            context,
            parent_id,
            side,
            start: SystemTime::now(),
            took: Duration::ZERO,
            outcome: Outcome::Cancelled,
            endpoint: None,
            cluster: None,
        };
        Self::Recording(Box::new(Recording { span, began: Instant::now() }))
    }

    pub(super) fn context(&self) -> Option<&Context> {
        match self {
            Self::Untraced => None,
            Self::Passing(context) => Some(context),
            Self::Recording(recording) => Some(&recording.span.context),
        }
    }

    pub(crate) fn set_endpoint(&mut self, endpoint: Option<&str>) {
        if let Self::Recording(recording) = self {
            recording.span.endpoint = endpoint.map(String::from);
        }
    }

    pub(crate) fn finish(mut self, outcome: Outcome, reply: &HeaderMap) {
        const MAX_CLUSTER_BYTES: usize = 253;
        if let Self::Recording(recording) = &mut self {
            let cluster = reply.get("muster-cluster").filter(|name| name.len() <= MAX_CLUSTER_BYTES);
            recording.span.cluster = cluster.and_then(|name| name.to_str().ok()).map(String::from);
            recording.span.outcome = outcome;
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Some(room) = RECORDER.get().and_then(|recorder| recorder.queue.try_reserve().ok()) {
            let span = &mut self.span;
            room.send(Span {
                context: span.context.clone(),
                took: self.began.elapsed(),
                endpoint: span.endpoint.take(),
                cluster: span.cluster.take(),
                ..*span
            });
        }
    }
}

fn span_id() -> u64 {
    rand::random::<u64>().max(1)
}
