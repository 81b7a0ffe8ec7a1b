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
}
