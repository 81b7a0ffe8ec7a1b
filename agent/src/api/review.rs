//! `POST /mutate` and `POST /validate`, which speak AdmissionReview v1.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use muster_model::validation::Invalid;
use serde::Deserialize;
use serde_json::{Value, json};

use super::body::{BodyReader, ReadError};
use super::object::Kind;
use super::response::{failure, json_response, refuse};
use super::validate::Rules;
use super::{annotations, mutate, pod_fields};
use crate::runtime::pass_ports_through;

const MAX_CAUSES: usize = 100;
const GROUPS: [&str; 2] = ["agones.dev", "autoscaling.agones.dev"];

struct Webhooks {
    rules: Rules,
    reader: BodyReader,
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: GroupKind,
    sub_resource: Option<String>,
    #[serde(default)]
    object: Value,
    old_object: Option<Value>,
}

#[derive(Deserialize)]
struct GroupKind {
    group: String,
    kind: String,
}

pub(super) fn router(rules: Rules) -> Router {
    let hook = |decide| post(move |State(hooks), body| answer(hooks, body, decide));
    Router::new()
        .route("/mutate", hook(mutation as Decide))
        .route("/validate", hook(validation))
        .with_state(Arc::new(Webhooks { rules, reader: BodyReader::default() }))
}

/// `None` lets the write pass as it is.
type Decide = fn(&Rules, &Request) -> Option<Value>;

async fn answer(hooks: Arc<Webhooks>, body: Body, decide: Decide) -> Response {
    let request = match hooks.reader.read(body).await {
        Ok(body) => parse(&body),
        Err(why @ ReadError::Shed) => {
            return refuse(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests", &why.to_string());
        }
        Err(why) => Err(why.to_string()),
    };
    let request = match request {
        Ok(request) => request,
        Err(why) => return refuse(StatusCode::BAD_REQUEST, "BadRequest", &why),
    };
    let mut response = decide(&hooks.rules, &request).unwrap_or(json!({ "allowed": true }));
    response["uid"] = request.uid.into();
    json_response(
        &json!({ "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response }),
    )
}

fn parse(body: &[u8]) -> Result<Request, String> {
    muster_proto::check_json_limits(body).map_err(|error| error.to_string())?;
    let review = serde_json::from_slice::<Review>(body);
    review
        .map(|review| review.request)
        .map_err(|error| format!("not an AdmissionReview: {:.200}", error.to_string()))
}

impl Request {
    /// `None` for a write that passes unseen, however widely the webhooks are registered.
    fn reviewed_kind(&self) -> Option<Kind> {
        let kind = Kind::deserialize(json!(self.kind.kind)).ok()?;
        let is_terminating = !self.object["metadata"]["deletionTimestamp"].is_null();
        let is_exempt = self.old_object.as_ref().is_some_and(|old| {
            is_terminating
                || kind == Kind::GameServer && old["spec"]["template"] == self.object["spec"]["template"]
        });
        let is_main_resource =
            self.object.is_object() && self.sub_resource.as_deref().is_none_or(str::is_empty);
        (GROUPS.contains(&self.kind.group.as_str()) && is_main_resource && !is_exempt).then_some(kind)
    }

    fn invalid(&self, faults: &[Invalid]) -> Value {
        let GroupKind { group, kind } = &self.kind;
        let name = self.object["metadata"]["name"].as_str().unwrap_or_default();
        let faults = faults.iter().take(MAX_CAUSES);
        let list =
            faults.clone().map(|it| format!("{}: {}", it.field, it.message())).collect::<Vec<_>>().join("; ");
        let message = format!("{kind}.{group} {name:?} is invalid: {list}");
        let cause = |fault: &Invalid| json!({ "reason": fault.cause.reason(), "field": fault.field, "message": fault.message() });
        let causes: Vec<_> = faults.map(cause).collect();
        let mut status = failure(StatusCode::UNPROCESSABLE_ENTITY, "Invalid", &message);
        status["details"] = json!({ "group": group, "kind": kind, "name": name, "causes": causes });
        status
    }
}

fn mutation(_: &Rules, request: &Request) -> Option<Value> {
    let patch = if request.kind.group.is_empty() && request.kind.kind == "Pod" {
        let mut pod = request.object.clone();
        pass_ports_through(&mut pod);
        json_patch::diff(&request.object, &pod)
    } else {
        let kind = request
            .reviewed_kind()
            .filter(|kind| *kind != Kind::GameServer || request.old_object.is_none())?;
        mutate::patch(kind, &request.object)
    };
    let encoded = BASE64_STANDARD.encode(json!(patch).to_string());
    (!patch.is_empty()).then(|| json!({ "allowed": true, "patchType": "JSONPatch", "patch": encoded }))
}

fn validation(rules: &Rules, request: &Request) -> Option<Value> {
    let kind = request.reviewed_kind()?;
    let object = &request.object;
    let old = request.old_object.as_ref();
    let faults = rules.new_faults(kind, object, old);
    let status = (!faults.is_empty()).then(|| request.invalid(&faults));
    let warnings =
        [annotations::warnings(kind, object, old), pod_fields::warnings(kind, object, old)].concat();
    Some(json!({ "allowed": status.is_none(), "status": status, "warnings": warnings }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_review_of_too_many_values_is_refused_before_it_is_built() {
        let review = |items: usize| {
            let kind = json!({ "group": "agones.dev", "kind": "Fleet" });
            let request = json!({ "uid": "1", "kind": kind, "object": { "items": vec![0; items] } });
            parse(json!({ "request": request }).to_string().as_bytes())
        };
        assert_eq!(review(99_000).err(), None);
        assert!(review(100_000).is_err_and(|why| why.contains("100000 values")));
    }
}
