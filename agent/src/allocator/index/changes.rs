//! The latest changes to the index, kept only while a search is between two slices.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use super::discards::Discards;
use crate::allocator::entry::Entry;
use crate::store::Key;

/// A search that falls further behind starts again.
pub(super) const MAX_CHANGES: usize = 16 * 1024;

#[derive(Default)]
pub(super) struct Changes {
    /// Each server with what it was before.
    log: VecDeque<(Key, Option<Entry>)>,
    dropped: u64,
    readers: Arc<()>,
}

pub(super) struct Reader {
    next: u64,
    _counted: Arc<()>,
}

impl Changes {
    pub(super) fn push(&mut self, key: &Key, old: Option<Entry>, discards: &mut Discards) {
        if Arc::strong_count(&self.readers) == 1 {
            if !self.log.is_empty() {
                discards.push(take(&mut self.log).into_iter());
            }
            return;
        }
        self.log.push_back((key.clone(), old));
        if self.log.len() > MAX_CHANGES {
            self.log.pop_front();
            self.dropped += 1;
        }
    }

    pub(super) fn reader(&self) -> Reader {
        Reader { next: self.dropped + self.log.len() as u64, _counted: self.readers.clone() }
    }

    pub(super) fn has_outrun(&self, reader: &Reader) -> bool {
        reader.next < self.dropped
    }

    pub(super) fn next(&self, reader: &mut Reader) -> Option<&(Key, Option<Entry>)> {
        let change = self.log.get(reader.next.checked_sub(self.dropped)? as usize)?;
        reader.next += 1;
        Some(change)
    }
}
