//! A GameServerAllocation to the validated model.

use std::borrow::Cow;

use muster_model::request::AllocationRequest;
use muster_model::validation::{Invalid, quoted};
use serde_json::Value;

use super::format::{API_VERSION, Format, KIND};
use crate::allocation::{incoming, misplaced, policies};
use crate::generated::resource::{GameServerAllocation, Spec};
use crate::generated::{allocation as pb, descriptor};
use crate::json::{Reader, object_in};
use crate::limits::{MAX_BYTES, MAX_DEPTH, MAX_VALUES, invalid_body};

const REQUIRED_ENUMS: &[&str] = &["allocation.Priority.type", "allocation.LabelMatchExpressions.operator"];

/// The request message's name for a field, and the resource's.
const SPELLINGS: [(&str, &str); 3] = [
    ("gameServerSelectors", "selectors"),
    ("preferredGameServerSelectors", "preferred"),
    ("requiredGameServerSelector", "required"),
];

pub(super) struct Resource {
    /// As it was sent.
    pub(super) object: Value,
    pub(super) request: AllocationRequest,
    pub(super) warnings: Vec<String>,
}

/// Reads and validates a GameServerAllocation, in the namespace of its metadata if it has one. The warnings
/// name what was skipped.
pub fn request_from_resource(json: &[u8]) -> Result<(AllocationRequest, Vec<String>), Invalid> {
    read(json, Format::Json).map(|resource| (resource.request, resource.warnings))
}

pub(super) fn read(body: &[u8], format: Format) -> Result<Resource, Invalid> {
    let body = muster_net::text_files::without_bom(body);
    let json = match format {
        Format::Json => Cow::Borrowed(body),
        Format::Yaml => Cow::Owned(yaml_to_json(body)?.into_bytes()),
    };
    let object = object_in(&json)?;
    let mut reader = Reader::for_kubernetes(REQUIRED_ENUMS).guarded_by(misplaced::refusal);
    let message = reader.read(&json, descriptor("resource.GameServerAllocation"))?;
    let resource: GameServerAllocation = message.transcode_to().map_err(invalid_body)?;
    for (field, given, wanted) in
        [("apiVersion", &resource.api_version, API_VERSION), ("kind", &resource.kind, KIND)]
    {
        if !given.is_empty() && given != wanted {
            return Err(Invalid::new(field, format_args!("must be {wanted}, not {}", quoted(given))));
        }
    }
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    let request =
        incoming::request(to_message(resource.spec.unwrap_or_default(), namespace)).map_err(respell)?;
    Ok(Resource { object, request, warnings: reader.into_warnings() })
}

fn yaml_to_json(body: &[u8]) -> Result<String, Invalid> {
    let text = str::from_utf8(body).map_err(|_| invalid_body("is not UTF-8 text"))?;
    let options = serde_saphyr::options! {
        // `on` and `no` are likelier to be label values than booleans.
        strict_booleans: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_total_scalar_bytes: MAX_BYTES,
            // A key is a node too.
            max_nodes: 2 * MAX_VALUES,
            max_depth: MAX_DEPTH,
        },
    };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
            invalid_body(format_args!("cannot be read as YAML: {}", quoted(&error.to_string())))
        })?;
    documents.retain(|document| !document.is_null());
    match documents.as_slice() {
        [only] => Ok(only.to_string()),
        others => Err(invalid_body(format_args!("holds {} documents, and a request is one", others.len()))),
    }
}

fn to_message(spec: Spec, namespace: &str) -> pb::AllocationRequest {
    pb::AllocationRequest {
        namespace: namespace.into(),
        multi_cluster_setting: spec.multi_cluster_setting.map(|setting| pb::MultiClusterSetting {
            enabled: setting.enabled,
            policy_selector: setting.policy_selector.map(policies::pack),
        }),
        game_server_selectors: spec.selectors,
        preferred_game_server_selectors: spec.preferred,
        required_game_server_selector: spec.required,
        scheduling: spec.scheduling,
        priorities: spec.priorities,
        metadata: spec.metadata,
        meta_patch: None,
        counters: spec.counters,
        lists: spec.lists,
    }
}

/// Turns a path in the request message into one in the resource.
pub(super) fn respell(Invalid { field, reason, cause }: Invalid) -> Invalid {
    let renamed = SPELLINGS.iter().find_map(|(from, to)| Some(format!("{to}{}", field.strip_prefix(from)?)));
    Invalid { field: renamed.unwrap_or(field), reason, cause }.within("spec")
}
