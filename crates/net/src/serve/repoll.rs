//! For a future whose parts wake each other.
//!
//! tokio takes a task that is woken while it runs for one that yields, and wakes another thread to take it over.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures::task::AtomicWaker;

/// After so many, other tasks get their turn.
const MAX_POLLS: usize = 8;

const IDLE: u8 = 0;
const RUNNING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Wakes {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Wakes {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::SeqCst) == IDLE {
            self.task.wake();
        }
    }
}

/// Polls `future` again at once if it was woken during a poll.
pub(super) async fn repolled<F: Future>(mut future: Pin<&mut F>) -> F::Output {
    let wakes = Arc::new(Wakes::default());
    let waker = Waker::from(wakes.clone());
    poll_fn(|cx| {
        wakes.task.register(cx.waker());
        for _ in 0..MAX_POLLS {
            // A swap, so that this poll sees what an earlier waker wrote.
            wakes.state.swap(RUNNING, Ordering::SeqCst);
            let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
            if poll.is_ready()
                || wakes.state.compare_exchange(RUNNING, IDLE, Ordering::SeqCst, Ordering::SeqCst).is_ok()
            {
                return poll;
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[derive(Default)]
    struct Count(AtomicUsize);

    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }

    #[test]
    fn the_task_is_woken_only_from_outside_or_to_give_others_a_turn() {
        for (own_wakes, want_polls, want_yields) in [(0, 1, 0), (3, 4, 0), (usize::MAX, MAX_POLLS, 1)] {
            let (task, polls, inner) = (Arc::new(Count::default()), AtomicUsize::new(0), AtomicWaker::new());
            let future = pin!(poll_fn(|cx| {
                inner.register(cx.waker());
                if polls.fetch_add(1, Ordering::SeqCst) < own_wakes {
                    cx.waker().wake_by_ref();
                }
                Poll::<()>::Pending
            }));
            let mut future = pin!(repolled(future));
            assert!(future.as_mut().poll(&mut Context::from_waker(&task.clone().into())).is_pending());
            let counts = || (polls.load(Ordering::SeqCst), task.0.load(Ordering::SeqCst));
            assert_eq!(counts(), (want_polls, want_yields));
            inner.wake();
            assert_eq!(counts(), (want_polls, 1));
        }
    }
}
