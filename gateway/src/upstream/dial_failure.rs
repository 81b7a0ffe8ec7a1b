//! The kind of a failure to connect. Peers give only its words.

use muster_model::admin_api::DownCause;

/// The first that the words have decides.
const SIGNS: [(&str, DownCause); 12] = [
    ("no agent has linked", DownCause::NoLink),
    ("unknown host", DownCause::UnknownHost),
    ("connection refused", DownCause::ConnectionRefused),
    ("timed out", DownCause::Silent),
    ("rejected our certificate", DownCause::ClientCertificate),
    ("requires a client certificate", DownCause::ClientCertificate),
    ("certificate has the wrong name", DownCause::ServerName),
    ("the server's certificate", DownCause::ServerCertificate),
    ("the server expects TLS", DownCause::Protocol),
    ("does not speak TLS", DownCause::Protocol),
    ("does not speak HTTP/2", DownCause::Protocol),
    ("does not offer HTTP/2", DownCause::Protocol),
];

pub(crate) fn cause_of_dial_failure(words: &str) -> DownCause {
    SIGNS.iter().find(|(sign, _)| words.contains(sign)).map_or(DownCause::Unreachable, |it| it.1)
}

#[cfg(test)]
mod tests {
    use muster_net::DialError;

    use super::*;

    #[test]
    fn each_dial_error_has_its_cause() {
        let cases = [
            (DialError::UnknownHost(String::new()), DownCause::UnknownHost),
            (DialError::Refused, DownCause::ConnectionRefused),
            (DialError::TimedOut(Default::default()), DownCause::Silent),
            (DialError::ExpectsTls, DownCause::Protocol),
            (DialError::NotHttp2, DownCause::Protocol),
            (DialError::Closed, DownCause::Unreachable),
        ];
        for (error, want) in cases {
            assert_eq!(cause_of_dial_failure(&error.to_string()), want, "{error}");
        }
    }
}
