//! How the client commands reach a gateway or an agent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use clap::builder::BoolishValueParser;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use muster_net::text_files::read_pem;
use muster_net::{Address, Channel, ClientIdentity, ClientSecurity, ClientTls, Connection, DialError};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tonic::Code;
use tonic::codegen::Service;

use crate::output::printable;

/// Where `muster dev` listens.
pub(crate) const DEFAULT_SERVER: &str = "127.0.0.1:9350";
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REPLY_BYTES: usize = 32 << 20;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Connection")]
pub(crate) struct ConnectionArgs {
    /// The gateway or agent. The default is `muster dev`, in plaintext
    #[arg(long, env = "MUSTER_SERVER", value_name = "ADDR", default_value = DEFAULT_SERVER)]
    server: Address,
    /// Client certificate (PEM)
    #[arg(long, env = "MUSTER_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Client key (PEM)
    #[arg(
        long,
        env = "MUSTER_TLS_KEY",
        value_name = "FILE",
        allow_hyphen_values = true,
        hide_env_values = true,
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// CAs to trust for the server (PEM), in place of the system's
    #[arg(long, env = "MUSTER_SERVER_CA", value_name = "FILE")]
    server_ca: Option<PathBuf>,
    /// Connect without TLS
    #[arg(long, env = "MUSTER_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
}

impl ConnectionArgs {
    /// Reads the TLS files, but does not dial.
    pub(crate) fn client(&self) -> anyhow::Result<Client> {
        let security = if self.is_plaintext()? { ClientSecurity::Plaintext } else { self.tls()? };
        Ok(Client { channel: Channel::new(self.server.clone(), security), server: self.server.clone() })
    }

    /// Calls one of the routes that only `muster dev` has.
    pub(crate) async fn post(&self, path: &str) -> anyhow::Result<StatusCode> {
        Ok(self.call(Method::POST, path).await?.0)
    }

    pub(crate) async fn call(&self, method: Method, path: &str) -> anyhow::Result<(StatusCode, Bytes)> {
        self.client()?.call(method, path).await
    }

    pub(crate) fn server(&self) -> &Address {
        &self.server
    }

    pub(crate) fn tls_cert(&self) -> Option<&Path> {
        self.tls_cert.as_deref()
    }

    pub(crate) fn server_ca(&self) -> Option<&Path> {
        self.server_ca.as_deref()
    }

    /// With TLS, the default address is a tunnel to something else.
    pub(crate) fn is_dev(&self) -> bool {
        is_default(&self.server) && self.is_plaintext().unwrap_or(false)
    }

    fn is_plaintext(&self) -> anyhow::Result<bool> {
        let has_tls_files = self.tls_cert.is_some() || self.server_ca.is_some();
        if self.insecure && has_tls_files {
            bail!("--insecure cannot be used with --tls-cert, --tls-key or --server-ca");
        }
        let is_plaintext = self.insecure || (is_default(&self.server) && !has_tls_files);
        if self.server.asks_plaintext() && !is_plaintext {
            bail!("an http:// address needs --insecure, and no TLS flags");
        }
        Ok(is_plaintext)
    }

    fn tls(&self) -> anyhow::Result<ClientSecurity> {
        let files = [&self.tls_cert, &self.tls_key, &self.server_ca].map(Option::as_deref);
        let [cert, key, ca] = files.map(|path| path.map(|path| read_pem("TLS file", path)).transpose());
        let (cert, key, ca) = (cert?, key?, ca?);
        let identity = cert.as_deref().zip(key.as_deref()).map(|(cert, key)| ClientIdentity { cert, key });
        let tls = ClientTls::new(identity, ca.as_deref().as_slice()).with_context(|| {
            let names: Vec<_> = files.iter().flatten().map(|path| path.display().to_string()).collect();
            match names.as_slice() {
                [] => "cannot set up TLS".into(),
                names => format!("cannot set up TLS from {}", names.join(", ")),
            }
        })?;
        Ok(ClientSecurity::Tls(tls))
    }
}

pub(crate) struct Client {
    channel: Channel,
    server: Address,
}

/// Why a gateway's route gave no JSON.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GetError {
    #[error(
        "the server does not have this route: --server must be a Muster gateway, of this version or later"
    )]
    NoSuchRoute,
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    #[error("{0:#}")]
    Failed(anyhow::Error),
}

