//! Muster's listeners, connections and files. Nothing here knows of allocation.
//!
//! A [`Listener`] serves an [`axum::Router`] over HTTP/1.1 and HTTP/2, with mutual TLS that reloads from disk.
//! A [`Channel`] keeps one HTTP/2 connection open, by TCP to an [`Address`] or through any [`Connector`].
//! With [`Links`], the server opens that connection.

mod address;
mod admin;
mod bind;
mod dial;
mod link;
pub mod open_files;
mod serve;
#[cfg(test)]
mod tests;
pub mod text_files;
mod tls;

pub use address::{Address, AddressError, EndpointAddress, LinkName};
pub use admin::admin_router;
pub use bind::{bind_tcp, bind_udp};
pub use dial::{Channel, Connection, Connector, DialError, SendError};
pub use link::{LinkDialer, LinkListener, Links};
pub use serve::{BindError, Listener};
pub use tls::{
    Caller, Certificate, CertificateNames, ClientExpiries, ClientIdentity, ClientSecurity, ClientTls, Expiry,
    OpenTls, RefusalReason, Refusals, RefusedClient, Security, ServerTls, TlsError, TlsFiles, TrustedClients,
};
