//! Bounds the connections that have proved nothing yet.
//!
//! To refuse newcomers at the limit would let idle connections lock real agents out. So a newcomer always gets in,
//! and the oldest connection of the largest group makes room.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

/// One IPv4 address or one IPv6 /64, which a single host can have to itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Source(IpAddr);

impl From<IpAddr> for Source {
    fn from(ip: IpAddr) -> Self {
        Self(match ip.to_canonical() {
            IpAddr::V6(ip) => Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

pub(super) struct Unproven<Group>(Arc<Mutex<Places<Group>>>);

struct Places<Group> {
    free: usize,
    entered: u64,
    /// In order of entry. Dropping a sender evicts.
    groups: HashMap<Group, BTreeMap<u64, oneshot::Sender<()>>>,
}

pub(super) struct Place<Group: Eq + Hash> {
    places: Arc<Mutex<Places<Group>>>,
    group: Group,
    number: u64,
    evicted: oneshot::Receiver<()>,
}

impl<Group: Clone + Eq + Hash> Unproven<Group> {
    pub(super) fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Places { free: limit.max(1), entered: 0, groups: HashMap::new() })))
    }

    pub(super) fn enter(&self, group: Group) -> Place<Group> {
        let mut places = self.0.lock();
        if places.free == 0 {
            let oldest = places
                .groups
                .iter()
                .filter_map(|(group, members)| Some((group, members.len(), *members.first_key_value()?.0)));
            if let Some((group, _, number)) = oldest.max_by_key(|&(_, size, number)| (size, Reverse(number)))
            {
                let group = group.clone();
                places.remove(&group, number);
            }
        }
        places.free -= 1;
        places.entered += 1;
        let (number, (sender, evicted)) = (places.entered, oneshot::channel());
        places.groups.entry(group.clone()).or_default().insert(number, sender);
        Place { places: self.0.clone(), group, number, evicted }
    }
}

impl<Group: Eq + Hash> Places<Group> {
    fn remove(&mut self, group: &Group, number: u64) {
        let Some(members) = self.groups.get_mut(group) else { return };
        self.free += usize::from(members.remove(&number).is_some());
        if members.is_empty() {
            self.groups.remove(group);
        }
    }
}

impl<Group: Eq + Hash> Place<Group> {
    /// `None` if it is evicted before `work` ends.
    pub(super) async fn hold_for<T>(mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            output = work => Some(output),
            _ = &mut self.evicted => None,
        }
    }
}

impl<Group: Eq + Hash> Drop for Place<Group> {
    fn drop(&mut self) {
        self.places.lock().remove(&self.group, self.number);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot::error::TryRecvError;

    use super::*;

    #[test]
    fn the_oldest_of_the_largest_group_makes_room() {
        // Each letter is a connection of that group, and a dot is one that was evicted.
        for (arrivals, want) in [("abc", "abc"), ("abcd", ".bcd"), ("abbbbb", "a...bb"), ("bbbab", "..bab")] {
            let unproven = Unproven::new(3);
            let mut places = Vec::from_iter(arrivals.chars().map(|group| unproven.enter(group)));
            let left = places.iter_mut().map(|place| match place.evicted.try_recv() {
                Err(TryRecvError::Empty) => place.group,
                _ => '.',
            });
            assert_eq!(String::from_iter(left), want);
            drop(places);
            let places = unproven.0.lock();
            assert_eq!((places.free, places.groups.len()), (3, 0));
        }
    }

    #[test]
    fn a_host_is_one_source() {
        let source = |text: &str| Source::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(source("2001:db8::1"), source("2001:db8::2:0:0:2"));
        assert_ne!(source("2001:db8::1"), source("2001:db8:0:1::1"));
        assert_ne!(source("::ffff:192.0.2.1"), source("::ffff:192.0.2.2"));
    }
}
