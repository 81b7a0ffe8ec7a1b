//! Certificates: reading them, deciding whom to trust, and the settings for both ends of a connection.

mod caller;
mod certificate;
mod client;
mod client_trust;
mod expiry;
mod explain;
mod files;
mod identity;
mod open;
mod pem;
mod refusals;
mod security;
mod server;
mod server_context;
mod signature;
mod trust;

use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;

pub use caller::Caller;
pub use certificate::Certificate;
pub use client::{ClientIdentity, ClientSecurity, ClientTls};
pub(crate) use client_trust::{ClientTrust, TrustChange};
pub use expiry::{ClientExpiries, Expiry};
pub(crate) use explain::explain;
pub use files::TlsFiles;
pub(crate) use identity::KeyHash;
pub use open::{OpenTls, TrustedClients};
pub(crate) use refusals::Refusal;
pub use refusals::{CertificateNames, RefusalReason, Refusals, RefusedClient};
pub use security::Security;
pub use server::ServerTls;

/// Passed explicitly everywhere, so nothing depends on a process-wide default.
#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is the provider that kube uses too")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

/// A certificate, key or CA that cannot be used. The message never quotes their contents.
pub type TlsError = crate::text_files::FileError;
