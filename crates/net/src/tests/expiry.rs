//! Certificates that expire under an open connection.

use std::time::SystemTime;

use super::pki::{Ca, Site, authority, params};
use super::*;

#[tokio::test]
async fn a_client_is_cut_off_when_any_certificate_in_its_chain_expires() {
    let end = SystemTime::now() + Duration::from_secs(5);
    let brief = |name| {
        let mut params = params(name, &[]);
        params.not_after = end.into();
        params
    };
    let site = Site::new();
    let root = Ca::self_signed(authority(brief("root")));
    let listed = Ca::self_signed(brief("listed"));
    site.trust("root.crt", &root.own);
    site.trust("listed.crt", &listed.own);
    let intermediate = site.ca.delegate(authority(brief("team")));
    let mut chained = intermediate.client("a");
    chained.cert += &intermediate.own.cert;
    let server = site.start().await;

    let member_call = call(&server.connect(site.member()).await, "/hold");
    let mut expiring = Vec::new();
    for client in [site.ca.sign(brief("leaf")), chained, root.client("a"), listed.own] {
        let connection = server.connect(client.trusting(&site.ca.own)).await;
        expiring.push((call(&connection, "/hold"), connection));
    }
    server.holding(5).await;
    for (held_call, connection) in expiring {
        assert!(soon(held_call).await.unwrap().is_err());
        assert!(SystemTime::now() >= end);
        assert!(fetch(&connection, "/who").await.is_err());
    }
    server.holding(1).await;
    server.held.release.cancel();
    assert_eq!(soon(member_call).await.unwrap().unwrap(), "released");
}