impl Client {
    pub(crate) async fn dial(&self) -> Result<Connection, DialError> {
        self.channel.connect().await
    }

    /// Empty parameters are left out.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        parameters: &[(&str, String)],
    ) -> Result<T, GetError> {
        let given = parameters.iter().filter(|(_, value)| !value.is_empty());
        let pairs =
            given.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)));
        let path = format!("{route}?{}", Vec::from_iter(pairs).join("&"));
        let (status, body) = self.call(Method::GET, &path).await.map_err(GetError::Failed)?;
        read_reply(status, &body)
    }

    async fn call(&self, method: Method, path: &str) -> anyhow::Result<(StatusCode, Bytes)> {
        let request = Request::builder().method(method).uri(path).body(tonic::body::Body::empty())?;
        let mut connection = self.connect().await?;
        let exchange = async {
            let (head, body) = connection.call(request).await?.into_parts();
            let body =
                Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
            anyhow::Ok((head.status, body.to_bytes()))
        };
        tokio::time::timeout(CALL_TIMEOUT, exchange).await.context("the server does not answer")?
    }

    pub(crate) async fn connect(&self) -> anyhow::Result<Connection> {
        self.dial().await.map_err(|error| {
            let hint = if is_default(&self.server) {
                "; start `muster dev`, or pass --server"
            } else if error.to_string().contains("does not speak TLS") {
                "; pass --insecure for plaintext"
            } else {
                ""
            };
            anyhow!("cannot reach {}: {error}{hint}", self.server)
        })
    }
}

fn read_reply<T: DeserializeOwned>(status: StatusCode, body: &[u8]) -> Result<T, GetError> {
    if status == StatusCode::OK {
        return serde_json::from_slice(body).map_err(|_| GetError::NoSuchRoute);
    }
    let error: Value = serde_json::from_slice(body).unwrap_or_default();
    // A namespace without policies is a 404 too, with a code of its own.
    let is_routes_own = error["code"].as_i64().is_some_and(|code| code != Code::NotFound as i64);
    match status {
        // A server that has only gRPC gives the last two.
        StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED | StatusCode::UNSUPPORTED_MEDIA_TYPE
            if !is_routes_own =>
        {
            Err(GetError::NoSuchRoute)
        }
        status => {
            let message =
                error["message"].as_str().map_or_else(|| format!("the server answered {status}"), printable);
            Err(GetError::Refused { status, message })
        }
    }
}

fn is_default(server: &Address) -> bool {
    server.to_string() == DEFAULT_SERVER
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        connection: ConnectionArgs,
    }

    fn parse(flags: &str) -> ConnectionArgs {
        Command::parse_from(["muster"].into_iter().chain(flags.split_whitespace())).connection
    }

    #[test]
    fn plaintext_is_only_for_the_default_address_or_on_request() {
        let cases = [
            ("", Some(true)),
            ("--server http://127.0.0.1:9350", Some(true)),
            ("--server-ca ca.pem", Some(false)),
            ("--server 127.0.0.1:9000", Some(false)),
            ("--server gateway.example --insecure", Some(true)),
            ("--server http://gateway.example", None),
            ("--insecure --tls-cert c --tls-key k", None),
        ];
        for (flags, want) in cases {
            assert_eq!(parse(flags).is_plaintext().ok(), want, "{flags}");
        }
    }

    #[test]
    fn a_refusal_names_its_cause() {
        let cases = [
            (404, r#"{"code":2,"message":"no policies"}"#, "no policies"),
            (502, "<html>", "502 Bad Gateway"),
            (404, "", "must be a Muster gateway"),
            (200, "<html>", "must be a Muster gateway"),
        ];
        for (status, body, want) in cases {
            let error = read_reply::<Value>(status.try_into().unwrap(), body.as_bytes()).unwrap_err();
            assert!(error.to_string().contains(want), "{error}");
        }
    }

    #[test]
    fn a_bad_tls_file_is_named() {
        for file in ["no-such-file.pem", "Cargo.toml"] {
            let error = parse(&format!("--server-ca {file}")).client().err().unwrap();
            assert!(error.to_string().contains(file), "{error}");
        }
    }
}
