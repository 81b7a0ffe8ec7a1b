//! The three ways to protect a listener, and how its process calls others.

use super::client::ServerVerifier;
use super::{ClientSecurity, ClientTls, OpenTls, ServerTls};

/// How a listener protects its connections.
#[derive(Clone, Debug)]
pub enum Security {
    /// TLS, for clients with a trusted certificate only.
    Mutual(ServerTls),
    /// TLS, for anyone. A client may show a certificate, for a handler to judge.
    Open(OpenTls),
    /// Plaintext, for anyone.
    Insecure,
}

impl Security {
    pub fn tls(&self) -> Option<&ServerTls> {
        match self {
            Self::Mutual(tls) | Self::Open(OpenTls(tls)) => Some(tls),
            Self::Insecure => None,
        }
    }

    /// How to call a replica that serves the same certificate; see [`ServerTls::accepting_replicas`].
    pub fn for_replicas(&self) -> ClientSecurity {
        let Some(tls) = self.tls() else { return ClientSecurity::Plaintext };
        ClientSecurity::Tls(ClientTls::presenting(tls, b"replica", ServerVerifier::Replica(tls.clone())))
    }

    /// How to call a server of the same installation: with the serving certificate, trusting the client CAs.
    pub fn for_neighbours(&self) -> ClientSecurity {
        let Some(tls) = self.tls() else { return ClientSecurity::Plaintext };
        ClientSecurity::Tls(ClientTls::presenting(tls, b"neighbour", ServerVerifier::Neighbour(tls.clone())))
    }
}
