//! Runs one connection's HTTP/2 streams for hyper.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::pin::pin;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use hyper::rt::Executor;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::coop::unconstrained;
use tokio_util::task::TaskTracker;

use super::repoll::repolled;

type Stream = BoxFuture<'static, ()>;

/// What gets a task of its own.
#[derive(Clone, Copy, Debug)]
pub(super) enum TaskPer {
    Stream,
    /// Requests that are read together are handled together, and so their frames leave in one write. With a task
    /// for each stream, tokio runs the connection after every one, and wakes other threads to share them.
    Connection,
}

#[derive(Clone)]
pub(super) struct StreamExecutor {
    pub(super) open: TaskTracker,
    /// To the connection's own task, which empties it after each read.
    queue: Option<UnboundedSender<Stream>>,
}

impl TaskPer {
    /// Runs a connection, and the streams that it gives to the executor.
    pub(super) fn run<F: Future<Output = ()>>(
        self,
        connection: impl FnOnce(StreamExecutor) -> F,
    ) -> impl Future<Output = ()> {
        let (queue, new) = matches!(self, Self::Connection).then(unbounded_channel).unzip();
        let connection = Box::pin(connection(StreamExecutor { open: TaskTracker::new(), queue }));
        async move {
            let Some(new) = new else { return connection.await };
            let both = pin!(async {
                tokio::select! {
                    biased;
                    // Otherwise the streams could use up the task's budget, and leave none to send replies.
                    never = unconstrained(run_streams(new)) => match never {},
                    () = connection => {}
                }
            });
            repolled(both).await;
        }
    }
}

impl<F: Future<Output = ()> + Send + 'static> Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let Some(queue) = &self.queue else { return drop(self.open.spawn(stream)) };
        // As in a task of its own, a panic ends only that stream.
        let stream = AssertUnwindSafe(stream).catch_unwind().map(drop);
        queue.send(Box::pin(self.open.track_future(stream))).ok();
    }
}

async fn run_streams(mut new: UnboundedReceiver<Stream>) -> Infallible {
    let mut running = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            Some(()) = running.next() => {}
            Some(stream) = new.recv() => running.push(stream),
            else => return std::future::pending().await,
        }
    }
}
