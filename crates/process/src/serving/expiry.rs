//! When a listener's certificates expire. They are read at each scrape, and so follow reloads.

use std::time::UNIX_EPOCH;

use muster_net::{Expiry, OpenTls, ServerTls};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, Opts, Registry};

const HELP: &str = "When a certificate in use expires: the serving one, that of the api port, or one of the 100 in \
    client_ca that expire first. For a chain it is the first end.";

pub(super) fn register(tls: &ServerTls, registry: &Registry) -> prometheus::Result<()> {
    let (serving, trusting) = (tls.clone(), tls.clone());
    CertificateExpiry::register("serving", move || Vec::from_iter(serving.expiry()), registry)?;
    CertificateExpiry::register("client_ca", move || trusting.client_ca_expiries(), registry)
}

/// For the port that a Kubernetes API server calls.
pub fn register_api_expiry(tls: OpenTls, registry: &Registry) -> prometheus::Result<()> {
    CertificateExpiry::register("api", move || Vec::from_iter(tls.expiry()), registry)
}

struct CertificateExpiry {
    read: Box<dyn Fn() -> Vec<Expiry> + Send + Sync>,
    options: Opts,
    described: GaugeVec,
}

impl CertificateExpiry {
    fn register(
        certificate: &str,
        read: impl Fn() -> Vec<Expiry> + Send + Sync + 'static,
        registry: &Registry,
    ) -> prometheus::Result<()> {
        let options = Opts::new("muster_certificate_expiry_timestamp_seconds", HELP)
            .const_label("certificate", certificate);
        let described = GaugeVec::new(options.clone(), &["subject"])?;
        registry.register(Box::new(Self { read: Box::new(read), options, described }))
    }
}

impl Collector for CertificateExpiry {
    fn desc(&self) -> Vec<&Desc> {
        self.described.desc()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Ok(gauges) = GaugeVec::new(self.options.clone(), &["subject"]) else { return Vec::new() };
        // Of those with one subject, the soonest is set last.
        for expiry in (self.read)().iter().rev() {
            let time = expiry.not_after.duration_since(UNIX_EPOCH).unwrap_or_default();
            gauges.with_label_values(&[&expiry.subject]).set(time.as_secs_f64());
        }
        gauges.collect()
    }
}
