//! The two messages that come before TLS. Neither proves anything.
//!
//! Each is `MUSTER/1`, the sender's 64-bit id and one byte. In a greeting that is the length of the name that
//! follows, and in an answer it is the verdict.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt};

use crate::LinkName;

const MAGIC: [u8; 8] = *b"MUSTER/1";

/// Tells one process from the other replicas of its gateway or agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ReplicaId(pub(crate) u64);

impl ReplicaId {
    pub(super) fn random() -> Self {
        Self(rand::random())
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Greeting {
    pub(super) agent: ReplicaId,
    pub(super) name: LinkName,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Answer {
    pub(super) gateway: ReplicaId,
    pub(super) verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The handshake follows.
    Wanted = 0,
    /// The gateway has all the links that it needs from this replica.
    Spare = 1,
    /// No usable policy has this name.
    UnknownName = 2,
}

impl Greeting {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let name = self.name.as_str().as_bytes();
        [&head(self.agent, name.len() as u8), name].concat()
    }

    pub(super) async fn read(io: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let (agent, length) = read_head(io).await?;
        let mut name = vec![0; length.into()];
        io.read_exact(&mut name).await?;
        let name = str::from_utf8(&name).ok().and_then(|name| name.parse().ok());
        Ok(Self { agent, name: name.ok_or(io::ErrorKind::InvalidData)? })
    }
}

impl Answer {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        head(self.gateway, self.verdict as u8)
    }

    /// Reads no byte of the handshake.
    pub(super) async fn read(io: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let (gateway, code) = read_head(io).await?;
        let mut verdicts = [Verdict::Wanted, Verdict::Spare, Verdict::UnknownName].into_iter();
        let verdict = verdicts.find(|verdict| *verdict as u8 == code);
        Ok(Self { gateway, verdict: verdict.ok_or(io::ErrorKind::InvalidData)? })
    }
}

fn head(sender: ReplicaId, last: u8) -> Vec<u8> {
    [&MAGIC[..], &sender.0.to_be_bytes(), &[last]].concat()
}

async fn read_head(io: &mut (impl AsyncRead + Unpin)) -> io::Result<(ReplicaId, u8)> {
    if io.read_u64().await?.to_be_bytes() != MAGIC {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok((ReplicaId(io.read_u64().await?), io.read_u8().await?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_bytes_are_fixed_and_what_follows_is_left() {
        let greeting = Greeting { agent: ReplicaId(7), name: "edge".parse().unwrap() };
        assert_eq!(greeting.to_bytes(), b"MUSTER/1\0\0\0\0\0\0\0\x07\x04edge");
        assert_eq!(Greeting::read(&mut &greeting.to_bytes()[..]).await.unwrap(), greeting);

        let mut bytes = &b"MUSTER/1\0\0\0\0\0\0\0\x09\0hello"[..];
        let answer = Answer::read(&mut bytes).await.unwrap();
        assert_eq!(answer, Answer { gateway: ReplicaId(9), verdict: Verdict::Wanted });
        assert_eq!(bytes, b"hello");
    }

    #[tokio::test]
    async fn anything_else_is_an_error() {
        let cases: [&[u8]; 6] = [
            b"",
            b"GET / HTTP/1.1\r\nHost: a\r\n\r\n",
            b"MUSTER/1\0\0\0\0\0\0\0\x07\x00",
            b"MUSTER/1\0\0\0\0\0\0\0\x07\xffedge",
            b"MUSTER/1\0\0\0\0\0\0\0\x07\x03a\nb",
            b"MUSTER/1\0\0\0\0\0\0\0\x07\x02\xff\xfe",
        ];
        for mut bytes in cases {
            assert!(Greeting::read(&mut bytes).await.is_err());
        }
    }
}
