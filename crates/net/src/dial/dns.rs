//! Looks names up, and decides when a connected address has left a name's records.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;

use futures::future::BoxFuture;

/// Answers in a row that must lack the address.
const MISSES: u32 = 3;
/// The same, for a name that gives a changing part of a larger pool.
const MISSES_IF_ROTATING: u32 = 12;

pub(crate) trait Resolver: std::fmt::Debug + Send + Sync + 'static {
    fn resolve<'a>(&'a self, name: &'a str, port: u16) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>>;
}

#[derive(Debug)]
pub(super) struct SystemResolver;

impl Resolver for SystemResolver {
    fn resolve<'a>(&'a self, name: &'a str, port: u16) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        Box::pin(async move { Ok(tokio::net::lookup_host((name, port)).await?.collect()) })
    }
}

/// What the answers since a connection was made say of its address.
pub(super) struct Lookups {
    connected: SocketAddr,
    misses: u32,
    last_miss: BTreeSet<SocketAddr>,
    is_rotating: bool,
}

impl Lookups {
    pub(super) fn new(connected: SocketAddr) -> Self {
        Self { connected, misses: 0, last_miss: BTreeSet::new(), is_rotating: false }
    }

    /// Whether to move to an address of `answer`. An empty one says nothing.
    pub(super) fn should_move(&mut self, answer: &[SocketAddr]) -> bool {
        if answer.is_empty() {
            return false;
        }
        let answer = BTreeSet::from_iter(answer.iter().copied());
        // A record that was replaced stays replaced.
        self.is_rotating |= self.misses > 0 && answer != self.last_miss;
        if answer.contains(&self.connected) {
            self.misses = 0;
            return false;
        }
        self.misses = self.misses.saturating_add(1);
        self.last_miss = answer;
        self.misses >= if self.is_rotating { MISSES_IF_ROTATING } else { MISSES }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_left_only_when_it_stays_missing() {
        // Each word is an answer and each letter an address. `a` is connected, and `-` is an empty answer.
        let cases = [
            ("unchanged", "a a a a", None),
            ("one is added", "ab ba ab ba", None),
            ("replaced", "a b b b", Some(3)),
            ("replaced by several, in any order", "bc cb bc", Some(2)),
            ("no answers", "- - - -", None),
            ("no answers in between", "b - - b - b", Some(5)),
            ("a pool that rotates", "bc de fg ab cd ef ga bc de fg", None),
            ("a pool whose answers are cached", "b a b b b b b a", None),
            ("removed from a pool", "b c d b c d b c d b c d", Some(11)),
        ];
        let address = |letter: u8| SocketAddr::from(([192, 0, 2, letter], 443));
        for (name, answers, want) in cases {
            let mut lookups = Lookups::new(address(b'a'));
            let read = |word: &str| Vec::from_iter(word.trim_matches('-').bytes().map(address));
            assert_eq!(answers.split(' ').position(|word| lookups.should_move(&read(word))), want, "{name}");
        }
    }
}
