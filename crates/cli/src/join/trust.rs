//! Which certificate the region is to trust for the gateway.

use anyhow::{bail, ensure};
use muster_net::{Caller, Certificate, TrustedClients};

#[derive(Debug, PartialEq)]
pub(super) enum Trust {
    /// It admits the gateway, and takes the place of what earlier runs gave.
    Only(Certificate),
    /// A CA from which the gateway has no certificate yet. What admits the gateway now must stay.
    Ahead(Certificate),
}

/// `chain` is the gateway's, and `trusted` is what earlier runs gave the region.
pub(super) fn choose(
    gateway_ca: Option<Certificate>,
    chain: &[Certificate],
    trusted: &[Certificate],
) -> anyhow::Result<Trust> {
    let admits = |it: &Certificate| {
        let clients = TrustedClients::from_pem("", it.pem().as_bytes());
        clients.is_ok_and(|clients| clients.name_of(&Caller::showing(chain)).is_some())
    };
    Ok(match (gateway_ca, trusted.iter().find(|it| admits(it))) {
        (Some(ca), _) if admits(&ca) => Trust::Only(ca),
        (Some(ca), Some(_)) => Trust::Ahead(ca),
        (Some(_), None) => {
            bail!("the gateway's certificate has expired, or is not a client's of --gateway-ca")
        }
        // A run without the flag must not narrow the trust from a CA to a certificate that will be renewed.
        (None, admitting) => Trust::Only(admitting.unwrap_or(&chain[0]).clone()),
    })
}

/// A self-signed certificate in place of a CA's would be refused as soon as its issuer renewed the Secret.
pub(super) fn check_rotation(present: &Certificate, trusted: &[Certificate]) -> anyhow::Result<()> {
    ensure!(
        trusted.is_empty() || trusted.contains(present),
        "the region does not trust the gateway's certificate itself, as after --gateway-ca; renew the Secret \
         where it was issued, or else first run this without --rotate"
    );
    Ok(())
}
