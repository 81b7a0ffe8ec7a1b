//! The GameServerAllocation resource, as an aggregated Kubernetes API serves it.

mod format;
mod read;
mod reply;

use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use http::{HeaderMap, StatusCode, Uri};
use muster_model::allocation::{Failure, FailureKind};
pub use read::request_from_resource;
use serde_json::Value;

use self::format::{API_VERSION, Format};
use self::read::Resource;
use super::admission::admit;
use super::port::{Port, ask};
use super::service::{Reply, Service};
use super::{header_names, headers};

/// Serves `create` on GameServerAllocations, and refuses the other verbs.
///
/// It has no fallback, no discovery and no authentication. `X-Remote-User` only keeps users' idempotency
/// keys apart.
pub fn resource_router(service: Arc<dyn Service>) -> Router {
    let collection = format!("/apis/{API_VERSION}/namespaces/{{namespace}}/gameserverallocations");
    Router::new()
        .route(&collection, post(create).fallback(wrong_verb))
        .route(&format!("{collection}/{{name}}"), get(never_stored).fallback(wrong_verb))
        .route(&format!("/apis/{API_VERSION}/gameserverallocations"), any(wrong_verb))
        .with_state(Port::new(service))
}

/// `kubectl apply` looks for the object first, and creates it only after a 404.
async fn never_stored(headers: HeaderMap) -> Response {
    let status = reply::status(StatusCode::NOT_FOUND, "NotFound", "a GameServerAllocation is never stored");
    Format::accepted(&headers).write(status)
}

async fn wrong_verb(headers: HeaderMap) -> Response {
    let message = "a GameServerAllocation is never stored: it can only be created, in a namespace";
    Format::accepted(&headers).write(reply::status(
        StatusCode::METHOD_NOT_ALLOWED,
        "MethodNotAllowed",
        message,
    ))
}

async fn create(
    State(port): State<Arc<Port>>,
    namespace: Result<Path<String>, PathRejection>,
    request: Request,
) -> Response {
    let (mut parts, body) = request.into_parts();
    let service = &*port.service;
    let mut share = port.budget.share();
    let accepted = Format::accepted(&parts.headers);
    let failed = |reply: Reply, namespace: &str| {
        (reply.headers, accepted.write(reply::outcome(Value::Null, namespace, reply.outcome))).into_response()
    };
    let body = match admit(service, &mut parts, body).await {
        Ok(body) => body,
        Err(refusal) => return failed(*refusal, ""),
    };
    let refuse = |body| {
        service.count_refusal(FailureKind::Invalid);
        accepted.write(body)
    };
    let Ok(Path(namespace)) = namespace else {
        return refuse(reply::status(StatusCode::BAD_REQUEST, "BadRequest", "the namespace is not UTF-8"));
    };
    let Some(format) = Format::sent(&parts.headers) else {
        let message = "the body must be application/json or application/yaml";
        return refuse(reply::status(StatusCode::UNSUPPORTED_MEDIA_TYPE, "UnsupportedMediaType", message));
    };
    let resource = match share.read(&parts.headers, body, 0).await {
        Ok(body) => read::read(&body, format),
        Err(failure) => {
            let mut answering =
                ask(service, share, Err(failure), Vec::new(), parts.headers, parts.extensions);
            return failed(answering.reply().await, &namespace);
        }
    };
    let checked = headers::as_kubernetes_user(&mut parts.headers).and(resource);
    let Resource { object, mut request, mut warnings } = match checked {
        Ok(resource) => resource,
        Err(invalid) => return refuse(reply::invalid(&invalid)),
    };
    if is_strict(&parts.uri) && !warnings.is_empty() {
        let message = format!("fieldValidation is Strict, and reading the object {}", warnings.join("; "));
        return refuse(reply::status(StatusCode::BAD_REQUEST, "BadRequest", &message));
    }
    request.namespace.clone_from(&namespace);

    let (outcome, mut headers) = if is_dry_run(&parts.uri) {
        match header_names::check(&parts.headers, |name| service.maps_header(name)) {
            Ok(skipped) => warnings.extend(skipped),
            Err(invalid) => return refuse(reply::invalid(&invalid)),
        }
        warnings.insert(0, "dry run: the request is valid, and no server was looked for".into());
        let mut headers = HeaderMap::new();
        headers::add_warnings(&mut headers, &warnings);
        (Err(Failure::full()), headers)
    } else {
        let reply = ask(service, share, Ok(request), warnings, parts.headers, parts.extensions).reply().await;
        (reply.outcome, reply.headers)
    };
    headers::use_standard_warnings(&mut headers);
    (headers, accepted.write(reply::outcome(object, &namespace, outcome))).into_response()
}

/// Whatever its value: a misspelt dry run must not take a server.
fn is_dry_run(uri: &Uri) -> bool {
    query(uri).any(|(name, _)| name.eq_ignore_ascii_case("dryRun"))
}

/// kubectl asks for it unless told otherwise.
fn is_strict(uri: &Uri) -> bool {
    query(uri).any(|(name, value)| {
        name.eq_ignore_ascii_case("fieldValidation") && value.eq_ignore_ascii_case("Strict")
    })
}

fn query(uri: &Uri) -> form_urlencoded::Parse<'_> {
    form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
}
