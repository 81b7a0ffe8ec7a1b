//! Reads users' YAML and JSON manifests the way kubectl does.
//!
//! Manifests hold private keys, so no error here repeats their text.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::localizer::ExternalMessageSource;
use serde_saphyr::{Error as YamlError, Location, Options, Spanned};

use crate::resources::drop_null_fields;
use crate::validation::Invalid;

/// The most text in one file, and the most that its aliases may expand to.
const MAX_BYTES: usize = 64 << 20;
/// The most keys and values in one file. A policy with its Secret has about 60.
const MAX_NODES: usize = 1_000_000;

/// One Kubernetes object.
#[derive(Debug, Clone, PartialEq)]
pub struct Manifest {
    /// Where the document or list item starts, counting from 1.
    pub line: usize,
    /// A mapping with a `kind`.
    pub object: Value,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ManifestError {
    line: usize,
    cause: String,
}

/// The objects of a file in order, with lists replaced by their items. Null fields are dropped, as an API server
/// drops them.
pub fn parse(text: &str) -> Result<Vec<Manifest>, ManifestError> {
    let mut manifests = parse_with(text, options())?;
    manifests.iter_mut().for_each(|manifest| drop_null_fields(&mut manifest.object));
    Ok(manifests)
}

/// For requests. Nulls stay, since to drop a label would widen its selector, and `on` and `no` are text.
pub fn parse_literally(text: &str) -> Result<Vec<Manifest>, ManifestError> {
    let mut options = options();
    options.strict_booleans = true;
    parse_with(text, options)
}

/// For a file of settings, which is one document and no Kubernetes object. An empty file gives null.
pub fn parse_settings(text: &str) -> Result<Value, ManifestError> {
    let mut options = options();
    options.strict_booleans = true;
    let mut documents = documents(text, options)?.into_iter().filter(|document| !document.value.is_null());
    let settings = documents.next().map(|document| document.value).unwrap_or_default();
    documents.next().map_or(Ok(settings), |second| {
        Err(ManifestError::new(line_of(second.referenced), "expected only one document"))
    })
}

fn documents(text: &str, options: Options) -> Result<Vec<Spanned<Value>>, ManifestError> {
    if text.len() > MAX_BYTES {
        return Err(ManifestError::new(1, format!("the file is larger than {} MiB", MAX_BYTES >> 20)));
    }
    serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| ManifestError::new(error.location().map_or(1, line_of), cause_of(&error)))
}

fn parse_with(text: &str, options: Options) -> Result<Vec<Manifest>, ManifestError> {
    let documents = documents(text, options)?;
    let has_lists = documents.iter().any(|document| is_list(&document.value));
    let mut outlines = if has_lists { outlines(text) } else { Vec::new() }.into_iter();

    let mut manifests = Vec::new();
    for Spanned { value: object, referenced, .. } in documents {
        let document = Manifest { line: line_of(referenced), object };
        flatten(document, &outlines.next().unwrap_or_default(), &mut manifests)?;
    }
    Ok(manifests)
}

impl Manifest {
    pub fn kind(&self) -> &str {
        kind_of(&self.object)
    }

    /// Whether the object is of this kind, in any letter case.
    pub fn is(&self, kind: &str) -> bool {
        self.kind().eq_ignore_ascii_case(kind)
    }

    /// Empty when the object has no name.
    pub fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> Option<&str> {
        self.object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        serde_path_to_error::deserialize(&self.object).map_err(|error| {
            let reason = without_text(error.inner().to_string());
            match error.path().iter().next() {
                Some(_) => Invalid::new(error.path(), reason),
                None => Invalid::new(self.kind(), reason),
            }
        })
    }
}

impl ManifestError {
    fn new(line: usize, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }
}

fn options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_total_scalar_bytes: MAX_BYTES,
            max_nodes: MAX_NODES,
            max_events: 2 * MAX_NODES,
            max_documents: MAX_NODES,
            max_aliases: MAX_NODES,
            max_merge_keys: MAX_NODES,
            // One certificate shared by every policy is many aliases of one anchor.
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Where a document's list items start.
#[derive(Default, Deserialize)]
struct Outline {
    items: Option<Vec<Spanned<IgnoredAny>>>,
}

/// Empty if some document has another shape; items then go by the line of their list.
fn outlines(text: &str) -> Vec<Outline> {
    serde_saphyr::from_multiple_with_options(text, options()).unwrap_or_default()
}

