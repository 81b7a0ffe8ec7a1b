//! The resource's names, and the media types that it comes in.

use axum::response::{IntoResponse, Response};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, StatusCode};
use serde_json::Value;

use crate::protocol::json_body;

pub(super) const GROUP: &str = "allocation.agones.dev";
pub(super) const API_VERSION: &str = "allocation.agones.dev/v1";
pub(super) const KIND: &str = "GameServerAllocation";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Json,
    Yaml,
}

impl Format {
    fn named(media_type: &str) -> Option<Self> {
        match media_type.split(';').next()?.trim().to_ascii_lowercase().as_str() {
            "application/json" | "*/*" => Some(Self::Json),
            "application/yaml" => Some(Self::Yaml),
            _ => None,
        }
    }

    pub(super) fn sent(headers: &HeaderMap) -> Option<Self> {
        headers.get(CONTENT_TYPE).map_or(Some(Self::Json), |value| Self::named(value.to_str().ok()?))
    }

    pub(super) fn accepted(headers: &HeaderMap) -> Self {
        let listed = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
        listed.split(',').find_map(Self::named).unwrap_or(Self::Json)
    }

    pub(super) fn write(self, (code, object): (StatusCode, Value)) -> Response {
        match self {
            Self::Json => (code, json_body(object.to_string())).into_response(),
            Self::Yaml => {
                // JSON is YAML too.
                let text = serde_saphyr::to_string(&object).unwrap_or_else(|_| object.to_string());
                (code, [(CONTENT_TYPE, "application/yaml")], text).into_response()
            }
        }
    }
}
