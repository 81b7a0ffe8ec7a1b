//! Reads the start of a server's first HTTP/2 frame, which shows whether the dial worked.
//!
//! h2's `poll_ready` cannot do this: it is ready before the server has sent anything. Nor do h2's errors tell
//! a TLS alert from a server that speaks HTTP/1.1.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;

use super::error::DialError;

const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;
const TLS_ALERT: u8 = 21;

type Verdict = Result<(), DialError>;

pub(super) struct PrefaceCheck<Io> {
    io: Io,
    /// The first frame's 24-bit payload length and its type, as far as they have arrived.
    head: Vec<u8>,
    verdict: Option<oneshot::Sender<Verdict>>,
}

impl<Io> PrefaceCheck<Io> {
    pub(super) fn new(io: Io) -> (Self, oneshot::Receiver<Verdict>) {
        let (sender, verdict) = oneshot::channel();
        (Self { io, head: Vec::new(), verdict: Some(sender) }, verdict)
    }

    fn judge(&mut self, bytes: &[u8]) -> Option<Verdict> {
        self.head.extend(bytes.iter().take(4 - self.head.len()));
        match self.head[..] {
            [0, _, _, SETTINGS] => Some(Ok(())),
            [0, _, _, GOAWAY] => Some(Err(DialError::Closed)),
            [TLS_ALERT, 3, _, _] => Some(Err(DialError::ExpectsTls)),
            [_, _, _, _] => Some(Err(DialError::NotHttp2)),
            _ => None,
        }
    }

    /// A server that refuses us may close before our preface is written. Its reason is still there to be
    /// read, so until the verdict a failed write is passed over and the read reports the failure.
    fn written<T>(&self, result: io::Result<T>, pretended: impl FnOnce() -> T) -> Poll<io::Result<T>> {
        Poll::Ready(result.or_else(|error| if self.verdict.is_some() { Ok(pretended()) } else { Err(error) }))
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for PrefaceCheck<Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        let result = ready!(Pin::new(&mut self.io).poll_read(cx, buf));
        if self.verdict.is_some() {
            let verdict = match &result {
                Ok(()) => self.judge(&buf.filled()[start..]),
                Err(error) => Some(Err(DialError::of_handshake(error))),
            };
            if let Some(verdict) = verdict
                && let Some(sender) = self.verdict.take()
            {
                let _ = sender.send(verdict);
            }
        }
        Poll::Ready(result)
    }
}

impl<Io: AsyncWrite + Unpin> AsyncWrite for PrefaceCheck<Io> {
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
