use super::*;

const PATIENT: Patience = Patience { total: Duration::from_secs(2), max_queue: None };

#[derive(Debug, Default)]
struct Tally {
    in_time: u32,
    late: u32,
    refused_there: u32,
    refused_here: u32,
}

/// Offers calls for 20 s to an endpoint that allocates `rate` a second in turn. The first 5 s are not counted.
fn run(protocol: Protocol, rate: u32, round_trip_ms: u64, offered: u32) -> Tally {
    let (start, round_trip) = (Instant::now(), Duration::from_millis(round_trip_ms));
    let (mut limit, mut tally, mut turn) = (Limit::default(), Tally::default(), start);
    let mut answers = Vec::<(Instant, AttemptOutcome, Slot)>::new();
    for ms in 0..20_000 {
        let now = start + Duration::from_millis(ms.into());
        let counts = u32::from(ms >= 5000);
        for (_, outcome, slot) in answers.extract_if(.., |(at, ..)| *at <= now) {
            limit.end(slot, outcome, protocol, round_trip, now);
            *match outcome {
                AttemptOutcome::Allocated => &mut tally.in_time,
                AttemptOutcome::Busy => &mut tally.refused_there,
                _ => &mut tally.late,
            } += counts;
        }
        for _ in ms * offered / 1000..(ms + 1) * offered / 1000 {
            if !limit.has_room(PATIENT, Flow(0), now) {
                tally.refused_here += counts;
                continue;
            }
            let slot = limit.begin(PATIENT, Effort::Ordinary, Flow(0), now);
            if protocol == Protocol::Agent && turn > now + PATIENT.total / 2 {
                answers.push((now + round_trip, AttemptOutcome::Busy, slot));
                continue;
            }
            turn = turn.max(now) + Duration::from_secs(1) / rate;
            answers.push(match turn + round_trip {
                at if at < now + PATIENT.total => (at, AttemptOutcome::Allocated, slot),
                _ => (now + PATIENT.total, AttemptOutcome::Unknown, slot),
            });
        }
    }
    tally
}

#[test]
fn an_agent_is_kept_busy_and_sees_few_of_the_refusals() {
    for (rate, round_trip, factor) in [(50, 1, 3), (50, 300, 10), (300, 1, 10), (300, 300, 3)] {
        let tally = run(Protocol::Agent, rate, round_trip, factor * rate);
        assert!(
            tally.in_time >= 15 * rate * 98 / 100 && tally.refused_there < tally.in_time / 5,
            "{rate}/s, {round_trip} ms away, {factor} times: {tally:?}"
        );
    }
}

#[test]
fn a_slow_plain_allocator_is_sent_what_it_can_answer_in_time() {
    for (rate, round_trip, factor) in [(50, 1, 3), (50, 300, 3), (300, 1, 3), (50, 1, 5)] {
        let tally = run(Protocol::Plain, rate, round_trip, factor * rate);
        assert!(
            tally.in_time >= 15 * rate * 95 / 100 && tally.late == 0,
            "{rate}/s, {round_trip} ms away, {factor} times: {tally:?}"
        );
    }
}

#[test]
fn an_endpoint_that_keeps_up_is_never_limited() {
    for protocol in [Protocol::Agent, Protocol::Plain] {
        for round_trip in [1, 400] {
            assert_eq!(run(protocol, 300, round_trip, 290).refused_here, 0);
        }
    }
}

#[test]
fn a_refusal_limits_only_calls_like_it_and_not_for_long() {
    let start = Instant::now();
    let at = |millis| start + Duration::from_millis(millis);
    let hasty = Patience { total: Duration::from_millis(100), max_queue: None };
    let mut limit = Limit::default();
    (0..20).for_each(|_| _ = limit.begin(PATIENT, Effort::Ordinary, Flow(0), start));
    let refuse = |limit: &mut Limit, patience, now| {
        let slot = limit.begin(patience, Effort::Ordinary, Flow(0), now);
        limit.end(slot, AttemptOutcome::Busy, Protocol::Agent, Duration::ZERO, now);
    };

    refuse(&mut limit, PATIENT, at(10));
    assert!(!limit.is_active(at(10)), "nothing has waited long");
    refuse(&mut limit, hasty, at(50));
    assert_eq!([hasty, PATIENT].map(|it| limit.has_room(it, Flow(0), at(50))), [false, true]);
    assert!(limit.has_room(hasty, Flow(0), at(2100)) && !limit.is_active(at(2100)));

    let prompt = limit.begin(PATIENT, Effort::Ordinary, Flow(0), at(3000));
    limit.end(prompt, AttemptOutcome::Allocated, Protocol::Agent, Duration::ZERO, at(3005));
    refuse(&mut limit, PATIENT, at(3100));
    assert!(!limit.is_active(at(3100)), "others are served at once");
}

#[test]
fn a_plain_allocator_with_no_queue_is_not_limited_for_slow_answers() {
    let spills = Patience { max_queue: Some(Duration::from_millis(300)), ..PATIENT };
    let hasty = Patience { total: Duration::from_secs(1), max_queue: None };
    for (usual_ms, one_in_100_ms, patience) in [(100, 1500, spills), (100, 1500, PATIENT), (600, 600, hasty)]
    {
        let (start, mut limit, mut answers) = (Instant::now(), Limit::default(), Vec::new());
        for n in 0..1000 {
            let now = start + Duration::from_millis(10 * n);
            for (_, slot) in answers.extract_if(.., |(at, _)| *at <= now) {
                limit.end(slot, AttemptOutcome::Allocated, Protocol::Plain, Duration::ZERO, now);
            }
            assert!(limit.has_room(patience, Flow(0), now), "{usual_ms} ms, call {n}");
            let took = Duration::from_millis(if n % 100 == 50 { one_in_100_ms } else { usual_ms });
            answers.push((now + took, limit.begin(patience, Effort::Ordinary, Flow(0), now)));
        }
    }
}
