//! Admits only the API server, which has already authenticated and authorised the user.

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use futures::StreamExt;
use http::StatusCode;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::runtime::watcher::{Config, Event};
use muster_net::{Caller, TrustedClients};
use tokio::sync::watch;

use super::response::refuse;

const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";
const AUTHORITIES: &str = "requestheader-client-ca-file";
const NAMES: &str = "requestheader-allowed-names";

/// The client certificate by which the API server is known.
pub(super) enum FrontProxy {
    Unread,
    Unknown,
    /// With no names, any certificate of these authorities will do.
    Known {
        authorities: TrustedClients,
        names: Vec<String>,
    },
}

impl FrontProxy {
    fn read(map: Option<ConfigMap>) -> Result<Self, String> {
        let data = map.ok_or("it does not exist")?.data.unwrap_or_default();
        let pem = data.get(AUTHORITIES).ok_or(format!("it has no {AUTHORITIES}"))?;
        let authorities =
            TrustedClients::from_pem(AUTHORITIES, pem.as_bytes()).map_err(|error| error.to_string())?;
        let names = data.get(NAMES).filter(|text| !text.is_empty()).map_or("null", String::as_str);
        let names: Option<_> = serde_json::from_str(names).map_err(|error| format!("{NAMES}: {error}"))?;
        Ok(Self::Known { authorities, names: names.unwrap_or_default() })
    }

    fn refusal(&self, caller: Option<&Caller>) -> Option<Response> {
        let Self::Known { authorities, names } = self else {
            let message = format!("the agent cannot use ConfigMap {NAMESPACE}/{NAME}; its log says why");
            return Some(refuse(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", &message));
        };
        let message = "only the Kubernetes API server may call this, with its front-proxy certificate";
        match caller.and_then(|caller| authorities.name_of(caller)) {
            Some(name) if names.is_empty() || names.contains(&name) => None,
            Some(_) => Some(refuse(StatusCode::FORBIDDEN, "Forbidden", message)),
            None => Some(refuse(StatusCode::UNAUTHORIZED, "Unauthorized", message)),
        }
    }
}

/// Judges each request, and not each connection, so that a change of trust holds at once.
pub(super) async fn guard(
    State(proxy): State<watch::Receiver<FrontProxy>>,
    request: Request,
    next: Next,
) -> Response {
    if let Some(refusal) = proxy.borrow().refusal(request.extensions().get()) {
        return refusal;
    }
    next.run(request).await
}

/// While the watch fails, the identity last read stands.
pub(super) async fn follow(client: kube::Client, proxy: watch::Sender<FrontProxy>) {
    let only_it = Config::default().fields(&format!("metadata.name={NAME}"));
    let mut events = muster_kube::watch(Api::<ConfigMap>::namespaced(client, NAMESPACE), only_it);
    let mut listed = None;
    while let Some(event) = events.next().await {
        let map = match event {
            Ok(Event::Apply(map)) => Some(map),
            Ok(Event::Delete(_)) => None,
            Ok(Event::InitDone) => listed.take(),
            Ok(Event::Init) => {
                listed = None;
                continue;
            }
            Ok(Event::InitApply(map)) => {
                listed = Some(map);
                continue;
            }
            Err(error) => {
                tracing::warn!(%error, "cannot watch ConfigMap {NAMESPACE}/{NAME}");
                if matches!(*proxy.borrow(), FrontProxy::Unread) {
                    proxy.send_replace(FrontProxy::Unknown);
                }
                continue;
            }
        };
        proxy.send_replace(FrontProxy::read(map).unwrap_or_else(|error| {
            tracing::warn!(error, "refusing GameServerAllocations: cannot use ConfigMap {NAMESPACE}/{NAME}");
            FrontProxy::Unknown
        }));
    }
}
