//! Feeds mutated inputs to the parsers that Muster has of its own. `tests/run fuzz` goes on for longer.
//!
//! An input that gives a new kind of outcome is kept and mutated further, so the search works its way past each check.

#![allow(clippy::unwrap_used, reason = "in a test's helpers too, a panic is the failure")]

mod annotations;
mod certificates;
mod mutate;
mod requests;

use std::collections::HashSet;
use std::env;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const BRIEF_ROUNDS: usize = 3000;
const MAX_KEPT: usize = 2000;

/// `Err` holds the refusal's words.
type Outcome = Result<(), String>;

fn outcome<T, E: ToString>(result: Result<T, E>) -> Outcome {
    result.map(drop).map_err(|error| error.to_string())
}

/// `parse` must accept each of `seeds`, and panic on nothing.
fn fuzz(seeds: &[impl AsRef<[u8]>], mut parse: impl FnMut(&[u8]) -> Outcome) {
    let time = env::var("MUSTER_FUZZ_TIME").ok().map(|it| humantime::parse_duration(&it).unwrap());
    let seed = env::var("MUSTER_FUZZ_SEED").map_or(0, |it| it.parse().unwrap());
    let (mut chance, start) = (StdRng::seed_from_u64(seed), Instant::now());
    let mut accepted = Vec::from_iter(seeds.iter().map(|it| it.as_ref().to_vec()));
    for input in &accepted {
        assert_eq!(parse(input), Ok(()), "the seed {}", input.escape_ascii());
    }
    let (mut refused, mut kinds, mut passes, mut rounds) = (accepted.clone(), HashSet::new(), 0, 0);
    while time.map_or(rounds < BRIEF_ROUNDS, |time| start.elapsed() < time) {
        // Mostly from those that were accepted, which get furthest.
        let pool = if rounds % 4 == 0 { &refused } else { &accepted };
        let [input, other] = [pool, &accepted].map(|it| it.choose(&mut chance).unwrap());
        let input = mutate::mutate(input, other, &mut chance);
        let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| parse(&input))) else {
            panic!("with MUSTER_FUZZ_SEED={seed}, in round {rounds}: {}", input.escape_ascii());
        };
        (rounds, passes) = (rounds + 1, passes + usize::from(outcome.is_ok()));
        let pool = if outcome.is_ok() { &mut accepted } else { &mut refused };
        let kind = outcome.map(|()| input.len().min(MAX_KEPT) / 4).map_err(|words| kind_of(&words));
        if pool.len() < MAX_KEPT && kinds.insert(kind) {
            pool.push(input);
        }
    }
    println!("{rounds} inputs, {passes} accepted, {} kinds of outcome", kinds.len());
    assert!(0 < passes && passes < rounds, "{passes} of {rounds} were accepted, so little was tried");
}

/// For a parser of text.
fn fuzz_text(seeds: &[&str], mut parse: impl FnMut(&str) -> Outcome) {
    fuzz(seeds, |input| parse(&String::from_utf8_lossy(input)));
}

/// A refusal without what it quotes of the input.
fn kind_of(words: &str) -> String {
    words.split('"').step_by(2).flat_map(str::chars).filter(char::is_ascii_alphabetic).take(80).collect()
}
