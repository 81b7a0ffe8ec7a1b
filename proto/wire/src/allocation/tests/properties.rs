use muster_model::strategies::{request, seeded};
use proptest::prelude::*;
use proptest::sample::Index;
use prost::Message;
use prost_reflect::DynamicMessage;

use crate::allocation::{REQUEST_NAME, incoming, outgoing, request_from_json};
use crate::generated::{allocation as pb, descriptor};
use crate::json;

fn to_json(message: &pb::AllocationRequest) -> String {
    let mut dynamic = DynamicMessage::new(descriptor(REQUEST_NAME));
    dynamic.transcode_from(message).unwrap();
    json::to_string(&dynamic)
}

fn damage() -> impl Strategy<Value = Vec<u8>> {
    let tokens = r#"{ } [ ] " \ \u \ud800 , : null true -1 1e999 0.5 é "x":"#.split(' ');
    let tokens: Vec<_> = tokens.map(|token| token.as_bytes().to_vec()).collect();
    prop_oneof![4 => prop::sample::select(tokens), 1 => prop::collection::vec(any::<u8>(), 0..3)]
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_request_survives_both_encodings(request in request()) {
        let message = outgoing::request(&request);
        prop_assert_eq!(request_from_json(to_json(&message).as_bytes()), Ok((request.clone(), Vec::new())));
        let decoded = pb::AllocationRequest::decode(message.encode_to_vec().as_slice()).unwrap();
        prop_assert_eq!(incoming::request(decoded), Ok(request));
    }

    #[test]
    fn damaged_json_is_refused_or_gives_a_request_that_can_be_forwarded(
        request in request(),
        edits in prop::collection::vec((any::<Index>(), 0..3_usize, damage()), 24),
    ) {
        let whole = to_json(&outgoing::request(&request)).into_bytes();
        for (at, removed, inserted) in edits {
            let (mut body, start) = (whole.clone(), at.index(whole.len()));
            body.splice(start..whole.len().min(start + removed), inserted);
            match request_from_json(&body) {
                Ok((read, _)) => prop_assert_eq!(incoming::request(outgoing::request(&read)), Ok(read)),
                Err(invalid) => prop_assert!(!invalid.field.is_empty()),
            }
        }
    }
}
