use proptest::prelude::*;

use super::*;
use crate::request::AllocationRequest;
use crate::strategies;

#[test]
fn a_split_is_read_as_people_write_it_or_refused_with_its_cause() {
    let nine = format!("build: {}", Vec::from_iter((0..9).map(|n| format!("{n}=1"))).join(","));
    let cases = [
        ("build:41=90,42=10", Ok("build: 41=90, 42=10")),
        (" a.example/Build : v1.2 = 90%,\r\n v2=0 ,\r\n", Ok("a.example/Build: v1.2=90, v2=0")),
        ("build:\n  41=9\n  42=1\n", Ok("build: 41=9, 42=1")),
        ("41=90, 42=10", Err("expected a label")),
        ("build:", Err("expected a label")),
        ("build: 41", Err("expected a label")),
        ("build: =1", Err("expected a label")),
        ("build: 41=0.9", Err("whole number")),
        ("build: 41=-1", Err("whole number")),
        ("build: 41=90 42=10", Err("whole number")),
        ("build: 41=1000001", Err("whole number")),
        ("build: 41=1, 41=2", Err("two weights")),
        ("build: 41=0", Err("drain it")),
        ("a b: 41=1", Err("a b")),
        (&nine, Err("more than 8")),
    ];
    for (text, want) in cases {
        match (text.parse::<Split>(), want) {
            (Ok(split), Ok(want)) => assert_eq!(split.to_string(), want),
            (Err(error), Err(want)) => assert!(error.contains(want), "{text}: {error}"),
            (got, _) => panic!("{text}: {got:?}"),
        }
    }
}

/// `A` is for Allocated servers, `N` names the label, and any other letter is a Fleet.
fn selector(letter: char) -> Selector {
    let mut selector = Selector::default();
    selector.labels.match_labels.insert("fleet".into(), letter.into());
    match letter {
        'A' => selector.state = WantedState::Allocated,
        'N' => drop(selector.labels.match_labels.insert("build".into(), "9".into())),
        _ => {}
    }
    selector
}

#[test]
fn the_drawn_build_goes_first_and_the_callers_order_holds() {
    let split: Split = "build: 1=5, 2=80, 3=0, 4=15".parse().unwrap();
    let cases = [("x", "x1 x2 x4"), ("Axy", "A x1 y1 x2 y2 x4 y4"), ("xAN", "x1 x2 x4 A N9")];
    for (letters, want) in cases {
        let narrowed = split.narrow(&Vec::from_iter(letters.chars().map(selector)), split.draw(0.0));
        let word = |it: &Selector| String::from_iter(it.labels.match_labels.values().rev().cloned());
        assert_eq!(Vec::from_iter(narrowed.iter().map(word)).join(" "), want);
    }
    assert_eq!(split.narrow(&vec![selector('x'); MAX_SELECTORS], split.draw(0.5)).len(), MAX_SELECTORS);
}

fn any_split() -> impl Strategy<Value = Split> {
    let weights = prop::collection::vec(prop_oneof![Just(0), 1..10u32, 1..=MAX_WEIGHT], 1..=MAX_BUILDS);
    weights.prop_filter_map("every weight is 0", |weights| {
        let builds = Vec::from_iter(weights.iter().enumerate().map(|(n, weight)| format!("{n}={weight}")));
        format!("build: {}", builds.join(",")).parse().ok()
    })
}

proptest! {
    #![proptest_config(strategies::seeded(128))]

    #[test]
    fn each_build_is_drawn_for_its_share(split in any_split()) {
        prop_assert_eq!(&split.to_string().parse::<Split>().unwrap(), &split);
        let draws = Vec::from_iter((0..=1000).map(|n| split.draw(f64::from(n) / 1000.0)));
        for build in split.builds() {
            let count = draws.iter().filter(|it| **it == build).count() as f64;
            let share = f64::from(build.weight) / f64::from(split.total_weight());
            prop_assert!((count - 1000.0 * share).abs() <= 2.0 && (build.weight > 0 || count == 0.0), "{split}");
        }
    }

    #[test]
    fn a_split_takes_away_only_ready_servers_of_builds_without_weight(
        split in any_split(),
        chance in 0.0..1.0,
        selectors in prop::collection::vec(strategies::selector(), 1..4),
        mut server in strategies::server(),
        build in 0..=MAX_BUILDS,
    ) {
        server.labels.insert("build".into(), build.to_string());
        let matches = |selectors| AllocationRequest { selectors, ..AllocationRequest::any_ready("") }.first_match(&server);
        let is_allowed = WantedState::of(server.state) != Some(WantedState::Ready)
            || split.builds().get(build).is_some_and(|it| it.weight > 0);
        let narrowed = matches(split.narrow(&selectors, split.draw(chance)));
        prop_assert_eq!(narrowed.is_some(), is_allowed && matches(selectors).is_some());
    }
}
