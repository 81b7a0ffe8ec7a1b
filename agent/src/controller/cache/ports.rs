//! Host ports. Each draw takes one of the least used numbers of its range, so a number comes twice only
//! once the whole range is in use. The scheduler then keeps its two holders on different nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use muster_model::resources::{Port, PortPolicy, Protocol, StatusPort};
use muster_model::validation::{Invalid, quoted};

use tokio::time::Instant;

use crate::store::Key;

/// How long a number is drawn last after something other than a server was found to hold it.
const AVOIDED_FOR: Duration = Duration::from_hours(1);

/// `7000-8000` for the default range, or `NAME=7000-8000`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PortRange {
    pub name: String,
    numbers: RangeInclusive<u16>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected FIRST-LAST or NAME=FIRST-LAST, with ports from 1 to 65535, such as 7000-8000")]
pub struct PortRangeError;

impl FromStr for PortRange {
    type Err = PortRangeError;

    fn from_str(text: &str) -> Result<Self, PortRangeError> {
        let (name, numbers) = text.split_once('=').unwrap_or((Port::DEFAULT_RANGE, text));
        let (first, last) = numbers.split_once('-').ok_or(PortRangeError)?;
        match (name.trim(), first.trim().parse(), last.trim().parse()) {
            (name, Ok(first @ 1..), Ok(last)) if first <= last && !name.is_empty() => {
                Ok(Self { name: name.into(), numbers: first..=last })
            }
            _ => Err(PortRangeError),
        }
    }
}

#[derive(Debug, Clone)]
pub struct PortRanges(BTreeMap<String, RangeInclusive<u16>>);

impl Default for PortRanges {
    fn default() -> Self {
        Self([(Port::DEFAULT_RANGE.into(), 7000..=8000)].into())
    }
}

impl PortRanges {
    pub fn default_range(&self) -> RangeInclusive<u16> {
        self.0[Port::DEFAULT_RANGE].clone()
    }
}

impl Extend<PortRange> for PortRanges {
    fn extend<I: IntoIterator<Item = PortRange>>(&mut self, ranges: I) {
        self.0.extend(ranges.into_iter().map(|range| (range.name, range.numbers)));
    }
}

/// Rebuilt from the GameServers by each new leader, so nothing is stored.
#[derive(Default)]
pub(in crate::controller) struct PortAllocator {
    holdings: HashMap<Key, Vec<u16>>,
    uses: HashMap<u16, u32>,
    /// Until when.
    avoided: HashMap<u16, Instant>,
}

impl PortAllocator {
    pub(in crate::controller) fn observe(&mut self, key: &Key, host_ports: &[u16], awaits_ports: bool) {
        // A draw whose write may yet land stays held.
        if !awaits_ports || !self.holdings.contains_key(key) {
            self.hold(key, host_ports.to_vec());
        }
    }

    pub(in crate::controller) fn free(&mut self, key: &Key) {
        for number in self.holdings.remove(key).unwrap_or_default() {
            self.uses.entry(number).and_modify(|uses| *uses -= 1);
        }
    }

    /// Whether other servers are too few to hold this one's numbers on so many `nodes`. If so, draws avoid them.
    pub(in crate::controller) fn avoid_if_held_by_others(&mut self, key: &Key, nodes: u32) -> bool {
        let numbers = self.holdings.get(key).map_or(&[][..], Vec::as_slice);
        let other_servers: u32 = numbers.iter().map(|number| self.uses[number] - 1).sum();
        let is_held = !numbers.is_empty() && nodes > other_servers;
        if is_held {
            self.avoided.extend(numbers.iter().map(|number| (*number, Instant::now() + AVOIDED_FOR)));
        }
        is_held
    }

