//! Who was given a server. The write that allocates stores it on the GameServer.

use serde::{Deserialize, Serialize};

use crate::attempt::Holder;

pub const ANNOTATION: &str = "muster.dev/receipt";
const VERSION: u32 = 1;
/// The most requests that one write may serve, so that a receipt always shows its whole write.
pub const MAX_PER_WRITE: usize = 64;
const MAX_KEPT: usize = 2 * MAX_PER_WRITE;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Receipt {
    v: u32,
    /// The latest holders.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept: Vec<Holder>,
}

impl Default for Receipt {
    fn default() -> Self {
        Self { v: VERSION, kept: Vec::new() }
    }
}

impl Receipt {
    /// A receipt that this version cannot read is as good as none.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok().filter(|receipt: &Self| receipt.v == VERSION)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("a receipt has only string keys")
    }

    pub fn holds(&self, holder: Holder) -> bool {
        self.kept.contains(&holder)
    }

    pub fn add(&mut self, holder: Holder) {
        self.kept.push(holder);
        self.kept.drain(..self.kept.len().saturating_sub(MAX_KEPT));
    }
}
