//! The policy selector in a request message, which has no field for expressions.
//!
//! A selector that has some travels whole, as the value of one reserved label. A server that does not know
//! the label selects no policy, where an unknown field would be dropped and select too many.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use muster_model::labels::LabelSelector;
use muster_model::validation::{Invalid, entry};
use prost::Message;

use super::selectors::label_selector;
use crate::generated::resource::PolicySelector;
use crate::generated::{allocation as pb, descriptor};
use crate::limits::check_value_count;

const WHOLE_SELECTOR: &str = "muster.dev/policy-selector";

pub(super) fn pack(selector: PolicySelector) -> pb::LabelSelector {
    if selector.match_expressions.is_empty() {
        return pb::LabelSelector { match_labels: selector.match_labels };
    }
    let packed = STANDARD.encode(selector.encode_to_vec());
    pb::LabelSelector { match_labels: [(WHOLE_SELECTOR.into(), packed)].into() }
}

pub(super) fn unpack(message: pb::LabelSelector) -> Result<LabelSelector, Invalid> {
    let Some(packed) = message.match_labels.get(WHOLE_SELECTOR) else {
        return label_selector(message.match_labels, Vec::new());
    };
    let selector = decode(packed)
        .filter(|selector| message.match_labels.len() == 1 && !selector.match_expressions.is_empty())
        .ok_or_else(|| Invalid::new(entry("matchLabels", WHOLE_SELECTOR), "this key is reserved"))?;
    label_selector(selector.match_labels, selector.match_expressions)
}

fn decode(packed: &str) -> Option<PolicySelector> {
    let bytes = STANDARD.decode(packed).ok()?;
    check_value_count(&bytes, || descriptor("resource.PolicySelector")).ok()?;
    PolicySelector::decode(bytes.as_slice()).ok()
}
