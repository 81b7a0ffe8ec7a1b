//! Traces of allocation calls.
//!
//! A call made within the future of a call being served continues its trace. Spans are kept only
//! after [`record`].

mod context;
mod span;

use std::sync::OnceLock;

pub use context::Context;
use http::HeaderMap;
pub(crate) use span::Open;
pub use span::{Outcome, Side, Span};
use tokio::sync::mpsc;
use tracing::Instrument;

tokio::task_local! {
    static CURRENT: Context;
}

static RECORDER: OnceLock<Recorder> = OnceLock::new();

struct Recorder {
    queue: mpsc::Sender<Span>,
    ratio: f64,
}

/// From now on this process sends its spans to `queue`, and drops those that do not fit.
///
/// `ratio` is the share sampled of the calls that come without a trace. Only the first call has an effect.
pub fn record(queue: mpsc::Sender<Span>, ratio: f64) {
    RECORDER.get_or_init(|| Recorder { queue, ratio });
}

/// The span of a call that came with `headers`.
pub(crate) fn incoming(headers: &HeaderMap) -> Open {
    match (Context::read(headers), RECORDER.get()) {
        (Some(parent), _) => Open::under(parent, Side::Server),
        // A trace that is not sampled travels too, so that the next hop does not begin one of its own.
        (None, Some(recorder)) => Open::root(rand::random::<f64>() < recorder.ratio),
        (None, None) => Open::default(),
    }
}

/// The span of a call that is about to be made with `headers`.
pub(crate) fn outgoing(headers: &mut HeaderMap) -> Open {
    let span = CURRENT.try_with(|parent| Open::under(parent.clone(), Side::Client)).unwrap_or_default();
    if let Some(context) = span.context() {
        context.write(headers);
    }
    span
}

/// Runs `work` so that its calls continue the trace, and its log lines name it.
pub(crate) async fn within<T>(span: &Open, work: impl Future<Output = T>) -> T {
    let Some(context) = span.context() else { return work.await };
    // At the level of errors, so that no log level hides the id.
    let logged = tracing::error_span!("allocate", trace_id = %format_args!("{:032x}", context.trace_id));
    CURRENT.scope(context.clone(), work.instrument(logged)).await
}
