//! Ends a link that has gone silent. TCP's keepalive would not do, since a load balancer may answer it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};

/// An agent pings a connection that has been quiet for 20 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// When a stream last gave a byte.
#[derive(Clone, Debug)]
pub(super) struct LastRead(Arc<Mutex<Instant>>);

impl LastRead {
    pub(super) fn at(&self) -> Instant {
        *self.0.lock()
    }
}

pub(super) struct IdleTimeout<Io> {
    io: Io,
    last_read: LastRead,
    timer: Pin<Box<Sleep>>,
}

impl<Io> IdleTimeout<Io> {
    pub(super) fn new(io: Io) -> (Self, LastRead) {
        let last_read = LastRead(Arc::new(Mutex::new(Instant::now())));
        (Self { io, last_read: last_read.clone(), timer: Box::pin(sleep(IDLE_TIMEOUT)) }, last_read)
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for IdleTimeout<Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Poll::Ready(result) = Pin::new(&mut self.io).poll_read(cx, buf) {
            *self.last_read.0.lock() = Instant::now();
            return Poll::Ready(result);
        }
        loop {
            ready!(self.timer.as_mut().poll(cx));
            let deadline = self.last_read.at() + IDLE_TIMEOUT;
            if deadline <= Instant::now() {
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "the link went silent")));
            }
            self.timer.as_mut().reset(deadline);
        }
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for IdleTimeout<Io> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pings_keep_a_link_and_silence_ends_it() {
        let (near, mut far) = tokio::io::duplex(8);
        let (mut near, start) = (IdleTimeout::new(near).0, Instant::now());
        let ping = async {
            for _ in 0..3 {
                sleep(Duration::from_secs(20)).await;
                far.write_u8(1).await.unwrap();
            }
        };
        let mut heard = Vec::new();
        let (ending, ()) = tokio::join!(near.read_to_end(&mut heard), ping);
        assert_eq!(ending.unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!((heard.len(), start.elapsed().as_secs()), (3, 90));
    }
}
