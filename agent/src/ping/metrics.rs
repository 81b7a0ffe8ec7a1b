//! The ping role's metric. Every label value comes from a closed set.

use prometheus::{IntCounterVec, Registry};

#[derive(Debug, Clone, Copy)]
pub(super) enum Protocol {
    Udp,
    Http,
}

/// Why a ping got no ordinary reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    SourceLimit,
    TotalLimit,
    /// No player sends this.
    Invalid,
    /// It may be going round between two echo services.
    Repeated,
    SendFailed,
}

#[derive(Clone)]
pub(super) struct Metrics(IntCounterVec);

impl Metrics {
    pub(super) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let requests = prometheus::register_int_counter_vec_with_registry!(
            "muster_ping_requests_total",
            "Pings over udp or http: answered, source_limit, total_limit, invalid, repeated or send_failed.",
            &["protocol", "result"],
            registry
        )?;
        for protocol in ["udp", "http"] {
            for result in ["answered", "source_limit", "total_limit"] {
                requests.with_label_values(&[protocol, result]);
            }
        }
        Ok(Self(requests))
    }

    pub(super) fn count(&self, protocol: Protocol, outcome: Result<(), Refusal>) {
        let protocol = match protocol {
            Protocol::Udp => "udp",
            Protocol::Http => "http",
        };
        let result = match outcome {
            Ok(()) => "answered",
            Err(Refusal::SourceLimit) => "source_limit",
            Err(Refusal::TotalLimit) => "total_limit",
            Err(Refusal::Invalid) => "invalid",
            Err(Refusal::Repeated) => "repeated",
            Err(Refusal::SendFailed) => "send_failed",
        };
        self.0.with_label_values(&[protocol, result]).inc();
    }
}
