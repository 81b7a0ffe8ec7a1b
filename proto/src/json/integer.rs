//! Whole numbers in any of JSON's notations, read exactly.

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum NotInteger {
    #[error("is not a number")]
    Syntax,
    #[error("is not a whole number")]
    Fraction,
    #[error("is out of range")]
    Range,
}

pub(super) fn parse<T: TryFrom<i128>>(text: &str) -> Result<T, NotInteger> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    let (exponent_sign, exponent) = match exponent.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, exponent.strip_prefix('+').unwrap_or(exponent)),
    };
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if ![whole, fraction, exponent].into_iter().all(is_digits) || (whole.len() > 1 && whole.starts_with('0'))
    {
        return Err(NotInteger::Syntax);
    }

    let digits = [whole, fraction].concat();
    let significant = digits.trim_end_matches('0');
    if significant.is_empty() {
        return T::try_from(0).map_err(|_| NotInteger::Range);
    }
    // An exponent too long to parse is as far out of range as the largest that does.
    let exponent = exponent_sign * i128::from(exponent.parse::<u64>().unwrap_or(u64::MAX));
    let zeros = exponent + whole.len() as i128 - significant.len() as i128;
    if zeros < 0 {
        return Err(NotInteger::Fraction);
    }
    let scaled = || {
        let scale = 10_i128.checked_pow(zeros.try_into().ok()?)?;
        T::try_from(sign * significant.parse::<i128>().ok()?.checked_mul(scale)?).ok()
    };
    scaled().ok_or(NotInteger::Range)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::value::RawValue;

    use super::NotInteger::{Fraction, Range, Syntax};
    use super::*;

    #[test]
    fn every_notation_keeps_all_64_bits() {
        let cases = [
            ("-0", Ok(0)),
            ("3.0", Ok(3)),
            ("5E+2", Ok(500)),
            ("1200e-2", Ok(12)),
            ("0.012e3", Ok(12)),
            ("0e999999999999999999999", Ok(0)),
            ("9007199254740993.0", Ok(9_007_199_254_740_993)),
            ("9.223372036854775807e18", Ok(i64::MAX)),
            ("-9223372036854775808", Ok(i64::MIN)),
            ("9223372036854775808", Err(Range)),
            ("1e999999999", Err(Range)),
            ("1e999999999999999999999", Err(Range)),
            ("1e-999999999", Err(Fraction)),
            ("1.5", Err(Fraction)),
            ("1.0000000000000000000001", Err(Fraction)),
        ];
        for (text, want) in cases {
            assert_eq!(parse::<i64>(text), want, "{text}");
        }
        assert_eq!(parse::<u64>("1.8446744073709551615e19"), Ok(u64::MAX));
        assert_eq!(parse::<u64>("-1"), Err(Range));
    }

    #[test]
    fn only_json_numbers_are_numbers() {
        for text in ["", " 1", "1 ", "+1", "01", "0x10", "1.", ".5", "1e", "1e+-1", "--1", "1_0", "NaN", "٣"]
        {
            assert_eq!(parse::<i64>(text), Err(Syntax), "{text}");
        }
    }

    proptest! {
        #![proptest_config(muster_model::strategies::seeded(512))]

        #[test]
        fn the_point_can_stand_anywhere(
            value in prop_oneof![-99..99_i128, any::<i64>().prop_map(i128::from), -(1_i128 << 65)..1 << 65],
            (leading, trailing, point) in (0..45_usize, "0{0,45}1?", any::<prop::sample::Index>()),
        ) {
            let digits = format!("{}{}{trailing}", "0".repeat(leading), value.unsigned_abs());
            let (whole, fraction) = digits.split_at(point.index(digits.len()));
            let whole = Some(whole.trim_start_matches('0')).filter(|it| !it.is_empty()).unwrap_or("0");
            let exponent = fraction.len() as i64 - trailing.len() as i64;
            let text = format!("{}{whole}.{fraction}e{exponent}", if value < 0 { "-" } else { "" });
            let exact = if trailing.ends_with('1') { Err(Fraction) } else { Ok(value) };
            prop_assert_eq!(parse::<i64>(&text), exact.and_then(|it| it.try_into().map_err(|_| Range)), "{}", text);
            prop_assert_eq!(parse::<u64>(&text), exact.and_then(|it| it.try_into().map_err(|_| Range)), "{}", text);
        }

        #[test]
        fn the_syntax_is_that_of_serde_json(text in r"[-+0-2.eE]{0,7}|-?[0-9]{1,25}(\.0{0,3})?([eE][-+]?[0-9]{0,25})?") {
            let read = parse::<i64>(&text);
            prop_assert_eq!(read != Err(Syntax), serde_json::from_str::<&RawValue>(&text).is_ok());
            if let Ok(number) = read {
                prop_assert_eq!(text.parse::<f64>(), Ok(number as f64));
            }
        }
    }
}
