//! Whether the matchmaker's own certificate and CAs are within their dates.

use std::ops::Range;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use muster_model::admin_api::{Problem, Severity};
use muster_net::text_files::read_pem;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::report::problem;
use crate::client::ConnectionArgs;

/// As in the alerts.
const WARNING: SignedDuration = SignedDuration::from_hours(14 * 24);
const ERROR: SignedDuration = SignedDuration::from_hours(2 * 24);

type Validity = Range<Timestamp>;

pub(super) fn check(connection: &ConnectionArgs, now: Timestamp) -> Vec<Problem> {
    let judge = |what: &str, path: &Path, validity: Validity, fix| {
        let (severity, cause) = fault(&validity, now)?;
        Some(problem(severity, format!("{what} {}", path.display()), cause, fix))
    };
    // A chain ends with its first certificate to expire, and a bundle of CAs with its last.
    let certificate = connection.tls_cert().and_then(|path| {
        let validity = validities(path).into_iter().min_by_key(|it| it.end)?;
        judge("client certificate", path, validity, "Renew it, and give the matchmaker the new one")
    });
    let authority = connection.server_ca().and_then(|path| {
        let validity = validities(path).into_iter().max_by_key(|it| (it.start <= now, it.end))?;
        judge("server CA", path, validity, "Add the gateway's next CA to that file, for the matchmaker too")
    });
    certificate.into_iter().chain(authority).collect()
}

/// A file that cannot be read has already failed the client's set-up.
fn validities(path: &Path) -> Vec<Validity> {
    let blocks = read_pem("TLS file", path).ok().and_then(|text| pem::parse_many(text).ok());
    let validity = |block: pem::Pem| {
        let (_, certificate) = X509Certificate::from_der(block.contents()).ok()?;
        let [start, end] = [certificate.validity().not_before, certificate.validity().not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        Some(start..end)
    };
    blocks.into_iter().flatten().filter_map(validity).collect()
}

/// Issuers renew with a third of the lifetime left, so a short-lived certificate is not late before that.
fn fault(validity: &Validity, now: Timestamp) -> Option<(Severity, String)> {
    let [start, end] = [validity.start, validity.end].map(|time| time.strftime("%F %T UTC").to_string());
    let (left, lifetime) = (validity.end.duration_since(now), validity.end.duration_since(validity.start));
    if now < validity.start {
        Some((Severity::Error, format!("it is not valid before {start}")))
    } else if now > validity.end {
        Some((Severity::Error, format!("it expired on {end}")))
    } else if left < WARNING.min(lifetime / 4) {
        let severity = if left < ERROR.min(lifetime / 8) { Severity::Error } else { Severity::Warning };
        Some((severity, format!("it expires soon, on {end}")))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use Severity::{Error, Warning};

    use super::*;

    #[test]
    fn a_certificate_is_late_by_the_alerts_times_or_by_its_own_lifetime() {
        let at = |hours| Timestamp::UNIX_EPOCH + SignedDuration::from_hours(hours);
        let cases = [
            (-2000..400, None),
            (-2000..300, Some((Warning, "expires soon"))),
            (-2000..40, Some((Error, "expires soon"))),
            (-2000..-1, Some((Error, "expired on 1969-12-31 23:00:00 UTC"))),
            (1..2000, Some((Error, "not valid before"))),
            (-16..8, None),
            (-20..4, Some((Warning, "expires soon"))),
        ];
        for (hours, want) in cases {
            let got = fault(&(at(hours.start)..at(hours.end)), at(0));
            assert_eq!(got.as_ref().map(|it| it.0), want.map(|it| it.0), "{hours:?}");
            assert!(got.zip(want).is_none_or(|(got, want)| got.1.contains(want.1)), "{hours:?}");
        }
    }
}