    /// Gives a number to each port that needs one. Asked again for a server, it gives the same numbers.
    pub(in crate::controller) fn draw(
        &mut self,
        key: &Key,
        ports: &mut [Port],
        ranges: &PortRanges,
        mut random: impl FnMut() -> u32,
    ) -> Result<(), Invalid> {
        self.avoided.retain(|_, until| *until > Instant::now());
        let earlier = self.holdings.get(key).cloned().unwrap_or_default();
        let mut taken = host_ports(ports);
        for (index, port) in ports.iter_mut().enumerate().filter(|(_, port)| awaits_number(port)) {
            let fault = |reason| Invalid::new(format_args!("spec.ports[{index}].range"), reason);
            let name = quoted(port.range());
            let range = ranges.0.get(port.range());
            let range = range.ok_or_else(|| fault(format!("the agent has no --port-range named {name}")))?;
            let is_open = |number: &u16| range.contains(number) && !taken.contains(number);
            let number = earlier.iter().copied().find(is_open);
            let number = number.or_else(|| self.least_used(range.clone().filter(is_open), random()));
            let number = number.ok_or_else(|| fault(format!("range {name} is too small for this server")))?;
            taken.push(number);
            port.set_drawn(number.into());
        }
        self.hold(key, taken);
        Ok(())
    }

    fn least_used(&self, numbers: impl Iterator<Item = u16> + Clone, random: u32) -> Option<u16> {
        let uses = |number: &u16| {
            (self.avoided.contains_key(number), self.uses.get(number).copied().unwrap_or_default())
        };
        let fewest = numbers.clone().map(|number| uses(&number)).min()?;
        let best: Vec<_> = numbers.filter(|number| uses(number) == fewest).collect();
        best.get(random as usize % best.len()).copied()
    }

    fn hold(&mut self, key: &Key, numbers: Vec<u16>) {
        self.free(key);
        numbers.iter().for_each(|number| *self.uses.entry(*number).or_default() += 1);
        self.holdings.insert(key.clone(), numbers);
    }
}

/// GKE Autopilot wants numbers that differ within the Pod, and replaces them.
pub(in crate::controller) fn number_for_autopilot(ports: &mut [Port]) {
    for (port, number) in ports.iter_mut().zip(1..).filter(|(port, _)| awaits_number(port)) {
        port.set_drawn(number);
    }
}

pub(super) fn awaits_number(port: &Port) -> bool {
    port.is_drawn() && port.host_port.is_none()
}

/// A second `kubectl apply` erases the drawn numbers from the spec, and leaves them in the status.
pub(super) fn held(ports: &[Port], published: &[StatusPort]) -> Vec<u16> {
    let opens_none =
        |number| ports.iter().any(|it| it.policy() == PortPolicy::None && it.container_port == Some(number));
    let published =
        published.iter().filter(|it| !opens_none(it.port)).filter_map(|it| it.port.try_into().ok());
    Vec::from_iter(BTreeSet::from_iter(host_ports(ports).into_iter().chain(published)))
}

/// Each number once. Static ones count too, so that draws avoid them.
fn host_ports(ports: &[Port]) -> Vec<u16> {
    let opened = ports.iter().filter(|port| port.policy() != PortPolicy::None);
    let numbers: BTreeSet<u16> = opened.filter_map(|port| port.host_port?.try_into().ok()).collect();
    Vec::from_iter(numbers)
}

/// `NAME-tcp` keeps the entry's place, and `NAME-udp` goes to the end.
pub(in crate::controller) fn split_tcp_udp(ports: &mut Vec<Port>) {
    let mut twins = Vec::new();
    for port in ports.iter_mut().filter(|port| port.protocol == Some(Protocol::TcpUdp)) {
        twins.push(Port {
            name: format!("{}-udp", port.name),
            protocol: Some(Protocol::Udp),
            ..port.clone()
        });
        port.name.push_str("-tcp");
        port.protocol = Some(Protocol::Tcp);
    }
    ports.append(&mut twins);
}

#[cfg(test)]
mod tests {
    use muster_model::strategies::seeded;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn ranges(text: &str) -> PortRanges {
        let mut ranges = PortRanges::default();
        ranges.extend(text.split(',').map(|range| range.parse().unwrap()));
        ranges
    }

