//! The memory that the large requests of one port share.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http::HeaderMap;
use http_body_util::BodyExt;
use muster_model::allocation::{Failure, FailureKind};
use muster_model::labels::LabelSelector;
use muster_model::request::AllocationRequest;

use crate::limits::{MAX_BYTES, in_time, invalid_body, too_large};

pub(super) const SHARED_BYTES: usize = 128 << 20;
/// Every call has this much of its own, so an ordinary one never touches the budget.
const OWN_BYTES: usize = 16 << 10;
/// About what a selector, an entry or an item takes once decoded. Two bytes on the wire can make one.
const VALUE_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Budget {
    taken: AtomicUsize,
}

/// What one call holds, until it is dropped.
pub(super) struct Share<'a> {
    budget: &'a Budget,
    bytes: usize,
    /// Among `bytes`.
    header_bytes: usize,
}

impl Budget {
    pub(super) fn share(&self) -> Share<'_> {
        Share { budget: self, bytes: 0, header_bytes: 0 }
    }
}

impl Share<'_> {
    /// Bytes count as they arrive, so announcing a large body takes nothing from others.
    pub(super) async fn read(
        &mut self,
        headers: &HeaderMap,
        mut body: Body,
        framing_bytes: usize,
    ) -> Result<Bytes, Failure> {
        let header_bytes = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        self.grow(header_bytes)?;
        self.header_bytes = header_bytes;
        let mut whole = Vec::new();
        in_time(async move {
            loop {
                if body.size_hint().lower().saturating_add(whole.len() as u64)
                    > (MAX_BYTES + framing_bytes) as u64
                {
                    return Err(too_large(MAX_BYTES).into());
                }
                let Some(frame) = body.frame().await else { return Ok(whole.into()) };
                if let Some(data) = frame.map_err(invalid_body)?.data_ref() {
                    self.grow(data.len())?;
                    whole.extend_from_slice(data);
                }
            }
        })
        .await
    }

    pub(super) fn hold(&mut self, request: &AllocationRequest) -> Result<(), Failure> {
        self.grow(VALUE_BYTES * values(request))
    }

    pub(super) fn give_back_headers(&mut self) {
        let bytes = std::mem::take(&mut self.header_bytes);
        self.shrink(bytes);
    }

    fn shrink(&mut self, bytes: usize) {
        let returned = self.bytes.saturating_sub(OWN_BYTES).min(bytes);
        if returned > 0 {
            self.budget.taken.fetch_sub(returned, Ordering::Relaxed);
        }
        self.bytes -= bytes;
    }

    fn grow(&mut self, bytes: usize) -> Result<(), Failure> {
        let due = (self.bytes + bytes).saturating_sub(OWN_BYTES.max(self.bytes));
        let take = |taken: usize| Some(taken + due).filter(|total| *total <= SHARED_BYTES);
        if due > 0 && self.budget.taken.try_update(Ordering::Relaxed, Ordering::Relaxed, take).is_err() {
            let message = format!("large requests in flight already fill their {} MiB", SHARED_BYTES >> 20);
            return Err(Failure::new(FailureKind::Overloaded, message));
        }
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.shrink(self.bytes);
    }
}

fn values(request: &AllocationRequest) -> usize {
    let AllocationRequest { multi_cluster, selectors, priorities, actions, .. } = request;
    let in_labels = |labels: &LabelSelector| {
        let expressions = labels.match_expressions.iter().map(|expression| 1 + expression.values.len());
        labels.match_labels.len() + expressions.sum::<usize>()
    };
    let selectors = selectors.iter().map(|it| 1 + in_labels(&it.labels) + it.counters.len() + it.lists.len());
    let lists = actions.lists.values().map(|list| 1 + list.add.len() + list.delete.len());
    selectors.chain(lists).chain(multi_cluster.iter().map(in_labels)).sum::<usize>()
        + priorities.len()
        + actions.counters.len()
        + actions.metadata.labels.len()
        + actions.metadata.annotations.len()
}
