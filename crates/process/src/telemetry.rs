//! Sends spans to an OpenTelemetry collector, by OTLP over gRPC.

use std::time::{Duration, SystemTime};

use http::uri::PathAndQuery;
use muster_model::allocation::FailureKind;
use muster_net::{Address, Channel, ClientSecurity, ClientTls};
use muster_proto::trace::{self, Outcome, Side, Span};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as otlp;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tonic_prost::ProstCodec;

const EXPORT: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
const STANDARD_ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
const MAX_QUEUED: usize = 8192;
const MAX_BATCH: usize = 1024;
const GATHER: Duration = Duration::from_millis(200);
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
        let stop = CancellationToken::new();
        let Some(address) = self.otlp_endpoint.clone().or_else(standard_endpoint) else {
            return Ok(Export { stop, task: None });
        };
        let security = if address.asks_plaintext() {
            ClientSecurity::Plaintext
        } else {
            ClientSecurity::Tls(ClientTls::new(None, &[])?)
        };
        let attributes = attributes([
            ("service.name", Some(service)),
            ("service.version", Some(env!("CARGO_PKG_VERSION"))),
            ("muster.cluster", cluster),
        ]);
        let resource = Resource { attributes, ..Default::default() };
        let collector = Collector { channel: Channel::new(address, security), resource };
        let (queue, spans) = mpsc::channel(MAX_QUEUED);
        trace::record(queue, self.trace_ratio);
        let task = AbortOnDropHandle::new(tokio::spawn(collector.feed(spans, stop.clone())));
        Ok(Export { stop, task: Some(task) })
    }
}

pub struct Export {
    stop: CancellationToken,
    task: Option<AbortOnDropHandle<()>>,
}

impl Export {
    /// Sends what is queued, and ends.
    pub async fn flush(self) {
        self.stop.cancel();
        if let Some(task) = self.task
            && timeout(FLUSH_TIMEOUT, task).await.is_err()
        {
            tracing::warn!("the collector did not take the last spans");
        }
    }
}

struct Collector {
    channel: Channel,
    resource: Resource,
}

impl Collector {
    async fn feed(self, mut spans: mpsc::Receiver<Span>, stop: CancellationToken) {
        let mut is_failing = false;
        loop {
            let mut batch = Vec::new();
            if stop.run_until_cancelled(spans.recv_many(&mut batch, MAX_BATCH)).await.is_none() {
                spans.close();
                if spans.recv_many(&mut batch, MAX_BATCH).await == 0 {
                    return;
                }
            }
            let sent = timeout(EXPORT_TIMEOUT, self.send(batch)).await.unwrap_or_else(|_| {
                self.channel.reset();
                Err(anyhow::anyhow!("no answer"))
            });
            match &sent {
                Ok(()) if is_failing => tracing::info!("the collector takes spans again"),
                Err(cause) if !is_failing => tracing::warn!(%cause, "spans are dropped: the collector fails"),
                _ => {}
            }
            is_failing = sent.is_err();
            if is_failing || spans.len() < MAX_BATCH {
                stop.run_until_cancelled(sleep(GATHER)).await;
            }
        }
    }

    async fn send(&self, batch: Vec<Span>) -> anyhow::Result<()> {
        let mut client = tonic::client::Grpc::new(self.channel.connect().await?);
        let spans = otlp::ScopeSpans {
            scope: Some(InstrumentationScope { name: "muster".into(), ..Default::default() }),
            spans: batch.into_iter().map(encode).collect(),
            ..Default::default()
        };
        let resource_spans = vec![otlp::ResourceSpans {
            resource: Some(self.resource.clone()),
            scope_spans: vec![spans],
            ..Default::default()
        }];
        let request = tonic::Request::new(ExportTraceServiceRequest { resource_spans });
        let codec = ProstCodec::<_, ExportTraceServiceResponse>::default();
        client.ready().await?;
        client.unary(request, PathAndQuery::from_static(EXPORT), codec).await?;
        Ok(())
    }
}

fn encode(span: Span) -> otlp::Span {
    let (outcome, code) = match span.outcome {
        Outcome::Allocated => ("allocated", None),
        Outcome::Refused(kind) => (kind.as_str(), None),
        Outcome::Failed(code) => ("failed", Some(format!("{code:?}"))),
        Outcome::Cancelled => ("cancelled", None),
    };
    // A full cluster is an answer, and no fault.
    let is_error = !matches!(
        span.outcome,
        Outcome::Allocated
            | Outcome::Refused(FailureKind::Full)
            | Outcome::Failed(tonic::Code::ResourceExhausted)
    );
    let kind = match span.side {
        Side::Server => otlp::span::SpanKind::Server,
        Side::Client => otlp::span::SpanKind::Client,
    };
    otlp::Span {
        trace_id: span.context.trace_id.to_be_bytes().into(),
        span_id: span.context.span_id.to_be_bytes().into(),
        parent_span_id: span.parent_id.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
        trace_state: span.context.state,
        name: "allocation.AllocationService/Allocate".into(),
        kind: kind.into(),
        start_time_unix_nano: unix_nanos(span.start),
        end_time_unix_nano: unix_nanos(span.start + span.took),
        attributes: attributes([
            ("muster.outcome", Some(outcome)),
            ("muster.code", code.as_deref()),
            ("muster.endpoint", span.endpoint.as_deref()),
            ("muster.cluster", span.cluster.as_deref()),
        ]),
        status: is_error
            .then(|| otlp::Status { code: otlp::status::StatusCode::Error.into(), message: outcome.into() }),
        ..Default::default()
    }
}

fn unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX)
}

fn attributes<const N: usize>(pairs: [(&str, Option<&str>); N]) -> Vec<KeyValue> {
    let attribute = |(key, text): (&str, Option<&str>)| {
        let value = AnyValue { value: Some(any_value::Value::StringValue(text?.into())) };
        Some(KeyValue { key: key.into(), value: Some(value), ..Default::default() })
    };
    pairs.into_iter().filter_map(attribute).collect()
}
