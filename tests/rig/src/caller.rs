//! A matchmaker's side of the allocation API. It shares only the `.proto` file with the product.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{TrySendError, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_rustls::TlsConnector;
use tonic::{Code, Status};

use crate::plain_http::{Broken, exchange};
use crate::{Authority, Identity, PATIENCE, Reply};

type Channel = http2::SendRequest<Full<Bytes>>;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Debug, Clone, Copy)]
pub enum Protocol {
    /// Over HTTP/1.1, on a new connection for each call.
    Rest,
    /// On one connection for all calls, until the server sends it away.
    Grpc,
}

impl Protocol {
    pub const BOTH: [Self; 2] = [Self::Rest, Self::Grpc];
}

pub struct Caller {
    address: SocketAddr,
    tls: Option<ClientConfig>,
    deadline: Duration,
    headers: HeaderMap,
    channel: Mutex<Option<Channel>>,
}

impl Caller {
    pub fn plaintext(address: SocketAddr) -> Self {
        Self { address, tls: None, deadline: PATIENCE, headers: HeaderMap::new(), channel: Mutex::new(None) }
    }

    /// With a client certificate from the usual authority.
    pub fn usual(address: SocketAddr) -> Self {
        Self::tls(address, Authority::usual(), Some(&Authority::usual().client()))
    }

    pub fn tls(address: SocketAddr, trusted: &Authority, identity: Option<&Identity>) -> Self {
        let certificate = |pem: &str| CertificateDer::from_pem_slice(pem.as_bytes()).unwrap();
        let mut roots = RootCertStore::empty();
        roots.add(certificate(&trusted.certificate())).unwrap();
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let mut config = match identity {
            Some(identity) => {
                let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
                builder.with_client_auth_cert(vec![certificate(&identity.certificate)], key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        Self { tls: Some(config), ..Self::plaintext(address) }
    }

    /// The deadline that gRPC calls carry.
    pub fn with_deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// The `idempotency-key` that all calls carry.
    pub fn with_key(self, key: &str) -> Self {
        self.with_header((HeaderName::from_static("idempotency-key"), key.parse().unwrap()))
    }

    pub fn with_header(mut self, (name, value): (HeaderName, HeaderValue)) -> Self {
        self.headers.insert(name, value);
        self
    }

    pub async fn rest(&self, request: &Value) -> Reply {
        self.call(Protocol::Rest, request).await
    }

    pub async fn grpc(&self, request: &Value) -> Reply {
        self.call(Protocol::Grpc, request).await
    }

    /// `request` is in protobuf's JSON form for either protocol, and so is the reply.
    pub async fn call(&self, protocol: Protocol, request: &Value) -> Reply {
        self.try_call(protocol, request).await.unwrap()
    }

    pub async fn try_call(&self, protocol: Protocol, request: &Value) -> Result<Reply, Broken> {
        match protocol {
            Protocol::Rest => self.post(request.to_string()).await,
            Protocol::Grpc => tokio::time::timeout(2 * PATIENCE, self.unary(request)).await?,
        }
    }

    /// A REST call with exactly this body.
    pub async fn post(&self, body: String) -> Result<Reply, Broken> {
        let (head, body) = self.post_to("/gameserverallocation", body).await?.into_parts();
        let body: Value = serde_json::from_slice(&body)?;
        let code = match head.status.as_u16() {
            200 => Code::Ok,
            _ => Code::from_i32(serde_json::from_value(body["code"].clone())?),
        };
        Ok(Reply { code, http_status: head.status.as_u16(), headers: head.headers, body })
    }

    pub async fn post_to(&self, path: &str, body: String) -> Result<Response<Bytes>, Broken> {
        let request = self.begin(path).header("content-type", "application/json");
        let stream = tokio::time::timeout(PATIENCE, self.connect("http/1.1")).await??;
        exchange(stream, self.address, request, body).await
    }

    pub async fn connect(&self, alpn: &str) -> Result<Box<dyn Stream>, Broken> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        let Some(mut config) = self.tls.clone() else { return Ok(Box::new(stream)) };
        config.alpn_protocols = vec![alpn.into()];
        Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(self.address.ip().into(), stream).await?))
    }

    fn begin(&self, uri: &str) -> request::Builder {
        self.headers.iter().fold(Request::post(uri), |request, (name, value)| request.header(name, value))
    }

    async fn unary(&self, request: &Value) -> Result<Reply, Broken> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let request = self
            .begin(&format!("{scheme}://{}/allocation.AllocationService/Allocate", self.address))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("grpc-timeout", format!("{}m", self.deadline.as_millis()))
            .body(Full::new(frame(request)))?;
        let response = match self.channel().await?.try_send_request(request.clone()).await {
            // Like every gRPC library, it sends again what the server is known not to have seen.
            Err(unsent) if unsent.message().is_some() || was_sent_away(unsent.error()) => {
                self.channel.lock().await.take();
                self.channel().await?.send_request(request).await?
            }
            response => response.map_err(TrySendError::into_error)?,
        };
        let (mut head, body) = response.into_parts();
        let body = body.collect().await?;
        head.headers.extend(body.trailers().cloned().unwrap_or_else(HeaderMap::new));
        let status = Status::from_header_map(&head.headers).ok_or("the reply has no grpc-status")?;
        let body = match status.code() {
            Code::Ok => unframe(&body.to_bytes()),
            _ => json!({ "message": status.message() }),
        };
        Ok(Reply { code: status.code(), http_status: head.status.as_u16(), headers: head.headers, body })
    }

    async fn channel(&self) -> Result<Channel, Broken> {
        let mut kept = self.channel.lock().await;
        if let Some(channel) = &*kept {
            return Ok(channel.clone());
        }
        let stream = TokioIo::new(self.connect("h2").await?);
        let (channel, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
        tokio::spawn(connection);
        Ok(kept.insert(channel).clone())
    }
}

/// Whether a graceful GOAWAY left the call out. hyper has no accessor for that.
fn was_sent_away(error: &hyper::Error) -> bool {
    format!("{error:?}").contains("NO_ERROR, Remote")
}

fn message_type(name: &str) -> MessageDescriptor {
    static TYPES: LazyLock<DescriptorPool> = LazyLock::new(|| {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../proto/schema");
        DescriptorPool::from_file_descriptor_set(protox::compile(["allocation.proto"], [folder]).unwrap())
            .unwrap()
    });
    TYPES.get_message_by_name(name).unwrap()
}

/// A gRPC frame is a compression flag, a length and the message.
fn frame(request: &Value) -> Bytes {
    let message = DynamicMessage::deserialize(message_type("allocation.AllocationRequest"), request).unwrap();
    let length = u32::try_from(message.encoded_len()).unwrap().to_be_bytes();
    [&[0], &length[..], &message.encode_to_vec()].concat().into()
}

fn unframe(frame: &[u8]) -> Value {
    let message = DynamicMessage::decode(message_type("allocation.AllocationResponse"), &frame[5..]).unwrap();
    let options = SerializeOptions::new().skip_default_fields(false);
    message.serialize_with_options(serde_json::value::Serializer, &options).unwrap()
}
