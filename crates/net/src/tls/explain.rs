//! TLS failures in plain words, for logs and dial errors.

use std::io;

use rustls::{AlertDescription as Alert, CertificateError as Certificate, Error};

/// Says why a handshake failed. `peer` is "client" or "server".
pub(crate) fn explain(error: &io::Error, peer: &str) -> String {
    let Some(tls) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) else {
        return match error.kind() {
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe => {
                format!("the {peer} closed the connection during the handshake")
            }
            _ => error.to_string(),
        };
    };
    match tls {
        Error::InvalidCertificate(fault) => format!("the {peer}'s certificate {}", certificate_fault(fault)),
        Error::NoCertificatesPresented => format!("the {peer} sent no certificate"),
        Error::InvalidMessage(_) => format!("the {peer} does not speak TLS; it may be using plaintext"),
        Error::AlertReceived(Alert::CertificateRequired) => {
            format!("the {peer} requires a client certificate")
        }
        Error::AlertReceived(Alert::CertificateExpired) => {
            format!("the {peer} rejected our certificate as expired or not valid yet")
        }
        Error::AlertReceived(
            alert @ (Alert::UnknownCA
            | Alert::BadCertificate
            | Alert::CertificateUnknown
            | Alert::CertificateRevoked
            | Alert::UnsupportedCertificate
            | Alert::DecryptError
            | Alert::AccessDenied),
        ) => format!("the {peer} rejected our certificate ({alert:?})"),
        Error::AlertReceived(Alert::NoApplicationProtocol) => format!("the {peer} does not offer HTTP/2"),
        other => format!("the TLS handshake failed: {other}"),
    }
}

fn certificate_fault(fault: &Certificate) -> String {
    match fault {
        Certificate::UnknownIssuer => "is not trusted: no trusted, unexpired CA signed it".into(),
        Certificate::BadSignature => "is not trusted: its signature does not verify".into(),
        Certificate::Expired | Certificate::ExpiredContext { .. } => "has expired".into(),
        Certificate::NotValidYet | Certificate::NotValidYetContext { .. } => "is not valid yet".into(),
        Certificate::NotValidForName | Certificate::NotValidForNameContext { .. } => {
            format!("has the wrong name: {fault}")
        }
        Certificate::ApplicationVerificationFailure => "is not the one that this replica serves".into(),
        Certificate::Other(reason) => format!("is not trusted: {reason}"),
        other => format!("is not trusted: {other}"),
    }
}
