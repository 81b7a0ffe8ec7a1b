//! Lets a client finish sending a request that has already been refused.
//!
//! Closing with unread input resets the connection. A client that reads only after it has sent everything
//! would then see a broken pipe, and never the refusal.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

const SILENCE: Duration = Duration::from_millis(500);
const LONGEST: Duration = Duration::from_secs(10);

pub(super) struct Linger {
    silence: Pin<Box<Sleep>>,
    end: Instant,
}

impl Linger {
    pub(super) fn begin() -> Self {
        Self { silence: Box::pin(sleep(SILENCE)), end: Instant::now() + LONGEST }
    }

    /// Discards input until the client closes, falls silent or runs out of time.
    pub(super) fn poll(&mut self, mut io: Pin<&mut impl AsyncRead>, cx: &mut Context<'_>) -> Poll<()> {
        let mut scrap = [0; 8192];
        while Instant::now() < self.end {
            let mut scrap = ReadBuf::new(&mut scrap);
            match io.as_mut().poll_read(cx, &mut scrap) {
                Poll::Pending => return self.silence.as_mut().poll(cx),
                Poll::Ready(Ok(())) if !scrap.filled().is_empty() => {
                    self.silence.as_mut().reset(Instant::now() + SILENCE);
                }
                Poll::Ready(_) => break,
            }
        }
        Poll::Ready(())
    }
}
