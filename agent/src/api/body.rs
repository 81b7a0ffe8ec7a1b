//! Reads the bodies of unauthenticated callers, within one budget of memory.
//!
//! No caller waits for another. When the budget is spent, the body that has been arriving for longest is dropped,
//! so those that stall make way for those that come at once.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Body;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

/// An API server takes objects of 3 MiB, and the review of an update holds two.
const MAX_BODY_MIB: usize = 7;
const BODY_TIME: Duration = Duration::from_secs(5);
const BUDGET: usize = 64 << 20;
/// What a request costs before its first byte, which bounds their number too.
const OVERHEAD: usize = 16 << 10;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ReadError {
    #[error("the body must be at most {MAX_BODY_MIB} MiB, and arrive within {BODY_TIME:?}")]
    OutOfBounds,
    #[error("too many bodies are arriving, and this one was the slowest")]
    Shed,
}

#[derive(Default)]
pub(super) struct BodyReader(Mutex<PendingBodies>);

#[derive(Default)]
struct PendingBodies {
    /// Oldest first.
    open: BTreeMap<u64, PendingBody>,
    next: u64,
    bytes: usize,
}

struct PendingBody {
    bytes: usize,
    _shed: DropGuard,
}

/// Gives its bytes back when dropped.
struct Reservation<'a> {
    reader: &'a BodyReader,
    number: u64,
}

impl BodyReader {
    pub(super) async fn read(&self, body: Body) -> Result<Vec<u8>, ReadError> {
        let shed = CancellationToken::new();
        let reservation = self.open(shed.clone().drop_guard());
        let collect = async {
            let mut chunks = body.into_data_stream();
            let mut whole = Vec::new();
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.ok().filter(|it| whole.len() + it.len() <= MAX_BODY_MIB << 20)?;
                whole.extend_from_slice(&chunk);
                reservation.resize(OVERHEAD + whole.capacity());
            }
            Some(whole)
        };
        let read = shed.run_until_cancelled(timeout(BODY_TIME, collect)).await.ok_or(ReadError::Shed)?;
        read.ok().flatten().ok_or(ReadError::OutOfBounds)
    }

    fn open(&self, shed: DropGuard) -> Reservation<'_> {
        let number = {
            let mut all = self.0.lock();
            let number = all.next;
            all.next += 1;
            all.open.insert(number, PendingBody { bytes: 0, _shed: shed });
            number
        };
        let reservation = Reservation { reader: self, number };
        reservation.resize(OVERHEAD);
        reservation
    }
}

impl Reservation<'_> {
    fn resize(&self, bytes: usize) {
        let all = &mut *self.reader.0.lock();
        let Some(own) = all.open.get_mut(&self.number) else { return };
        all.bytes = all.bytes - std::mem::replace(&mut own.bytes, bytes) + bytes;
        while all.bytes > BUDGET
            && let Some((_, oldest)) = all.open.pop_first()
        {
            all.bytes -= oldest.bytes;
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        let all = &mut *self.reader.0.lock();
        all.bytes -= all.open.remove(&self.number).map_or(0, |own| own.bytes);
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::{FutureExt, stream};

    use super::*;

    fn stalled_after(bytes: usize) -> Body {
        Body::from_stream(stream::iter([Ok::<_, Infallible>(vec![0_u8; bytes])]).chain(stream::pending()))
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_bodies_hold_up_no_other_and_stay_within_the_budget() {
        for (count, bytes) in [(5000, 1), (20, 6 << 20)] {
            let reader = BodyReader::default();
            let mut stalled = Vec::from_iter((0..count).map(|_| Box::pin(reader.read(stalled_after(bytes)))));
            for read in &mut stalled {
                assert_eq!(read.now_or_never(), None);
                assert!(reader.0.lock().bytes <= BUDGET);
            }
            assert_eq!(reader.read("review".into()).now_or_never(), Some(Ok(b"review".to_vec())));

            assert_eq!(stalled.swap_remove(0).await, Err(ReadError::Shed));
            assert_eq!(stalled.swap_remove(0).await, Err(ReadError::OutOfBounds));
            drop(stalled);
            assert_eq!(reader.0.lock().bytes, 0);
        }
    }

    #[tokio::test]
    async fn a_body_has_a_greatest_size() {
        let read =
            async |bytes| BodyReader::default().read(vec![0_u8; bytes].into()).await.map(|it| it.len());
        assert_eq!(
            [read(7 << 20).await, read((7 << 20) + 1).await],
            [Ok(7 << 20), Err(ReadError::OutOfBounds)]
        );
    }
}
