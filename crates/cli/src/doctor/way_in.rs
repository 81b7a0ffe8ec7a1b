//! Whether a matchmaker with these flags can connect to the allocation port.

use jiff::Timestamp;
use muster_model::admin_api::Severity;
use muster_net::DialError;

use super::certificates;
use super::report::{Report, problem};
use crate::client::{Client, ConnectionArgs};

/// Gives a client that has connected.
pub(super) async fn check(connection: &ConnectionArgs, report: &mut Report) -> Option<Client> {
    let subject = format!("allocation port {}", connection.server());
    let client = match connection.client() {
        Ok(client) => client,
        Err(error) => {
            let fix = "Give --tls-cert, --tls-key and --server-ca the PEM files that the matchmaker uses";
            report.problems.push(problem(Severity::Error, subject, format!("{error:#}"), fix));
            return None;
        }
    };
    report.problems.extend(certificates::check(connection, Timestamp::now()));
    if let Err(error) = client.dial().await {
        report.problems.push(problem(Severity::Error, subject, error.to_string(), fix(&error)));
        return None;
    }
    let how = if connection.tls_cert().is_some() { " with this certificate" } else { "" };
    report.checked.push(format!("{} takes connections{how}", connection.server()));
    Some(client)
}

fn fix(error: &DialError) -> &'static str {
    match error {
        DialError::UnknownHost(_) => "Correct the name in --server, or its DNS record",
        DialError::ExpectsTls => "Leave out --insecure, and pass --tls-cert, --tls-key and --server-ca",
        DialError::NotHttp2 => "Give --server the allocation port, and have any proxy before it pass HTTP/2",
        DialError::Handshake(cause) => handshake_fix(cause),
        DialError::Closed => "Read the gateway's log, and check any proxy before it",
        _ => "Check --server, that the gateway runs, and its Service, load balancer and firewall",
    }
}

/// A failed handshake is known only by its words.
fn handshake_fix(cause: &str) -> &'static str {
    const FIXES: [(&str, &str); 8] = [
        ("requires a client certificate", "Pass the matchmaker's --tls-cert and --tls-key"),
        ("our certificate as expired", "Renew the client certificate, or correct the gateway's clock"),
        (
            "rejected our certificate",
            "The gateway does not trust the client certificate: add its CA to the gateway's --client-ca",
        ),
        ("has the wrong name", "Dial a name that the gateway's certificate has, or add this one to it"),
        ("certificate has expired", "Renew the gateway's certificate"),
        (
            "is not valid yet",
            "Correct this machine's clock, or wait until the gateway's certificate is valid",
        ),
        ("is not trusted", "Give --server-ca the CA that signed the gateway's certificate"),
        ("does not speak TLS", "Give --server the allocation port, or pass --insecure if it has no TLS"),
    ];
    let known = FIXES.iter().find(|(words, _)| cause.contains(words));
    known.map_or("Read the gateway's log, and check any proxy before it", |(_, fix)| fix)
}
