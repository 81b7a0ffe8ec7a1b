//! OpenTelemetry spans for allocation calls.
//!
//! A call made within the future of a call being served continues its trace. Until [`record`], a caller's
//! context is only passed on. Spans hold no message and no part of a request, so no secret can leave by them.

mod propagation;

use std::sync::OnceLock;

use http::HeaderMap;
use muster_model::allocation::FailureKind;
use opentelemetry::context::FutureExt;
use opentelemetry::trace::{SpanBuilder, SpanKind, SpanRef, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;
use tonic::Code;
use tracing::Instrument;

const SPAN_NAME: &str = "allocation.AllocationService/Allocate";
const MAX_CLUSTER_BYTES: usize = 253;

static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// From now on this process makes its spans with `tracer`. Only the first call has an effect.
pub fn record(tracer: SdkTracer) {
    TRACER.get_or_init(|| tracer);
}

/// The span of a call that came with `headers`.
pub(crate) fn incoming(headers: &HeaderMap) -> CallSpan {
    CallSpan::start(propagation::extract(headers), SpanKind::Server)
}

/// The span of a call that is about to be made with `headers`.
pub(crate) fn outgoing(headers: &mut HeaderMap) -> CallSpan {
    if !Context::map_current(Context::has_active_span) {
        return CallSpan { context: Context::new(), outcome: Outcome::Cancelled };
    }
    let span = CallSpan::start(Context::current(), SpanKind::Client);
    propagation::inject(&span.context, headers);
    span
}

/// Runs `work` so that its calls continue the trace, and its log lines name it.
pub(crate) async fn within<T>(span: &CallSpan, work: impl Future<Output = T>) -> T {
    if !span.context.has_active_span() {
        return work.await;
    }
    let trace_id = span.context.span().span_context().trace_id();
    // At the level of errors, so that no log level hides the id.
    work.instrument(tracing::error_span!("allocate", %trace_id)).with_context(span.context.clone()).await
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Allocated,
    Refused(FailureKind),
    /// With no reason from Muster: the connection broke, or Agones answered.
    Failed(Code),
    Cancelled,
}

/// A call under way. Dropped unfinished, it counts as cancelled.
pub(crate) struct CallSpan {
    context: Context,
    outcome: Outcome,
}

impl CallSpan {
    fn start(parent: Context, kind: SpanKind) -> Self {
        // A trace that is not sampled travels unchanged, so that the next hop does not begin one of its own.
        let context = match TRACER.get() {
            Some(tracer) if !parent.has_active_span() || parent.span().span_context().is_sampled() => parent
                .with_span(
                    SpanBuilder::from_name(SPAN_NAME).with_kind(kind).start_with_context(tracer, &parent),
                ),
            _ => parent,
        };
        Self { context, outcome: Outcome::Cancelled }
    }

    fn recording(&self) -> Option<SpanRef<'_>> {
        self.context.has_active_span().then(|| self.context.span()).filter(SpanRef::is_recording)
    }

    pub(crate) fn set_endpoint(&mut self, endpoint: Option<&str>) {
        if let Some((span, endpoint)) = self.recording().zip(endpoint) {
            span.set_attribute(KeyValue::new("muster.endpoint", endpoint.to_owned()));
        }
    }

    pub(crate) fn finish(&mut self, outcome: Outcome, reply: &HeaderMap) {
        self.outcome = outcome;
        if let Some(span) = self.recording()
            && let Some(Ok(cluster)) = reply.get("muster-cluster").map(|name| name.to_str())
            && cluster.len() <= MAX_CLUSTER_BYTES
        {
            span.set_attribute(KeyValue::new("muster.cluster", cluster.to_owned()));
        }
    }
}

impl Drop for CallSpan {
    fn drop(&mut self) {
        let Some(span) = self.recording() else { return };
        // A full cluster is an answer, not an error.
        let (outcome, is_error) = match self.outcome {
            Outcome::Allocated => ("allocated", false),
            Outcome::Refused(kind) => (kind.as_str(), kind != FailureKind::Full),
            Outcome::Failed(code) => ("failed", code != Code::ResourceExhausted),
            Outcome::Cancelled => ("cancelled", true),
        };
        span.set_attribute(KeyValue::new("muster.outcome", outcome));
        if let Outcome::Failed(code) = self.outcome {
            span.set_attribute(KeyValue::new("muster.code", format!("{code:?}")));
        }
        if is_error {
            span.set_status(Status::error(outcome));
        }
        span.end();
    }
}
