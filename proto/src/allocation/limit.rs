//! A limit on the calls in flight.

use std::sync::Arc;

use muster_model::allocation::{Failure, FailureKind};
use muster_model::flow::{Flow, Flows};
use parking_lot::Mutex;

pub struct ConcurrencyLimit {
    limit: usize,
    refusal: String,
    flows: Arc<Mutex<Flows>>,
}

/// A call's place under a limit, if it is under one.
#[derive(Clone, Default)]
pub struct Permit {
    _slot: Option<Arc<Slot>>,
}

struct Slot {
    flows: Arc<Mutex<Flows>>,
    flow: Flow,
}

impl ConcurrencyLimit {
    /// How far callers below their share may take the total past a limit that guards memory.
    pub const EXCESS: f64 = 1.1;

    /// `state` completes the refusal, which begins "N calls".
    pub fn new(limit: usize, state: &str) -> Self {
        Self { limit, refusal: format!("{limit} calls {state}"), flows: Arc::default() }
    }

    pub fn try_acquire(&self, flow: Flow) -> Result<Permit, Failure> {
        let mut flows = self.flows.lock();
        if flows.load_with(flow, Self::EXCESS) > self.limit as f64 {
            return Err(Failure::new(FailureKind::Overloaded, &self.refusal));
        }
        flows.add(flow);
        Ok(Permit { _slot: Some(Arc::new(Slot { flows: self.flows.clone(), flow })) })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.flows.lock().remove(self.flow);
    }
}
