//! Kubernetes' API as plain JSON, so that tests see what is stored and can store anything.

use std::path::Path;

use futures::stream::{BoxStream, StreamExt};
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};

use crate::plain_http::Broken;

/// It belongs to the runtime that made it.
#[derive(Clone)]
pub struct Api(pub(crate) kube::Client);

#[derive(Debug)]
pub struct Answer {
    pub status: StatusCode,
    /// Null if it is not JSON.
    pub body: Value,
}

impl Api {
    pub async fn connect(kubeconfig: &Path) -> Self {
        Self::try_connect(kubeconfig).await.unwrap()
    }

    /// For a kubeconfig that someone else wrote.
    pub async fn try_connect(kubeconfig: &Path) -> Result<Self, Broken> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
        config.default_retry = false;
        Ok(Self(config.try_into()?))
    }

    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Answer, kube::Error> {
        let (head, body) = self.0.send(request.map(Into::into)).await?.into_parts();
        let body = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        Ok(Answer { status: head.status, body })
    }

    /// PATCH is a merge patch, and a null `body` is none.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Result<Answer, kube::Error> {
        self.send(json_request(method, path, body)).await
    }

    /// A [`call`](Self::call) that spends no time on parsing the answer.
    pub async fn status_of(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<StatusCode, kube::Error> {
        let (head, body) = self.0.send(json_request(method, path, body).map(Into::into)).await?.into_parts();
        body.collect().await.map(|_| head.status)
    }

    pub async fn get(&self, path: &str) -> Value {
        self.succeed(Method::GET, path, &Value::Null).await
    }

    /// A page that is not JSON, such as `/metrics`.
    pub async fn text(&self, path: &str) -> Result<String, kube::Error> {
        self.0.request_text(Request::get(path).body(Vec::new()).unwrap()).await
    }

    pub async fn create(&self, path: &str, object: &Value) -> Value {
        self.succeed(Method::POST, path, object).await
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Value {
        self.succeed(Method::PATCH, path, patch).await
    }

    pub async fn delete(&self, path: &str) {
        self.succeed(Method::DELETE, path, &Value::Null).await;
    }

    /// Each object of a `v1` kind as it is now, and then after every write.
    pub fn watch(&self, group: &str, kind: &str, namespace: &str) -> BoxStream<'static, Value> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        let api = kube::Api::<DynamicObject>::namespaced_with(self.0.clone(), namespace, &resource);
        let objects = watcher(api, watcher::Config::default()).default_backoff().applied_objects();
        objects.filter_map(async |object| Some(json!(object.ok()?))).boxed()
    }

    async fn succeed(&self, method: Method, path: &str, body: &Value) -> Value {
        let answer = self.call(method.clone(), path, body).await.unwrap();
        assert!(answer.status.is_success(), "{method} {path}: {} {}", answer.status, answer.body);
        answer.body
    }
}

fn json_request(method: Method, path: &str, body: &Value) -> Request<Vec<u8>> {
    let media = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
    Request::builder().method(method).uri(path).header("content-type", media).body(body).unwrap()
}
