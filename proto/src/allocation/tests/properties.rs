use muster_model::strategies::{damage, request, seeded};
use proptest::collection::vec;
use proptest::prelude::*;
use prost::Message;
use prost_reflect::{DynamicMessage, Value as Field};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use crate::allocation::{incoming, incoming::REQUEST_NAME, outgoing, request_from_json};
use crate::generated::{allocation as pb, descriptor};
use crate::json;
use crate::limits::count_values;

const JSON_TOKENS: &str = r#"{ } [ ] " \ \u \ud800 , : null true -1 1e999 0.5 é _ "x":"#;
const PROTOBUF_TOKENS: &str = "\0 \x01 \x7f \x0a\0 \x12\0 \x42\0 \x08\x01 \x7b\x7c";

fn to_json(message: &pb::AllocationRequest) -> String {
    let mut dynamic = DynamicMessage::new(descriptor(REQUEST_NAME));
    dynamic.transcode_from(message).unwrap();
    json::to_string(&dynamic)
}

/// The same request in another order and other spellings. Generated map keys and texts are one letter long.
fn respell(value: &Value, chance: &mut StdRng) -> String {
    let name = |name: &str, chance: &mut StdRng| -> String {
        let letter = |letter: char| match chance.random_range(0..6) {
            0 => format!("\\u{:04x}", u32::from(letter)),
            1 if name.len() > 1 => format!("_{letter}"),
            2 if name.len() > 1 => letter.to_ascii_uppercase().into(),
            3 if name.len() > 1 => letter.to_ascii_lowercase().into(),
            _ => letter.into(),
        };
        name.chars().map(letter).collect()
    };
    match value {
        Value::Object(members) => {
            let member = |(key, value): (&String, &Value)| {
                format!("\"{}\" :{}", name(key, chance), respell(value, chance))
            };
            let mut members: Vec<_> = members.iter().map(member).collect();
            members.shuffle(chance);
            format!("{{{}}}", members.join(",\r\n"))
        }
        Value::Array(items) => {
            format!("[ {}]", items.iter().map(|item| respell(item, chance)).collect::<Vec<_>>().join(","))
        }
        Value::String(text) if text.parse::<u8>().is_ok() => {
            format!("{text}{}", ["", ".0", "E+0"][chance.random_range(0..3_usize)])
        }
        Value::String(text) if text.len() > 1 && chance.random() => format!("\"{}\"", text.to_lowercase()),
        other => other.to_string(),
    }
}

fn values_built(field: &Field) -> usize {
    match field {
        Field::Message(message) => 1 + message.fields().map(|(_, field)| values_built(field)).sum::<usize>(),
        Field::List(items) => items.iter().map(values_built).sum(),
        Field::Map(entries) => entries.values().map(values_built).sum(),
        _ => 1,
    }
}

/// As counted beforehand, and as prost-reflect builds them.
fn values(encoded: &[u8]) -> (Option<usize>, Option<usize>) {
    let (mut counted, built) = (0, DynamicMessage::decode(descriptor(REQUEST_NAME), encoded).ok());
    let counted = count_values(encoded, &descriptor(REQUEST_NAME), &mut counted).map(|()| counted);
    (counted, built.map(|message| values_built(&Field::Message(message)) - 1))
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_request_survives_both_encodings_and_any_spelling(request in request(), seed: u64) {
        let message = outgoing::request(&request);
        let plain = to_json(&message);
        let respelt = respell(&serde_json::from_str(&plain).unwrap(), &mut StdRng::seed_from_u64(seed));
        for text in [plain, respelt] {
            prop_assert_eq!(request_from_json(text.as_bytes()), Ok((request.clone(), Vec::new())), "{}", text);
        }
        let decoded = pb::AllocationRequest::decode(message.encode_to_vec().as_slice()).unwrap();
        prop_assert_eq!(incoming::request(decoded), Ok(request));
    }

    #[test]
    fn damaged_json_is_refused_or_read_as_the_stock_mapping_reads_it(
        request in request(),
        edits in vec(damage(JSON_TOKENS), 12),
    ) {
        let whole = to_json(&outgoing::request(&request)).into_bytes();
        for body in edits.iter().map(|edit| edit.to(&whole)) {
            let Ok((read, _)) = request_from_json(&body) else { continue };
            let unmarked = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
            prop_assert!(serde_json::from_slice::<IgnoredAny>(unmarked).is_ok());
            if let Ok(stock) = DynamicMessage::deserialize(descriptor(REQUEST_NAME), &mut Deserializer::from_slice(&body)) {
                prop_assert_eq!(incoming::request(stock.transcode_to().unwrap()), Ok(read.clone()));
            }
            prop_assert_eq!(incoming::request(outgoing::request(&read)), Ok(read));
        }
    }

    #[test]
    fn protobuf_never_builds_more_values_than_were_counted(
        request in request(),
        edits in vec(damage(PROTOBUF_TOKENS), 8),
    ) {
        let whole = outgoing::request(&request).encode_to_vec();
        let (counted, built) = values(&whole);
        prop_assert_eq!(counted, Some(built.unwrap()));
        for encoded in edits.iter().map(|edit| edit.to(&whole)) {
            if let (Some(counted), Some(built)) = values(&encoded) {
                prop_assert!(built <= counted);
            }
            if let Ok(Ok(read)) = pb::AllocationRequest::decode(encoded.as_slice()).map(incoming::request) {
                prop_assert_eq!(incoming::request(outgoing::request(&read)), Ok(read));
            }
        }
    }
}
