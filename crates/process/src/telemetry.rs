//! The trace flags, and the export of spans to an OpenTelemetry collector by OTLP over gRPC.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::uri::PathAndQuery;
use muster_net::{Address, Channel, ClientSecurity, ClientTls};
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{
    BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracerProvider, SpanData, SpanExporter, SpanLimits,
};
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tonic_prost::ProstCodec;

const EXPORT: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const STANDARD_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const MAX_QUEUED: usize = 8192;
const MAX_BATCH: usize = 1024;
const BATCH_DELAY: Duration = Duration::from_millis(200);
const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Traces")]
pub struct TraceArgs {
    /// Send spans to this OTLP/gRPC collector, such as http://collector:4317
    /// [default: OTEL_EXPORTER_OTLP_ENDPOINT, or none]
    #[arg(long, env = "MUSTER_OTLP_ENDPOINT", value_name = "URL")]
    otlp_endpoint: Option<Address>,
    /// The share to trace of the calls that come without a traceparent, from 0 to 1
    #[arg(long, env = "MUSTER_TRACE_RATIO", value_name = "SHARE", default_value = "1", value_parser = ratio)]
    trace_ratio: f64,
}

fn ratio(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).ok_or("expected a number from 0 to 1")
}

/// Platforms set this for every Pod, so a value that does not suit must not stop the server.
fn standard_endpoint() -> Option<Address> {
    let text = std::env::var(STANDARD_ENDPOINT).ok().filter(|text| !text.trim().is_empty())?;
    text.parse()
        .inspect_err(|_| tracing::warn!("{STANDARD_ENDPOINT} is ignored: expected http[s]://HOST:PORT"))
        .ok()
}

impl TraceArgs {
    /// `cluster` is the one that an agent serves.
    pub fn export(&self, service: &str, cluster: Option<&str>) -> anyhow::Result<Export> {
        let Some(address) = self.otlp_endpoint.clone().or_else(standard_endpoint) else {
            return Ok(Export(None));
        };
        let security = if address.asks_plaintext() {
            ClientSecurity::Plaintext
        } else {
            ClientSecurity::Tls(ClientTls::new(None, &[])?)
        };
        let resource = Resource::builder_empty()
            .with_service_name(service.to_owned())
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_attributes(cluster.map(|name| KeyValue::new("muster.cluster", name.to_owned())))
            .build();
        let collector =
            Collector { channel: Channel::new(address, security), resource, is_failing: false.into() };
        let exporter = Exporter { collector: Arc::new(collector), runtime: Handle::current() };
        // Every setting is given, or the SDK would take it from an `OTEL_` variable.
        let batches = BatchConfigBuilder::default()
            .with_max_queue_size(MAX_QUEUED)
            .with_max_export_batch_size(MAX_BATCH)
            .with_scheduled_delay(BATCH_DELAY);
        let provider = SdkTracerProvider::builder()
            .with_span_processor(BatchSpanProcessor::new(exporter, batches.build()))
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(self.trace_ratio))))
            .with_span_limits(SpanLimits::default())
            .build();
        muster_proto::trace::record(provider.tracer("muster"));
        Ok(Export(Some(provider)))
    }
}

pub struct Export(Option<SdkTracerProvider>);

impl Export {
    /// Sends what is queued, and ends.
    pub async fn flush(self) {
        let Some(provider) = self.0 else { return };
        if !matches!(spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_TIMEOUT)).await, Ok(Ok(())))
        {
            tracing::warn!("the collector did not take the last spans");
        }
    }
}

/// `opentelemetry-otlp` would bring tonic's transport and a TLS set-up of its own, so this uses a [`Channel`].
#[derive(Debug)]
struct Exporter {
    collector: Arc<Collector>,
    /// The SDK exports from a thread of its own, which has no timers or sockets.
    runtime: Handle,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let task = self.runtime.spawn(self.collector.clone().send_or_drop(batch));
        task.await.map_err(|_| OTelSdkError::AlreadyShutdown)
    }
}

#[derive(Debug)]
struct Collector {
    channel: Channel,
    resource: Resource,
    is_failing: AtomicBool,
}

impl Collector {
    /// Warns once for each outage.
    async fn send_or_drop(self: Arc<Self>, batch: Vec<SpanData>) {
        let sent = timeout(EXPORT_TIMEOUT, self.send(batch)).await.unwrap_or_else(|_| {
            self.channel.reset();
            Err(anyhow::anyhow!("no answer"))
        });
        let was_failing = self.is_failing.swap(sent.is_err(), Ordering::Relaxed);
        match sent {
            Ok(()) if was_failing => tracing::info!("the collector takes spans again"),
            Err(cause) if !was_failing => tracing::warn!(%cause, "spans are dropped: the collector fails"),
            _ => {}
        }
    }

    async fn send(&self, batch: Vec<SpanData>) -> anyhow::Result<()> {
        let mut client = tonic::client::Grpc::new(self.channel.connect().await?);
        let resource_spans = group_spans_by_resource_and_scope(batch, &(&self.resource).into());
        let request = tonic::Request::new(ExportTraceServiceRequest { resource_spans });
        let codec = ProstCodec::<_, ExportTraceServiceResponse>::default();
        client.ready().await?;
        client.unary(request, PathAndQuery::from_static(EXPORT), codec).await?;
        Ok(())
    }
}
