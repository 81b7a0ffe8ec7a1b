//! Bounds on any incoming message, in either encoding.

use std::time::Duration;

use muster_model::validation::Invalid;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{Kind, MessageDescriptor};

pub(crate) const MAX_BYTES: usize = 4 * 1024 * 1024;
/// Fields, items and entries together. Two bytes can decode to a hundred, so size alone is no bound on memory.
pub(crate) const MAX_VALUES: usize = 100_000;
/// For the calls that carry a name or an id at most.
pub(crate) const MAX_BRIEF_BYTES: usize = 4096;
pub(crate) const MAX_DEPTH: usize = 64;
const BODY_TIME: Duration = Duration::from_secs(10);

pub(crate) fn invalid_body(reason: impl std::fmt::Display) -> Invalid {
    Invalid::new("body", reason)
}

pub(crate) fn too_large(limit: usize) -> Invalid {
    invalid_body(format_args!("is above the limit of {limit} bytes"))
}

pub(crate) fn too_many_values() -> Invalid {
    invalid_body(format_args!("holds more than {MAX_VALUES} values"))
}

pub(crate) async fn in_time<T, E: From<Invalid>>(read: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let late = |_| invalid_body(format_args!("did not arrive within {} s", BODY_TIME.as_secs()));
    tokio::time::timeout(BODY_TIME, read).await.map_err(late)?
}

/// Counts the values of a protobuf message without building them.
pub(crate) fn check_value_count(
    encoded: &[u8],
    descriptor: impl FnOnce() -> MessageDescriptor,
) -> Result<(), Invalid> {
    // Every value takes two bytes or more, so ordinary messages need no look.
    if encoded.len() <= 2 * MAX_VALUES {
        return Ok(());
    }
    let mut values = 0;
    match count_values(encoded, &descriptor(), &mut values) {
        _ if values > MAX_VALUES => Err(too_many_values()),
        None => Err(invalid_body("is not a proto3 message")),
        Some(()) => Ok(()),
    }
}

/// Recurses only as deep as the schema, in which no message contains itself.
pub(crate) fn count_values(mut rest: &[u8], message: &MessageDescriptor, values: &mut usize) -> Option<()> {
    while !rest.is_empty() && *values <= MAX_VALUES {
        let (number, wire_type) = decode_key(&mut rest).ok()?;
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut rest).map(|_| 0).ok()?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::LengthDelimited => usize::try_from(decode_varint(&mut rest).ok()?).ok()?,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        let content = rest.split_off(..length)?;
        *values += usize::from(!message.is_map_entry());
        if let Some(Kind::Message(inner)) = message.get_field(number).map(|field| field.kind()) {
            count_values(content, &inner, values)?;
        }
    }
    Some(())
}
