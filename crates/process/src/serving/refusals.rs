//! How many connections a TLS listener has refused.

use muster_net::{RefusalReason, ServerTls};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounterVec, Opts, Registry};

pub(super) fn register(tls: &ServerTls, registry: &Registry) -> prometheus::Result<()> {
    registry.register(Box::new(RefusalCounts { tls: tls.clone(), described: counters()? }))
}

struct RefusalCounts {
    tls: ServerTls,
    described: IntCounterVec,
}

fn counters() -> prometheus::Result<IntCounterVec> {
    let help = "Failed TLS handshakes. The client was untrusted, expired or had no_certificate, it gave up with a \
        client_alert as when it distrusts the server, or other.";
    IntCounterVec::new(Opts::new("muster_refused_connections_total", help), &["reason"])
}

impl Collector for RefusalCounts {
    fn desc(&self) -> Vec<&Desc> {
        self.described.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Ok(counters) = counters() else { return Vec::new() };
        for reason in RefusalReason::ALL {
            counters.with_label_values(&[reason.as_str()]).inc_by(self.tls.refusals().count(reason));
        }
        counters.collect()
    }
}
