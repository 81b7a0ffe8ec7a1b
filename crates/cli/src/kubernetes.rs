//! One cluster's API as plain JSON, so that fields of others survive. Errors name the context and the verb.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use muster_kube::{Client, root_cause};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

const CALL_LIMIT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 64 << 20;
pub(crate) const POLICIES: &str = "gameserverallocationpolicies";
/// This and the next are paths of their own.
pub(crate) const VERSION: &str = "version";
pub(crate) const ALLOCATION_API: &str = "apis/allocation.agones.dev/v1";
pub(crate) const ADMISSION: [&str; 4] = [
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
    "validatingadmissionpolicies",
    "validatingadmissionpolicybindings",
];
const PAGE: usize = 500;

pub(crate) struct Cluster {
    pub(crate) context: String,
    client: Client,
}

/// An object, or with an empty name its collection. An empty namespace means all.
#[derive(Clone)]
pub(crate) struct Object {
    resource: &'static str,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// The user's credentials do not allow a call, so waiting will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Forbidden(String);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct NotFound(String);

/// Someone else has written the object since it was read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Conflict(String);

impl Object {
    pub(crate) fn new(resource: &'static str, namespace: &str, name: &str) -> Self {
        Self { resource, namespace: namespace.into(), name: name.into() }
    }

    /// The one that `object` is a copy of.
    pub(crate) fn of(resource: &'static str, object: &Value) -> Self {
        Self::new(resource, text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]))
    }

    fn path(&self, suffix: &str) -> String {
        let group = match self.resource {
            POLICIES => "/apis/multicluster.agones.dev/v1",
            "gameservers" | "gameserversets" | "fleets" => "/apis/agones.dev/v1",
            "fleetautoscalers" => "/apis/autoscaling.agones.dev/v1",
            "deployments" => "/apis/apps/v1",
            "roles" | "rolebindings" | "clusterroles" | "clusterrolebindings" => {
                "/apis/rbac.authorization.k8s.io/v1"
            }
            "leases" => "/apis/coordination.k8s.io/v1",
            "poddisruptionbudgets" => "/apis/policy/v1",
            "apiservices" => "/apis/apiregistration.k8s.io/v1",
            "customresourcedefinitions" => "/apis/apiextensions.k8s.io/v1",
            "servicemonitors" => "/apis/monitoring.coreos.com/v1",
            resource if ADMISSION.contains(&resource) => "/apis/admissionregistration.k8s.io/v1",
            VERSION | ALLOCATION_API => return format!("/{}", self.resource),
            _ => "/api/v1",
        };
        let resource = self.resource.split('/').next().unwrap_or_default();
        let part = |before, text: &str| {
            if text.is_empty() { String::new() } else { format!("{before}{}", escaped(text)) }
        };
        format!(
            "{group}{}/{resource}{}{suffix}",
            part("/namespaces/", &self.namespace),
            part("/", &self.name)
        )
    }
}

impl Cluster {
    pub(crate) async fn connect(kubeconfig: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let (client, context) = muster_kube::connect_to_context(kubeconfig, context).await?;
        Ok(Self { context, client })
    }

    /// The one that this Pod runs in, unless there is a `kubeconfig`.
    pub(crate) async fn own(kubeconfig: Option<&Path>) -> anyhow::Result<Self> {
        Ok(Self { context: "of this Pod".into(), client: muster_kube::connect(kubeconfig).await? })
    }

    pub(crate) async fn find(&self, object: &Object) -> anyhow::Result<Option<Value>> {
        match self.get(object).await {
            Err(error) if error.is::<NotFound>() => Ok(None),
            found => found.map(Some),
        }
    }

    pub(crate) async fn get(&self, object: &Object) -> anyhow::Result<Value> {
        Ok(serde_json::from_str(&self.read(object, "").await?)?)
    }

    /// `suffix` follows the object's name: a subresource, and a query.
    pub(crate) async fn read(&self, object: &Object, suffix: &str) -> anyhow::Result<String> {
        Ok(String::from_utf8_lossy(&self.call("get", object, suffix, None).await?).into_owned())
    }

    pub(crate) async fn list(&self, collection: &Object, selector: &str) -> anyhow::Result<Vec<Value>> {
        let mut all = Vec::new();
        self.visit(collection, &format!("labelSelector={}", escaped(selector)), |item| all.push(item))
            .await?;
        Ok(all)
    }

