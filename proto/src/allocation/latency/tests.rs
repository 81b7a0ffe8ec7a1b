use muster_model::strategies::{damage, seeded};
use proptest::prelude::*;

use super::*;

fn read(lines: &[&str]) -> Result<Option<String>, String> {
    let worst =
        |all: Latencies| Vec::from_iter(all.nearest_first().map(|(name, it)| format!("{name}={}", it.0)));
    Ok(Latencies::read(lines.iter().map(|line| line.as_bytes()))?.map(|all| worst(all).join(" ")))
}

#[test]
fn each_region_gets_its_worst_player_however_it_is_written() {
    let cases: &[(&[&str], _)] = &[
        (&[" ", ";"], None),
        (&["eu=20,us=95; eu=35,us=80"], Some("eu=35 us=95")),
        (&["eu=20,us=95", "us=80,eu=35"], Some("eu=35 us=95")),
        (&[" eu = 19.6 ms ,\tus=7MS, ; US=5,EU=3;;"], Some("us=7 eu=20")),
        (&["eu=20,us=95; eu=35"], Some("eu=35")),
        (&["eu=20; us=35"], Some("")),
        (&["eu=99999999999999999999,us=99999.5"], Some("eu=60000 us=60000")),
    ];
    for (lines, want) in cases {
        assert_eq!(read(lines).unwrap().as_deref(), *want, "{lines:?}");
    }
}

#[test]
fn what_cannot_be_read_or_is_past_a_limit_is_refused_with_its_cause() {
    let regions = |count| String::from_iter((0..count).map(|n| format!("r{n}=1,")));
    let (players, long) = ("a=1;".repeat(MAX_PLAYERS + 1), " ".repeat(MAX_BYTES + 1));
    let cases = [
        ("us=fast", r#"not "us=fast""#),
        ("eu=1, us", r#"not "us""#),
        ("eu, us=1", r#"not "eu""#),
        ("eu=", "expected REGION"),
        ("=1", "expected REGION"),
        ("eu=-1", "expected REGION"),
        ("eu=NaN", "expected REGION"),
        ("eu=1s", "expected REGION"),
        ("eu=1 us=2", "expected REGION"),
        ("é=1", "expected REGION"),
        ("eu=1,us=2,EU=3", "twice"),
        (&regions(MAX_REGIONS + 1), "more than 64 regions"),
        (&players, "more than 256 players"),
        (&long, "longer than"),
    ];
    for (text, want) in cases {
        assert!(read(&[text]).unwrap_err().contains(want), "{text:.40}");
    }
    assert!(read(&[&regions(MAX_REGIONS)]).is_ok() && read(&[&players[4..]]).is_ok());
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_party_gives_the_maximum_of_its_players_and_damage_never_panics(
        players in prop::collection::vec(
            prop::collection::btree_map("[ab]{1,2}", 0..400u16, 1..6).prop_map(Vec::from_iter).prop_shuffle(),
            1..6,
        ),
        separator in ", ?",
        edit in damage("= , ; . ms é"),
    ) {
        let player = |all: &Vec<_>| Vec::from_iter(all.iter().map(|(name, ms)| format!("{name}={ms}"))).join(&separator);
        let text = Vec::from_iter(players.iter().map(player)).join("; ");
        let latencies = Latencies::read([text.as_bytes()].into_iter()).unwrap().unwrap();
        for region in ["a", "b", "aa", "ab", "ba", "bb"] {
            let each = players.iter().map(|all| all.iter().find(|it| it.0 == region).map(|it| Millis(it.1)));
            prop_assert_eq!(latencies.to(region), each.collect::<Option<Vec<_>>>().and_then(|it| it.into_iter().max()));
        }
        if let Ok(Some(read)) = Latencies::read([&edit.to(text.as_bytes())[..]].into_iter()) {
            prop_assert!(read.nearest_first().map(|(_, worst)| worst).is_sorted());
        }
    }
}
