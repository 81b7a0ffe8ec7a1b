//! The status by which an allocator says "no server matches". Agones lets each install choose it.

use std::str::FromStr;

use muster_model::validation::quoted;
use muster_proto::allocation::UnallocatedStatus;
use tonic::Code;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FullCode(pub(crate) Code);

impl Default for FullCode {
    fn default() -> Self {
        Self(Code::ResourceExhausted)
    }
}

/// Takes the HTTP status that Agones was configured with, or the gRPC code by name or number.
impl FromStr for FullCode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().replace('_', "");
        let code = match name.parse() {
            Ok(number @ 0..=16) => Some(Code::from_i32(number)),
            Ok(status @ 100..=599) => Some(sent_by_agones_for(status)),
            _ => (0..=16).map(Code::from_i32).find(|code| format!("{code:?}").eq_ignore_ascii_case(&name)),
        };
        code.map(Self).ok_or_else(|| format!("{} is neither an HTTP status nor a gRPC code", quoted(text)))
    }
}

fn sent_by_agones_for(http_status: i32) -> Code {
    let known = http_status.try_into().ok().and_then(UnallocatedStatus::of);
    if http_status == 200 { Code::Ok } else { known.map_or(Code::ResourceExhausted, |status| status.code) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_a_name_or_a_number_will_do() {
        for text in ["503", "14", "UNAVAILABLE", " Unavailable "] {
            assert_eq!(text.parse(), Ok(FullCode(Code::Unavailable)), "{text}");
        }
        assert_eq!("not_found".parse(), Ok(FullCode(Code::NotFound)));
        assert_eq!("418".parse(), Ok(FullCode::default()));
        for text in ["", "17", "-1", "600", "full"] {
            assert!(text.parse::<FullCode>().is_err(), "{text}");
        }
    }
}