    /// Nothing, if the cluster has no such kind.
    pub(crate) async fn list_if_known(&self, collection: &Object) -> anyhow::Result<Vec<Value>> {
        match self.list(collection, "").await {
            Err(error) if error.is::<NotFound>() => Ok(Vec::new()),
            all => all,
        }
    }

    /// Holds only a page at a time.
    pub(crate) async fn visit(
        &self,
        collection: &Object,
        query: &str,
        mut visit: impl FnMut(Value),
    ) -> anyhow::Result<()> {
        let mut next = String::new();
        loop {
            let query = format!("?{query}&limit={PAGE}&continue={}", escaped(&next));
            let mut page: Value =
                serde_json::from_slice(&self.call("list", collection, &query, None).await?)?;
            page["items"].as_array_mut().into_iter().flatten().for_each(|item| visit(item.take()));
            next = text(&page["metadata"]["continue"]).into();
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    /// Succeeds too if it is gone already.
    pub(crate) async fn delete(&self, object: &Object) -> anyhow::Result<()> {
        match self.call("delete", object, "", None).await {
            Err(error) if !error.is::<NotFound>() => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates it, or if `body` has a `resourceVersion`, replaces that version.
    pub(crate) async fn save(&self, object: &Object, body: &Value) -> anyhow::Result<()> {
        if body["metadata"]["resourceVersion"].is_null() {
            self.call("create", &Object { name: String::new(), ..object.clone() }, "", Some(body)).await?;
        } else {
            self.call("update", object, "", Some(body)).await?;
        }
        Ok(())
    }

    pub(crate) async fn patch(&self, object: &Object, patch: &Value) -> anyhow::Result<()> {
        self.call("patch", object, "", Some(patch)).await.map(drop)
    }

    pub(crate) async fn call(
        &self,
        verb: &str,
        object: &Object,
        suffix: &str,
        body: Option<&Value>,
    ) -> anyhow::Result<Vec<u8>> {
        let (method, media) = match verb {
            "create" => (Method::POST, "application/json"),
            "update" => (Method::PUT, "application/json"),
            "patch" => (Method::PATCH, "application/merge-patch+json"),
            "apply" => (Method::PATCH, "application/apply-patch+yaml"),
            "delete" => (Method::DELETE, "application/json"),
            _ => (Method::GET, "application/json"),
        };
        let request =
            Request::builder().method(method).uri(object.path(suffix)).header("content-type", media);
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes().into())?;
        let exchange = async {
            let (head, body) =
                self.client.send(request).await.map_err(|error| root_cause(&error))?.into_parts();
            let body =
                Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|error| error.to_string())?;
            Ok((head.status, Vec::from(body.to_bytes())))
        };
        let context = &self.context;
        let failure = |cause| format!("context {context}: cannot {verb} {object}: {cause}");
        let answer = tokio::time::timeout(CALL_LIMIT, exchange).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("no answer in {CALL_LIMIT:?}")));
        let (status, body) = answer.map_err(|cause| anyhow!(failure(cause)))?;
        if status.is_success() {
            return Ok(body);
        }
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let cause = answer["message"].as_str().map_or(status.to_string(), Into::into);
        let lacks_crd = object.resource == POLICIES && answer["details"]["kind"] != "namespaces";
        match status {
            StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED => {
                bail!(Forbidden(format!("context {context} may not {verb} {object}: {cause}")))
            }
            StatusCode::NOT_FOUND if lacks_crd => bail!(NotFound(format!(
                "context {context} does not know {POLICIES}; install the CRDs that `muster crds` prints"
            ))),
            StatusCode::NOT_FOUND => bail!(NotFound(failure(cause))),
            StatusCode::CONFLICT => bail!(Conflict(failure(cause))),
            _ => bail!(failure(cause)),
        }
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.namespace.as_str(), self.name.as_str()) {
            ("", "") => write!(f, "{} in all namespaces", self.resource),
            ("", name) => write!(f, "{} {name}", self.resource),
            (namespace, "") => write!(f, "{} in namespace {namespace}", self.resource),
            (namespace, name) => write!(f, "{} {namespace}/{name}", self.resource),
        }
    }
}

fn escaped(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// One entry of a Secret. An empty one counts as absent, as it does for the gateway.
pub(crate) fn secret_entry(secret: &Value, key: &str) -> anyhow::Result<Option<Vec<u8>>> {
    let bytes =
        BASE64_STANDARD.decode(text(&secret["data"][key])).with_context(|| format!("a Secret's {key}"))?;
    Ok(Some(bytes).filter(|bytes| !bytes.is_empty()))
}
