//! More calls than the regions can write, and links that are long and stall.

mod region;
mod site;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use region::Shape;
use site::{Site, Tally};
use tokio::time::{Instant, sleep};

const RATE: u32 = 60;
const NEAR: Shape = Shape { writes_a_second: RATE, round_trip_ms: 2, is_plain: false };
const FAR: Shape = Shape { round_trip_ms: 300, ..NEAR };
/// How long an agent may hold a key back from its reports.
const COALESCING: Duration = Duration::from_millis(50);
const DEADLINE: Duration = Duration::from_secs(2);

fn assert_sheds_well(tally: &Tally, capacity: u32, case: &str) {
    println!("{case}: {tally:?}");
    assert!(tally.goodput >= 0.95 * f64::from(capacity), "{case}: {tally:?}");
    assert!(tally.median_refusal < Duration::from_millis(100), "{case}: {tally:?}");
    assert!(tally.wasted * 100 < tally.given && tally.leaked == 0, "{case}: {tally:?}");
}

#[tokio::test(start_paused = true)]
async fn more_load_never_means_fewer_matches() {
    for shapes in [&[NEAR][..], &[FAR], &[NEAR, FAR]] {
        for factor in [3, 10] {
            let capacity = RATE * shapes.len() as u32;
            let tally = Site::start(shapes).await.offer(factor * capacity, DEADLINE).await;
            assert_sheds_well(&tally, capacity, &format!("{shapes:?}, {factor} times"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_at_ten_times_the_peak_costs_another_nothing() {
    let plain = Shape { is_plain: true, ..NEAR };
    let cases = [
        (NEAR, DEADLINE, RATE / 10),
        (NEAR, DEADLINE, RATE / 3),
        (NEAR, 5 * DEADLINE, RATE / 5),
        (FAR, DEADLINE, RATE / 5),
        (plain, DEADLINE, RATE / 5),
    ];
    for (shape, heavy_deadline, rate) in cases {
        let site = Site::start(&[shape]).await;
        // Stock Agones takes all that it is sent until its answers show that it is slow, and must work that off.
        let (factor, onset) = if shape.is_plain { (3, 3 * DEADLINE) } else { (10, Duration::ZERO) };
        let light = async {
            sleep(onset).await;
            site.offer_as("chess", rate, DEADLINE).await
        };
        let (heavy, light) = tokio::join!(site.offer_as("racing", factor * RATE, heavy_deadline), light);
        let [served, lost] = [(&heavy, true), (&light, false)]
            .map(|(all, ok)| all.iter().filter(|it| it.server.is_ok() == ok).count());
        println!("{shape:?}, {heavy_deadline:?}: {lost} of {} lost, beside {served} served", light.len());
        assert!(lost * 100 < light.len(), "{shape:?}");
        assert!(shape.is_plain || served as u32 >= (RATE - rate) * site::SECONDS * 9 / 10, "{shape:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn callers_that_both_overload_a_region_get_half_each() {
    let site = Site::start(&[NEAR]).await;
    let (mut answers, other) = tokio::join!(
        site.offer_as("racing", 10 * RATE, DEADLINE),
        site.offer_as("chess", 2 * RATE, DEADLINE)
    );
    let served = other.iter().filter(|it| it.server.is_ok()).count();
    answers.extend(other);
    let tally = site.tally(&answers).await;
    assert!((40..=55).contains(&(100 * served / tally.given)), "{served} of {tally:?}");
    assert_sheds_well(&tally, RATE, "two callers");
}

#[tokio::test(start_paused = true)]
async fn a_dark_neighbour_does_not_hold_up_refusals() {
    let site = Site::start(&[NEAR, NEAR]).await;
    site.regions[1].stall(Duration::from_hours(1));
    sleep(Duration::from_secs(3)).await;
    assert_sheds_well(&site.offer(3 * RATE, DEADLINE).await, RATE, "one of two");
}

#[tokio::test(start_paused = true)]
async fn a_slow_region_spills_only_what_it_cannot_write() {
    for deadline in [DEADLINE, 5 * DEADLINE] {
        let site = Site::start(&[NEAR, Shape { writes_a_second: 3 * RATE, ..NEAR }]).await;
        let tally = site.offer(2 * RATE, deadline).await;
        assert_eq!((tally.failed, tally.wasted, tally.leaked), (0, 0, 0), "{tally:?}");
        assert!(tally.slowest_success < Duration::from_secs(1), "{tally:?}");
        assert!(site.regions[0].servers_in("Allocated").len() as u32 >= RATE * site::SECONDS * 95 / 100);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_plain_allocator_is_not_sent_more_than_it_can_answer() {
    let tally = Site::start(&[Shape { is_plain: true, ..NEAR }]).await.offer(3 * RATE, DEADLINE).await;
    assert!(tally.goodput >= 0.95 * f64::from(RATE) && tally.leaked * 20 < tally.given, "{tally:?}");
}

#[tokio::test(start_paused = true)]
async fn under_overload_a_key_keeps_its_one_server() {
    let (site, start) = (Site::start(&[NEAR, FAR]).await, Instant::now());
    let with_retry = |site: Arc<Site>, n| async move {
        let first = site.call("", n, Some(n), DEADLINE, start).await;
        // One caller in ten did not get the reply, and asks the other gateway.
        let retry = async {
            sleep(2 * COALESCING).await;
            site.call("", n + 1, Some(n), DEADLINE, start).await
        };
        let retry = if n % 10 == 0 { Some(retry.await) } else { None };
        Vec::from_iter([first].into_iter().chain(retry))
    };
    let orders = site.arrivals(6 * RATE, with_retry).await;
    let retried = orders.iter().filter(|it| it.len() == 2 && it[0].server.is_ok());
    assert!(retried.clone().count() > 50);
    for answers in retried {
        assert_eq!(
            BTreeSet::from_iter(answers.iter().map(|it| it.server.as_ref().ok())).len(),
            1,
            "{answers:?}"
        );
    }
    let tally = site.tally(&Vec::from_iter(orders.into_iter().flatten())).await;
    assert!(tally.goodput >= 0.95 * f64::from(2 * RATE) && tally.leaked == 0, "{tally:?}");
}

#[tokio::test(start_paused = true)]
async fn a_stall_on_a_long_link_costs_no_server() {
    for is_plain in [false, true] {
        let site = Site::start(&[Shape { is_plain, ..FAR }, NEAR]).await;
        let stalls = async {
            for millis in [1100, 1300, 1500] {
                sleep(Duration::from_secs(3)).await;
                site.regions[0].stall(Duration::from_millis(millis));
            }
        };
        let (tally, ()) = tokio::join!(site.offer(10, Duration::from_secs(5)), stalls);
        assert_eq!((tally.failed, tally.wasted, tally.leaked), (0, 0, 0), "{tally:?}");
        assert_eq!(site.regions[1].servers_in("Allocated").len(), 0, "plain: {is_plain}");
    }
}
