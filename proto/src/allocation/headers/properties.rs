use muster_model::attempt::{AttemptId, Keyed, Scope};
use muster_model::strategies::{damage, seeded};
use proptest::option;
use proptest::prelude::*;

use super::*;

fn attempt() -> impl Strategy<Value = Attempt> {
    let digest = || any::<[u8; 12]>().prop_map(|bytes| Digest::from_bytes(&bytes).unwrap());
    let key = (digest(), digest(), any::<bool>()).prop_map(|(key, request, replay_only)| Keyed {
        key,
        issuer: None,
        request,
        replay_only,
    });
    (any::<[u8; 16]>(), option::of(key), option::of(digest().prop_map(Scope)))
        .prop_map(|(id, key, forwarded_for)| Attempt { key, forwarded_for, ..Attempt::new(AttemptId(id)) })
}

fn read_attempt(header: (HeaderName, HeaderValue)) -> Result<Option<Attempt>, Invalid> {
    take_attempt(&mut HeaderMap::from_iter([header]))
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_timeout_is_up_to_eight_digits_and_a_unit(
        digits in "[0-9]{0,9}",
        unit in "[HMSmuns]",
        edit in damage("+ - . 9 S é"),
    ) {
        let units = [("n", 1), ("u", 1000), ("m", 1000), ("S", 1000), ("M", 60), ("H", 60)];
        let whole = (digits + &unit).into_bytes();
        for bytes in [edit.to(&whole), whole] {
            let (text, mut nanos) = (String::from_utf8_lossy(&bytes), 1_u128);
            let want = units.into_iter().find_map(|(unit, factor)| {
                nanos *= factor;
                let count = text.strip_suffix(unit).filter(|it| it.len() <= 8 && !it.starts_with('+'))?;
                Some(count.parse::<u128>().ok()? * nanos)
            });
            prop_assert_eq!(parse_timeout(&bytes).map(|it| it.as_nanos()), want, "{}", text);
        }
    }

    #[test]
    fn an_attempt_survives_and_a_damaged_one_is_never_taken_for_none(attempt in attempt(), edit in damage("= A / + - ,")) {
        let (name, value) = attempt_header(&attempt);
        prop_assert_eq!(read_attempt((name.clone(), value.clone())), Ok(Some(attempt.clone())));
        let inside = BinaryMetadataValue::from_bytes(&edit.to(&attempt_to_bytes(&attempt)));
        for bytes in [edit.to(value.as_bytes()), inside.as_encoded_bytes().to_vec()] {
            if let Ok(Ok(read)) = HeaderValue::from_bytes(&bytes).map(|value| read_attempt((name.clone(), value))) {
                prop_assert_eq!(read_attempt(attempt_header(read.as_ref().unwrap())), Ok(read));
            }
        }
    }
}
