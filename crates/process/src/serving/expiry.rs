//! When the serving certificate expires. It is read at each scrape, and so follows reloads.

use std::time::UNIX_EPOCH;

use muster_net::ServerTls;
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{Gauge, Opts};

pub(super) struct CertificateExpiry {
    tls: ServerTls,
    gauge: Gauge,
}

impl CertificateExpiry {
    pub(super) fn of(tls: ServerTls) -> prometheus::Result<Self> {
        let options =
            Opts::new("muster_certificate_expiry_timestamp_seconds", "When the certificate in use expires.");
        Ok(Self { tls, gauge: Gauge::with_opts(options.const_label("certificate", "serving"))? })
    }
}

impl Collector for CertificateExpiry {
    fn desc(&self) -> Vec<&Desc> {
        self.gauge.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        self.gauge.set(self.tls.expires_at().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64());
        self.gauge.collect()
    }
}
