//! Tokio wakes the receivers of a watch channel in random order, which no seed controls. An agent's report
//! streams are such receivers, so here they are woken together, oldest first.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Wake, Waker};

use futures::{StreamExt, stream};
use muster_proto::peer::Reports;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct Turns {
    streams: AtomicUsize,
    waiting: Mutex<BTreeMap<usize, Waker>>,
}

impl Turns {
    pub(crate) fn admit(self: Arc<Self>, mut reports: Reports) -> Reports {
        let (turn, wake_all) = (self.streams.fetch_add(1, Ordering::Relaxed), Waker::from(self.clone()));
        let poll = move |cx: &mut Context<'_>| {
            self.waiting.lock().insert(turn, cx.waker().clone());
            reports.poll_next_unpin(&mut Context::from_waker(&wake_all))
        };
        stream::poll_fn(poll).boxed()
    }
}

impl Wake for Turns {
    fn wake(self: Arc<Self>) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        waiting.into_values().for_each(Waker::wake);
    }
}
