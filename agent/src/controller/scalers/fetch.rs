//! One HTTP call to the server that a policy names.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use muster_model::resources::WebhookRule;
use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tower::BoxError;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> =
    LazyLock::new(|| root_store(rustls_native_certs::load_native_certs().certs));

/// A POST of `json`, or without it a GET.
pub(super) async fn fetch(
    rule: &WebhookRule,
    json: Option<String>,
    most_mib: usize,
) -> Result<Vec<u8>, BoxError> {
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

    let mut request = match json {
        Some(_) => Request::post(&uri).header(CONTENT_TYPE, "application/json"),
        None => Request::get(&uri),
    };
    if let Some((user, _)) = uri.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        let user = if user.contains(':') { user.to_owned() } else { format!("{user}:") };
        let user: Vec<u8> = percent_decode_str(&user).collect();
        request = request.header(AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(user)));
    }
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let reply = client.request(request.body(json.unwrap_or_default())?).await?;
    if reply.status() != StatusCode::OK {
        return Err(format!("its status was {}", reply.status()).into());
    }
    match Limited::new(reply.into_body(), most_mib << 20).collect().await {
        Ok(body) => Ok(body.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => {
            Err(format!("its reply is over {most_mib} MiB").into())
        }
        Err(error) => Err(error),
    }
}

fn root_store(certificates: Vec<CertificateDer<'static>>) -> Arc<RootCertStore> {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates);
    Arc::new(store)
}
