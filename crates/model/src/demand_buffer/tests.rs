use super::*;

const CEILING: u32 = 1000;

fn at(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn waiting(waiters: u32) -> Report {
    Report { waiters, failover_per_minute: 0 }
}

fn starting_in(seconds: f64) -> DemandBuffer {
    let mut demand = DemandBuffer::default();
    demand.record_start(at(seconds));
    demand
}

/// Of a Fleet that has no spare servers, and no floor.
fn replicas(demand: &mut DemandBuffer, now: f64, allocated: u32) -> u32 {
    let fleet = FleetSize { replicas: allocated, allocated, floor: allocated, ceiling: CEILING };
    demand.estimate(at(now), fleet).replicas
}

#[test]
fn a_steady_rate_is_covered_for_the_start_up_time_with_a_margin() {
    for (per_second, start_up, want) in [(1, 3.0, 10..=12), (1, 58.0, 78..=81), (10, 58.0, 655..=665)] {
        let mut demand = starting_in(start_up);
        (0..=600 * per_second)
            .for_each(|n| demand.record_allocation(at(f64::from(n) / f64::from(per_second))));
        let buffer = replicas(&mut demand, 600.0, 0);
        assert!(want.contains(&buffer), "{per_second} a second, {start_up}s: {buffer}");
    }
}

#[test]
fn serving_a_queue_orders_no_more_servers_whichever_news_comes_first() {
    for report_at in [3.0, 3.5, 5.5] {
        let mut demand = starting_in(3.0);
        (0..6).for_each(|_| demand.record_allocation(at(0.0)));
        demand.record_report(at(0.1), waiting(54));
        let ordered = replicas(&mut demand, 0.1, 6);
        assert!((60..=80).contains(&ordered), "{ordered}");
        assert_eq!(replicas(&mut demand, 2.0, 6), ordered);

        if report_at < 3.2 {
            demand.record_report(at(report_at), waiting(0));
        }
        (0..54).for_each(|_| demand.record_allocation(at(3.2)));
        assert!(replicas(&mut demand, 3.3, 60) <= ordered + 2, "{report_at}");
        demand.record_report(at(report_at), waiting(0));
        assert!(replicas(&mut demand, 7.0, 60) <= ordered + 2, "{report_at}");
    }
}

#[test]
fn a_queue_that_stays_as_long_while_it_is_served_has_new_waiters() {
    let mut demand = starting_in(3.0);
    demand.record_report(at(0.0), waiting(10));
    (0..10).for_each(|_| demand.record_allocation(at(3.0)));
    let fleet = FleetSize { replicas: 10, allocated: 10, floor: 0, ceiling: CEILING };
    assert_eq!([4.0, 6.0].map(|now| demand.estimate(at(now), fleet).reason.waiters), [0, 10]);
}

#[test]
fn the_buffer_rises_at_once_and_falls_slowly_to_zero() {
    let failover = Report { waiters: 0, failover_per_minute: 60 };
    for (report, least) in [(waiting(1), 1), (waiting(40), 40), (failover, 32), (waiting(u32::MAX), CEILING)]
    {
        let mut demand = DemandBuffer::default();
        assert_eq!(replicas(&mut demand, 0.0, 0), 0);
        demand.record_report(at(1.0), report);
        let peak = replicas(&mut demand, 1.0, 0);
        assert!((least..=CEILING).contains(&peak), "{report:?}: {peak}");
        demand.record_report(at(11.0), Report::default());
        assert!(replicas(&mut demand, 61.0, 0) > peak / 2, "{report:?}");
        assert_eq!(replicas(&mut demand, 1500.0, 0), 0, "{report:?}");
    }
}

#[test]
fn the_floor_and_the_ceiling_hold() {
    let cases = [
        (0, 5, 20, (5, false)),
        (1, 8, 20, (8, false)),
        (50, 5, 20, (20, true)),
        (u32::MAX, 0, u32::MAX, (u32::MAX, false)),
    ];
    for (waiters, floor, ceiling, want) in cases {
        let mut demand = DemandBuffer::default();
        demand.record_report(at(0.0), waiting(waiters));
        let estimate = demand.estimate(at(0.0), FleetSize { replicas: 0, allocated: 2, floor, ceiling });
        assert_eq!((estimate.replicas, estimate.is_limited), want, "{waiters}");
    }
}

#[test]
fn a_fleet_shrinks_after_a_pause_unless_it_is_above_its_ceiling() {
    let mut demand = DemandBuffer::default();
    let steps = [(0.0, 9, 20, 9), (9.0, 4, 20, 9), (9.5, 4, 7, 7), (10.0, 4, 20, 4)];
    for (now, allocated, ceiling, want) in steps {
        let fleet = FleetSize { replicas: 9, allocated, floor: allocated, ceiling };
        assert_eq!(demand.estimate(at(now), fleet).replicas, want, "at {now}");
    }
}

#[test]
fn a_new_controller_starts_from_the_buffer_that_it_finds() {
    let mut demand = DemandBuffer::default();
    let fleet = FleetSize { replicas: 140, allocated: 100, floor: 102, ceiling: CEILING };
    assert_eq!([0.0, 120.0, 1200.0].map(|now| demand.estimate(at(now), fleet).replicas), [140, 120, 102]);
}

#[test]
fn the_reason_names_what_counted() {
    let mut demand = starting_in(4.0);
    demand.record_report(at(0.0), Report { waiters: 15, failover_per_minute: 60 });
    let fleet = FleetSize { replicas: 0, allocated: 0, floor: 0, ceiling: CEILING };
    assert_eq!(
        demand.estimate(at(0.0), fleet).reason.to_string(),
        "a buffer of 32 for 30 requests a minute, 15 waiting, 60 a minute failing over and a start-up time of 4s"
    );
}
