//! Keeps hold of a socket that has been handed to hyper.
//!
//! An HTTP/1.1 upgrade moves the socket into a task of the handler's own. It must still count as a
//! connection, and still end with its listener or its client's trust.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use futures::task::AtomicWaker;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::SetOnce;

use super::linger::Linger;

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// A socket that fails once its [`SocketGuard`] is dropped.
pub(super) struct Socket<Io> {
    io: Io,
    /// The rest of the HTTP/2 preface, while everything read so far matches it.
    preface: &'static [u8],
    /// Once its sending side is shut.
    linger: Option<Linger>,
    state: Arc<SocketState>,
}

pub(super) struct SocketGuard(Arc<SocketState>);

#[derive(Default)]
struct SocketState {
    http2: AtomicBool,
    cut: AtomicBool,
    reader: AtomicWaker,
    writer: AtomicWaker,
    closed: SetOnce<()>,
}

pub(super) fn guarded<Io>(io: Io) -> (Socket<Io>, SocketGuard) {
    let state = Arc::new(SocketState::default());
    (Socket { io, preface: HTTP2_PREFACE, linger: None, state: state.clone() }, SocketGuard(state))
}

impl SocketGuard {
    pub(super) fn speaks_http2(&self) -> bool {
        self.0.http2.load(Ordering::Relaxed)
    }

    pub(super) async fn closed(&self) {
        self.0.closed.wait().await;
    }
}

impl Drop for SocketGuard {
    fn drop(&mut self) {
        self.0.cut.store(true, Ordering::Release);
        self.0.reader.wake();
        self.0.writer.wake();
    }
}

impl<Io> Drop for Socket<Io> {
    fn drop(&mut self) {
        let _ = self.state.closed.set(());
    }
}

impl<Io: Unpin> Socket<Io> {
    fn unless_cut<T>(
        &mut self,
        cx: &mut Context<'_>,
        waker: impl FnOnce(&SocketState) -> &AtomicWaker,
        poll: impl FnOnce(Pin<&mut Io>, &mut Context<'_>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        waker(&self.state).register(cx.waker());
        if self.state.cut.load(Ordering::Acquire) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        poll(Pin::new(&mut self.io), cx)
    }

    fn match_preface(&mut self, read: &[u8]) {
        let (expected, rest) = self.preface.split_at(read.len().min(self.preface.len()));
        let matches = read.starts_with(expected);
        self.preface = if matches { rest } else { &[] };
        self.state.http2.store(matches && rest.is_empty(), Ordering::Relaxed);
    }
}

impl<Io: AsyncRead + Unpin> AsyncRead for Socket<Io> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buf.filled().len();
        ready!(self.unless_cut(cx, |state| &state.reader, |io, cx| io.poll_read(cx, buf)))?;
        if !self.preface.is_empty() {
            self.match_preface(&buf.filled()[start..]);
        }
        Poll::Ready(Ok(()))
    }
}

impl<Io: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Socket<Io> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.unless_cut(cx, |state| &state.writer, |io, cx| io.poll_write(cx, buf))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.unless_cut(cx, |state| &state.writer, |io, cx| io.poll_write_vectored(cx, bufs))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(cx, |state| &state.writer, AsyncWrite::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.linger.is_none() {
            ready!(self.unless_cut(cx, |state| &state.writer, AsyncWrite::poll_shutdown))?;
        }
        let Self { io, linger, state, .. } = &mut *self;
        // HTTP/2 refuses a request without closing its connection.
        if state.http2.load(Ordering::Relaxed) {
            return Poll::Ready(Ok(()));
        }
        linger.get_or_insert_with(Linger::begin).poll(Pin::new(io), cx).map(Ok)
    }
}