    fn draw(
        allocator: &mut PortAllocator,
        name: &str,
        count: usize,
        random: u32,
    ) -> Result<Vec<u16>, Invalid> {
        let mut ports = vec![Port::default(); count];
        allocator
            .draw(&Key::new("", name), &mut ports, &ranges("1-6"), || random)
            .map(|()| host_ports(&ports))
    }

    #[test]
    fn ranges_are_parsed() {
        assert_eq!(ranges("1-2, voice = 9-9").0, [("default".into(), 1..=2), ("voice".into(), 9..=9)].into());
        for text in ["", "7000", "0-5", "5-4", "1-65536", "=1-2", "a:1-2"] {
            assert!(text.parse::<PortRange>().is_err(), "{text}");
        }
    }

    #[test]
    fn each_policy_gets_its_numbers() {
        let mut ports: Vec<Port> = serde_json::from_value(json!([
            { "name": "a", "containerPort": 9, "protocol": "TCPUDP" },
            { "name": "b", "portPolicy": "Passthrough", "range": "voice" },
            { "name": "c", "portPolicy": "Static", "containerPort": 9, "hostPort": 1 },
            { "name": "d", "portPolicy": "None", "containerPort": 9, "protocol": "TCPUDP" },
        ]))
        .unwrap();
        PortAllocator::default()
            .draw(&Key::new("", "a"), &mut ports, &ranges("1-2,voice=5-5"), || 0)
            .unwrap();
        split_tcp_udp(&mut ports);
        let seen: Vec<_> =
            ports.iter().map(|port| json!([port.name, port.host_port, port.container_port])).collect();
        let want = json!([
            ["a-tcp", 2, 9],
            ["b", 5, 5],
            ["c", 1, 9],
            ["d-tcp", null, 9],
            ["a-udp", 2, 9],
            ["d-udp", null, 9]
        ]);
        assert_eq!(json!(seen), want);
    }

    #[test]
    fn a_number_that_only_the_status_shows_is_still_held() {
        let ports = json!([{ "containerPort": 9 }, { "portPolicy": "None", "containerPort": 8 }]);
        let (ports, published): (Vec<_>, Vec<_>) =
            serde_json::from_value(json!([ports, [{ "port": 3 }, { "port": 8 }]])).unwrap();
        assert_eq!(held(&ports, &published), [3]);
    }

    #[test]
    fn a_number_that_something_else_holds_is_drawn_last() {
        let (mut allocator, key) = (PortAllocator::default(), Key::new("", "a"));
        let held = draw(&mut allocator, "a", 1, 0).unwrap();
        allocator.observe(&Key::new("", "twin"), &held, false);
        assert!(!allocator.avoid_if_held_by_others(&key, 1), "its twin explains one node");
        assert!(allocator.avoid_if_held_by_others(&key, 2));
        ["a", "twin"].iter().for_each(|name| allocator.free(&Key::new("", name)));
        for server in 0..12 {
            assert_ne!(draw(&mut allocator, &server.to_string(), 1, 0).unwrap(), held);
        }
    }

    #[test]
    fn a_second_draw_repeats_the_first_and_a_small_range_is_refused() {
        let mut allocator = PortAllocator::default();
        assert_eq!(draw(&mut allocator, "a", 2, 1), draw(&mut allocator, "a", 2, 4));
        assert_eq!(draw(&mut allocator, "b", 7, 0).unwrap_err().field, "spec.ports[6].range");
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn a_number_comes_twice_only_when_none_is_free(steps in prop::collection::vec((0..8_u8, 0..4_usize, any::<u32>()), 0..40)) {
            let (mut allocator, mut held) = (PortAllocator::default(), BTreeMap::<_, Vec<u16>>::new());
            for (server, count, random) in steps {
                allocator.free(&Key::new("", &server.to_string()));
                held.remove(&server);
                let is_free = |number: &u16| held.values().all(|numbers| !numbers.contains(number));
                let numbers = draw(&mut allocator, &server.to_string(), count, random).unwrap();
                prop_assert_eq!(numbers.len(), count);
                prop_assert_eq!(numbers.iter().copied().filter(is_free).count(), count.min((1..=6).filter(is_free).count()));
                held.insert(server, numbers);
            }
        }
    }
}
