use muster_model::request::AllocationRequest;

use super::*;

/// Waiters are letters, in order of arrival. Each waits in the queue of its namespace, which is a digit.
struct Room {
    queues: Queues,
    start: Instant,
}

fn ticket(name: char) -> Ticket {
    Ticket { place: name.into(), call: 0 }
}

fn servers(count: u64, version: u64) -> Supply {
    Supply {
        ready: Vec::from_iter((count > 0).then_some(((EndpointId(0), 0), count))),
        version,
        ..Supply::default()
    }
}

impl Room {
    fn of(waiters: &[(char, u64)]) -> Self {
        let mut room = Self { queues: Queues::default(), start: Instant::now() };
        for (name, queue) in waiters {
            let body = AllocationRequest::any_ready(queue.to_string());
            let request = Request::anonymous(body, Default::default());
            room.queues.enter(Wanted(*queue), ticket(*name), &request.into(), room.start).unwrap();
        }
        room
    }

    /// As after the reports have shown that there is nothing.
    fn settled(waiters: &[(char, u64)]) -> Self {
        let mut room = Self::of(waiters);
        assert_eq!(room.queues.wake(room.start, |_| Supply::default()), None);
        room
    }

    /// Gives those that are awake afterwards.
    fn wake(&mut self, millis: u64, supply: impl Fn(&str) -> Supply) -> String {
        self.queues.wake(self.start + Duration::from_millis(millis), |it| supply(&it.body.namespace));
        let all = self.queues.queues.values().flat_map(|queue| &queue.waiters);
        let mut awake =
            Vec::from_iter(all.filter(|(_, it)| it.woken_by.is_some()).map(|(it, _)| it.place as u32));
        awake.sort();
        assert_eq!(awake.len(), self.queues.awake);
        awake.into_iter().filter_map(char::from_u32).collect()
    }

    fn end(&mut self, millis: u64, name: char, turn: Turn) {
        self.queues.end_turn(Wanted(0), ticket(name), turn, self.start + Duration::from_millis(millis));
    }
}

#[test]
fn a_report_wakes_as_many_as_it_can_serve_in_order_of_arrival() {
    let mut room = Room::settled(&[('c', 0), ('a', 0), ('b', 1), ('d', 1), ('e', 0)]);
    assert_eq!(room.wake(0, |_| servers(2, 1)), "ab");
    assert_eq!(room.wake(0, |_| servers(2, 1)), "ab", "those servers are spoken for");
    assert_eq!(room.wake(0, |_| servers(3, 2)), "abc");
    room.queues.leave(Wanted(0), ticket('a'));
    assert_eq!(room.wake(0, |_| servers(3, 2)), "bcd", "a turn passes on when its caller leaves");
}

#[test]
fn one_who_can_be_served_is_not_held_behind_one_who_cannot() {
    let mut room = Room::settled(&[('a', 1), ('b', 0)]);
    assert_eq!(room.wake(0, |queue| servers((queue == "0").into(), 1)), "b");
}

#[test]
fn a_waiter_that_loses_a_race_keeps_its_place() {
    let mut room = Room::settled(&[('a', 0), ('b', 0)]);
    for round in 0..20 {
        assert_eq!(room.wake(0, |_| servers(1, 2 * round)), "a");
        room.end(0, 'a', Turn::Full);
        assert_eq!(room.wake(0, |_| servers(0, 2 * round + 1)), "");
    }
}

/// How often a queue whose every turn ends with "full" is woken in a minute.
fn probes(supply: impl Fn(u64) -> Supply) -> usize {
    let mut room = Room::of(&[('a', 0), ('b', 0)]);
    let probe = |millis: &u64| {
        let awake = room.wake(*millis, |_| supply(*millis));
        assert!(matches!(&*awake, "" | "a"));
        room.end(*millis, 'a', Turn::Full);
        !awake.is_empty()
    };
    (0..60_000).step_by(10).filter(probe).count()
}

#[test]
fn a_wrong_maybe_or_a_plain_allocator_is_probed_by_one_waiter_with_backoff() {
    assert_eq!(probes(|_| servers(0, 1)), 0);
    assert_eq!(probes(|_| servers(9, 1)), 6);
    assert_eq!(probes(|millis| servers(9, millis)), 34);
    assert_eq!(probes(|_| Supply { is_open_ended: true, must_poll: true, ..Supply::default() }), 34);
}

#[test]
fn what_cannot_be_counted_is_tried_by_more_with_each_success() {
    let mut room = Room::settled(&Vec::from_iter(('a'..='g').map(|name| (name, 0))));
    for want in ["a", "bc", "defg"] {
        assert_eq!(room.wake(0, |_| Supply { is_open_ended: true, ..Supply::default() }), want);
        want.chars().for_each(|name| room.end(0, name, Turn::Served));
    }
    assert_eq!((room.queues.count(), room.queues.has(Wanted(0))), (0, false));
}

#[test]
fn waiters_turns_and_probes_are_bounded() {
    let waiters = |queues| Vec::from_iter(('a'..).take(MAX_WAITERS).zip((0..queues).cycle()));
    let mut room = Room::settled(&waiters(1));
    assert_eq!(room.wake(0, |_| servers(9999, 1)).chars().count(), MAX_AWAKE);
    let request = room.queues.in_order()[0].1.request.clone();
    assert!(room.queues.enter(Wanted(0), ticket('0'), &request, room.start).is_none());
    let other = Request { flow: muster_model::flow::Flow(1), ..Request::clone(&request) };
    assert!(
        room.queues.enter(Wanted(0), ticket('0'), &other.into(), room.start).is_some(),
        "another caller has a share"
    );

    let probing = Room::of(&waiters(5000)).wake(100, |_| servers(1, 1));
    assert_eq!(probing.chars().count(), PROBE_BURST as usize + 1);
}

#[test]
fn a_waiter_whose_cap_widens_keeps_its_place_in_its_new_queue() {
    let mut room = Room::settled(&[('a', 1), ('b', 0)]);
    assert_eq!(room.wake(0, |queue| servers((queue == "1").into(), 1)), "a");
    let request = room.queues.in_order()[1].1.request.clone();
    room.queues.transfer(Wanted(1), Wanted(0), ticket('a'), &request);
    assert_eq!((room.queues.count(), room.queues.len(), room.queues.awake), (2, 1, 0));
    assert_eq!(room.wake(0, |_| servers(1, 2)), "a");
}