fn flatten(mut manifest: Manifest, outline: &Outline, into: &mut Vec<Manifest>) -> Result<(), ManifestError> {
    if !manifest.object.is_object() {
        return Err(ManifestError::new(
            manifest.line,
            "expected a Kubernetes object: a mapping with a `kind`",
        ));
    }
    if manifest.kind().is_empty() {
        return Err(ManifestError::new(manifest.line, "the object has no `kind`"));
    }
    if !is_list(&manifest.object) {
        into.push(manifest);
        return Ok(());
    }
    let items = match manifest.object["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(ManifestError::new(manifest.line, "the `items` of a list must be a sequence")),
    };
    for (index, mut object) in items.into_iter().enumerate().filter(|(_, item)| !item.is_null()) {
        inherit_type(&mut object, &manifest.object);
        let start = outline.items.as_ref().and_then(|items| items.get(index));
        let line = start.map_or(manifest.line, |item| line_of(item.referenced));
        flatten(Manifest { line, object }, &Outline::default(), into)?;
    }
    Ok(())
}

fn kind_of(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

/// `Secret` for a `SecretList`, and empty for a plain `List`.
fn item_kind(list: &Value) -> Option<&str> {
    let kind = kind_of(list);
    let (item, suffix) = kind.split_at_checked(kind.len().checked_sub("List".len())?)?;
    suffix.eq_ignore_ascii_case("List").then_some(item)
}

/// A kind such as `AllowList` is no list unless it has items.
fn is_list(object: &Value) -> bool {
    item_kind(object).is_some_and(|kind| kind.is_empty() || object.get("items").is_some())
}

/// An API server leaves `kind` and `apiVersion` out of the items of a typed list.
fn inherit_type(item: &mut Value, list: &Value) {
    let kind = item_kind(list).filter(|kind| !kind.is_empty());
    let (Some(item), Some(kind)) = (item.as_object_mut(), kind) else { return };
    item.entry("kind").or_insert_with(|| kind.into());
    if let Some(version) = list.get("apiVersion") {
        item.entry("apiVersion").or_insert_with(|| version.clone());
    }
}

fn line_of(location: Location) -> usize {
    usize::try_from(location.line()).unwrap_or(usize::MAX).max(1)
}

/// The parser's own messages may quote keys and values, so only its fixed ones are passed on.
fn cause_of(error: &YamlError) -> String {
    let cause = match error {
        YamlError::AliasError { error, .. } => return cause_of(error),
        YamlError::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(scan) => match scan.kind() {
                ErrorKind::UnexpectedCharacter { .. } => "a character that YAML does not allow here",
                kind => return format!("not valid YAML: {kind}"),
            },
            _ => "not valid YAML",
        },
        YamlError::DuplicateMappingKey { .. } => "a key appears twice in one mapping; is a `---` missing?",
        YamlError::UnknownAnchor { .. } => "an alias names no anchor of this document",
        YamlError::RecursiveReferencesRequireWeakTypes { .. } => "an alias is inside its own anchor",
        YamlError::MergeValueNotMapOrSeqOfMaps { .. } => "`<<` takes a mapping or a sequence of mappings",
        YamlError::NonFiniteFloat { .. } => "a number is infinite or NaN; quote it if it is text",
        YamlError::InvalidBinaryBase64 { .. } | YamlError::BinaryNotUtf8 { .. } => {
            "a `!!binary` value is not base64 of UTF-8 text"
        }
        YamlError::Budget { breach: BudgetBreach::Depth { .. }, .. } => "values are nested too deeply",
        YamlError::Budget { .. }
        | YamlError::AliasReplayLimitExceeded { .. }
        | YamlError::AliasReplayStackDepthExceeded { .. } => {
            "the file is too large once its aliases are expanded"
        }
        _ => "a key or value has no JSON form",
    };
    cause.to_owned()
}

/// serde quotes a string that it did not expect.
fn without_text(reason: String) -> String {
    let quotes_text = ["invalid type: string", "invalid value: string", "unknown variant"]
        .into_iter()
        .find(|start| reason.starts_with(start));
    match (quotes_text, reason.rsplit_once(", expected ")) {
        (Some(start), Some((_, expected))) => format!("{start}, expected {expected}"),
        _ => reason,
    }
}

#[cfg(test)]
#[path = "manifest_tests.rs"]
mod tests;
