//! Protobuf's JSON form as Agones' REST APIs speak it, driven by message descriptors.
//!
//! It is written by hand, since the stock mapping differs where it matters: that reads `3.0` through a
//! float, matches names exactly, cannot say which fields it skipped, and leaves unset messages out.

mod derived;
mod integer;
mod path;
mod read;
mod syntax;
mod write;

pub(crate) use derived::{from_body, int64, string_or_number};
use prost_reflect::{FieldDescriptor, MessageDescriptor};
pub(crate) use read::Reader;
pub use syntax::check_json_limits;
pub(crate) use syntax::object_in;
pub(crate) use write::{to_json, to_string};

/// The one field of a wrapper such as `google.protobuf.Int64Value`, whose JSON form is that field's.
fn wrapped_field(message: &MessageDescriptor) -> Option<FieldDescriptor> {
    let is_wrapper = message.parent_file().name() == "google/protobuf/wrappers.proto";
    is_wrapper.then(|| message.get_field(1)).flatten()
}
