//! One try at allocating in one cluster.

use serde::{Deserialize, Serialize};

use crate::digest::Digest;

/// Random, and known only to whoever made the attempt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId(pub [u8; 16]);

/// What a receipt stores of an attempt. Reading it does not give the right to release the server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Holder(Digest);

impl AttemptId {
    pub fn holder(&self) -> Holder {
        Holder(Digest::of(&[b"holder", &self.0]))
    }
}

impl std::fmt::Debug for AttemptId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.holder().fmt(f)
    }
}
