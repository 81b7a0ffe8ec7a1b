//! Counts and times every call of a Kubernetes client.

use http::{Method, Request, StatusCode};
use kube::Client;
use kube::client::Body;
use prometheus::{HistogramVec, IntCounterVec, Registry};
use tokio::time::Instant;

const RESOURCES: [&str; 8] =
    ["gameservers", "gameserversets", "fleets", "fleetautoscalers", "pods", "nodes", "events", "leases"];

#[derive(Clone)]
pub struct ApiMetrics {
    calls: IntCounterVec,
    durations: HistogramVec,
}

/// Counted when dropped, so that a call which is given up counts too.
struct Call {
    series: ApiMetrics,
    verb: Method,
    endpoint: &'static str,
    start: Instant,
    status: Option<StatusCode>,
}

impl ApiMetrics {
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        Ok(Self {
            calls: prometheus::register_int_counter_vec_with_registry!(
                "agones_k8s_client_http_request_total",
                "Calls to the Kubernetes API. One with no answer has the code <error>.",
                &["verb", "status_code"],
                registry
            )?,
            durations: prometheus::register_histogram_vec_with_registry!(
                "agones_k8s_client_http_request_duration_seconds",
                "Time until the Kubernetes API began to answer. endpoint is a resource such as pods, or other.",
                &["verb", "endpoint"],
                registry
            )?,
        })
    }

    /// The same client, with its calls counted here.
    pub fn metered(&self, client: Client) -> Client {
        let series = self.clone();
        let namespace = client.default_namespace().to_owned();
        let service = tower::service_fn(move |request: Request<Body>| {
            let verb = request.method().clone();
            let endpoint = resource_at(request.uri().path());
            let call = Call { series: series.clone(), verb, endpoint, start: Instant::now(), status: None };
            call.make(client.clone(), request)
        });
        Client::new(service, namespace)
    }
}

impl Call {
    async fn make(mut self, client: Client, request: Request<Body>) -> kube::Result<http::Response<Body>> {
        let response = client.send(request).await?;
        self.status = Some(response.status());
        Ok(response)
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let verb = self.verb.as_str();
        let status = self.status.as_ref().map_or("<error>", StatusCode::as_str);
        self.series.calls.with_label_values(&[verb, status]).inc();
        let duration = self.series.durations.with_label_values(&[verb, self.endpoint]);
        duration.observe(self.start.elapsed().as_secs_f64());
    }
}

fn resource_at(path: &str) -> &'static str {
    let mut parts = path.split('/').skip_while(|part| *part != "v1").skip(1);
    let resource = match parts.next() {
        Some("namespaces") => parts.nth(1),
        first => first,
    };
    RESOURCES.into_iter().find(|known| Some(*known) == resource).unwrap_or("other")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_of_an_object_or_namespace_becomes_an_endpoint() {
        let cases = [
            ("/api/v1/nodes", "nodes"),
            ("/api/v1/namespaces/fleets/pods/nodes/resize", "pods"),
            ("/apis/agones.dev/v1/namespaces/v1/fleets/pods/status", "fleets"),
            ("/api/v1/namespaces/pods", "other"),
            ("/api/v1/namespaces/kube-system/configmaps", "other"),
            ("/version", "other"),
        ];
        for (path, want) in cases {
            assert_eq!(resource_at(path), want, "{path}");
        }
    }
}
