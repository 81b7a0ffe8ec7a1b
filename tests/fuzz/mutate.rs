//! Small changes to an input.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const MAX_BYTES: usize = 32 << 10;
/// The edges of the formats, with a space after each.
const TOKENS: &str = "{ } [ ] \" \\ \\u \\ud800 , : ; = ( ) / . - + _ % %2 * ! null true {} [] \"\" \0 \r\n \n \t é İ \u{feff} \u{2028} \
    \u{1f3b2} e E ms s m H Ki Ei \x7f \x01 \x0a\0 \x30\0 ";
const NUMBERS: [&str; 14] = [
    "0",
    "-1",
    "-0",
    "0.5",
    "1e999",
    "1e-32768",
    "255",
    "65536",
    "2147483648",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "340282366920938463463374607431768211456",
];

/// `other` gives pieces to splice in.
pub(crate) fn mutate(input: &[u8], other: &[u8], chance: &mut StdRng) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for _ in 0..[1, 1, 1, 2, 4].choose(chance).copied().unwrap() {
        let start = chance.random_range(0..=bytes.len());
        let end = chance.random_range(start..=bytes.len().min(start + 12));
        let (range, new) = match chance.random_range(0..8) {
            0 => (start..end, Vec::new()),
            1 => (start..end.min(start + 1), vec![chance.random()]),
            2 => (
                start..end.min(start + 1),
                Vec::from_iter(bytes.get(start).map(|it| it ^ (1 << chance.random_range(0..8)))),
            ),
            3 => (start..start, bytes[start..end].repeat(*[1, 2, 70, 1100].choose(chance).unwrap())),
            4 => {
                let from = chance.random_range(0..=other.len());
                (start..end, other[from..chance.random_range(from..=other.len())].to_vec())
            }
            5 | 6 => (number_from(&bytes, start), NUMBERS.choose(chance).unwrap().as_bytes().to_vec()),
            _ => (
                start..start,
                Vec::from_iter(TOKENS.split_terminator(' ')).choose(chance).unwrap().as_bytes().to_vec(),
            ),
        };
        bytes.splice(range, new);
    }
    bytes.truncate(MAX_BYTES);
    bytes
}

/// The next run of digits, or else nothing at `start`.
fn number_from(bytes: &[u8], start: usize) -> std::ops::Range<usize> {
    let first = start + bytes[start..].iter().position(u8::is_ascii_digit).unwrap_or_default();
    first..first + bytes[first..].iter().take_while(|it| it.is_ascii_digit()).count()
}
