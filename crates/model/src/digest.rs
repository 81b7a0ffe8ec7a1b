//! Short one-way hashes, for what is stored or sent in place of a secret.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The first 96 bits of a SHA-256. Stored receipts hold these, so the recipe must never change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 12]);

impl Digest {
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut context = Context::new(&SHA256);
        for part in parts {
            context.update(&(part.len() as u64).to_be_bytes());
            context.update(part);
        }
        let mut bytes = [0; 12];
        bytes.copy_from_slice(&context.finish().as_ref()[..12]);
        Self(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// A number in `0.0..1.0`, evenly spread.
    pub fn fraction(&self) -> f64 {
        let bits = self.as_bytes()[..6].iter().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        bits as f64 / (1u64 << 48) as f64
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(self.0))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{self:?}"))
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        from_base64(deserializer).map(Self)
    }
}

pub(crate) fn from_base64<'de, D: Deserializer<'de>, const N: usize>(text: D) -> Result<[u8; N], D::Error> {
    let bytes = URL_SAFE_NO_PAD.decode(String::deserialize(text)?).map_err(de::Error::custom)?;
    bytes.try_into().map_err(|_| de::Error::custom(format_args!("must be {N} bytes")))
}
