//! The Webhook policy's call.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use muster_kube::root_cause;
use muster_model::resources::{FleetStatus, WebhookRule};
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::time::timeout;
use tower::BoxError;

use crate::store::Object;

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// Most webhooks send the request back, with the Fleet's annotations in it.
const LONGEST_REPLY: usize = 1 << 20;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> =
    LazyLock::new(|| root_store(rustls_native_certs::load_native_certs().certs));

/// `random` becomes the request's UUID.
pub(super) fn review(fleet: &Object, status: &FleetStatus, random: [u8; 16]) -> Value {
    let meta = &fleet.metadata;
    let uid = uuid::Builder::from_random_bytes(random).into_uuid().to_string();
    let mut request = json!({ "uid": uid, "name": meta.name, "namespace": meta.namespace, "status": status });
    for (field, marks) in [("labels", &meta.labels), ("annotations", &meta.annotations)] {
        if let Some(marks) = marks.as_ref().filter(|marks| !marks.is_empty()) {
            request[field] = json!(marks);
        }
    }
    json!({ "request": request, "response": null })
}

/// The replicas wanted, or `None` to leave the Fleet alone. A reason never quotes the URL, which may hold a secret.
pub(super) async fn ask(rule: &WebhookRule, review: &Value) -> Result<Option<i32>, String> {
    let late = |_| format!("the webhook did not answer within {TIME_LIMIT:?}");
    let reply = timeout(TIME_LIMIT, post(rule, review)).await.map_err(late)?;
    let reply = reply.map_err(|error| format!("the webhook call failed: {}", root_cause(&*error)))?;
    read_reply(&reply, &review["request"]["uid"]).map_err(|reason| format!("the webhook's reply {reason}"))
}

async fn post(rule: &WebhookRule, review: &Value) -> Result<Vec<u8>, BoxError> {
    let uri = rule.uri()?;
    let roots = match rule.roots()? {
        _ if uri.scheme_str() == Some("http") => root_store(Vec::new()),
        Some(pem) => root_store(CertificateDer::pem_slice_iter(&pem).flatten().collect()),
        None => SYSTEM_ROOTS.clone(),
    };
    #[allow(deprecated, reason = "ring is the provider that every other connection uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = tls.with_root_certificates(roots).with_no_client_auth();
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1().build();

    let mut request = Request::post(&uri).header(CONTENT_TYPE, "application/json");
    if let Some((user, _)) = uri.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        let user = if user.contains(':') { user.to_owned() } else { format!("{user}:") };
        let user: Vec<u8> = percent_decode_str(&user).collect();
        request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(user)));
    }
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let reply = client.request(request.body(review.to_string())?).await?;
    if reply.status() != StatusCode::OK {
        return Err(format!("its status was {}", reply.status()).into());
    }
    match Limited::new(reply.into_body(), LONGEST_REPLY).collect().await {
        Ok(body) => Ok(body.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => Err("its reply is over 1 MiB".into()),
        Err(error) => Err(error),
    }
}

fn root_store(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    Arc::new(store)
}

/// Keys may be in any case, as Go reads them. Agones' Go type always writes `scale` and `replicas`, even as false
/// and 0, so the lack of one is a mistake.
pub(super) fn read_reply(reply: &[u8], uid: &Value) -> Result<Option<i32>, &'static str> {
    let reply: Value = serde_json::from_slice(reply).map_err(|_| "is not JSON")?;
    let response = field(&reply, "response")?.filter(|it| it.is_object()).ok_or("has no response object")?;
    if field(response, "uid")?.is_some_and(|given| given != "" && given != uid) {
        return Err("has a uid that is not the request's");
    }
    if !field(response, "scale")?.and_then(Value::as_bool).ok_or("must give scale as true or false")? {
        return Ok(None);
    }
    let replicas = field(response, "replicas")?.and_then(Value::as_u64).and_then(|it| it.try_into().ok());
    replicas.map(Some).ok_or("must give replicas as a whole number from 0 to 2147483647")
}

fn field<'a>(object: &'a Value, name: &str) -> Result<Option<&'a Value>, &'static str> {
    let fields = object.as_object().into_iter().flatten();
    let mut values =
        fields.filter(|(key, it)| key.eq_ignore_ascii_case(name) && !it.is_null()).map(|(_, it)| it);
    let first = values.next();
    if values.all(|other| Some(other) == first) { Ok(first) } else { Err("gives two values for one field") }
}
