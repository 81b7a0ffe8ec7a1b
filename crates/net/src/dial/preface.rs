//! Watches a server's HTTP/2 frame headers for two events that h2 does not report.
//!
//! The first SETTINGS frame proves that the dial worked. GOAWAY means that the next call needs a new
//! connection, which h2 would find out only by failing that call.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;

use super::error::Cause;

const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const TLS_ALERT: u8 = 21;

/// A frame's 24-bit payload length, then its type.
type Head = [u8; 4];
/// The flags and stream id that complete a frame header.
const AFTER_HEAD: usize = 5;

type Greeting = Result<(), Cause>;

pub(super) struct Watched<Io> {
    io: Io,
    frames: Frames,
    greeting: Option<oneshot::Sender<Greeting>>,
    going_away: Arc<AtomicBool>,
}

impl<Io> Watched<Io> {
    pub(super) fn new(io: Io) -> (Self, oneshot::Receiver<Greeting>, Arc<AtomicBool>) {
        let (sender, greeting) = oneshot::channel();
        let going_away = Arc::new(AtomicBool::new(false));
        let watched =
            Self { io, frames: Frames::default(), greeting: Some(sender), going_away: going_away.clone() };
        (watched, greeting, going_away)
    }

    fn observe(&mut self, mut bytes: &[u8]) {
        while let Some(head) = self.frames.next_head(&mut bytes) {
            if head[3] == GOAWAY {
                self.going_away.store(true, Ordering::Relaxed);
            }
            self.greet(|| match head {
                [0, _, _, SETTINGS] => Ok(()),
                [0, _, _, GOAWAY] => Err(Cause::Closed),
                [TLS_ALERT, 3, _, _] => Err(Cause::ExpectsTls),
                _ => Err(Cause::NotHttp2),
            });
        }
    }

    fn greet(&mut self, greeting: impl FnOnce() -> Greeting) {
        if let Some(sender) = self.greeting.take() {
            let _ = sender.send(greeting());
        }
    }

    /// A server that refuses us may close before our preface is written. Its reason is still there to be
    /// read, so until the greeting a failed write is passed over and the read reports the failure.
    fn written<T>(&self, result: io::Result<T>, pretended: impl FnOnce() -> T) -> Poll<io::Result<T>> {
        Poll::Ready(
            result.or_else(|error| if self.greeting.is_some() { Ok(pretended()) } else { Err(error) }),
        )
    }
}

impl<Io> Drop for Watched<Io> {
    fn drop(&mut self) {
        self.going_away.store(true, Ordering::Relaxed);
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for Watched<Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        let result = ready!(Pin::new(&mut self.io).poll_read(cx, buf));
        match &result {
            Ok(()) => self.observe(&buf.filled()[start..]),
            Err(error) => self.greet(|| Err(Cause::of_handshake(error))),
        }
        // Marked before h2 fails the calls in flight, so that their retries dial afresh.
        if buf.filled().len() == start && buf.remaining() > 0 {
            self.going_away.store(true, Ordering::Relaxed);
        }
        Poll::Ready(result)
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for Watched<Io> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let result = ready!(Pin::new(&mut self.io).poll_write(cx, buf));
        self.written(result, || buf.len())
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let result = ready!(Pin::new(&mut self.io).poll_write_vectored(cx, bufs));
        self.written(result, || bufs.iter().map(|buf| buf.len()).sum())
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = ready!(Pin::new(&mut self.io).poll_flush(cx));
        self.written(result, || ())
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

/// Finds the start of each frame in a stream that arrives in arbitrary pieces.
#[derive(Default)]
struct Frames {
    head: Head,
    filled: usize,
    skip: usize,
}

impl Frames {
    fn next_head(&mut self, bytes: &mut &[u8]) -> Option<Head> {
        let skipped = self.skip.min(bytes.len());
        self.skip -= skipped;
        *bytes = &bytes[skipped..];
        while self.filled < self.head.len() {
            self.head[self.filled] = *bytes.split_off_first()?;
            self.filled += 1;
        }
        let [high, middle, low, _] = self.head;
        self.skip = AFTER_HEAD + u32::from_be_bytes([0, high, middle, low]) as usize;
        self.filled = 0;
        Some(self.head)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_every_frame_however_the_bytes_are_split() {
        let mut stream = Vec::new();
        for (kind, length) in [(SETTINGS, 0_u32), (0, 300), (1, 1), (GOAWAY, 8)] {
            stream.extend(&length.to_be_bytes()[1..]);
            stream.push(kind);
            stream.extend(vec![GOAWAY; AFTER_HEAD + length as usize]);
        }
        for size in 1..=stream.len() {
            let (mut frames, mut kinds) = (Frames::default(), Vec::new());
            for mut piece in stream.chunks(size) {
                kinds.extend(std::iter::from_fn(|| frames.next_head(&mut piece)).map(|head| head[3]));
            }
            assert_eq!(kinds, [SETTINGS, 0, 1, GOAWAY], "pieces of {size}");
        }
    }
}
