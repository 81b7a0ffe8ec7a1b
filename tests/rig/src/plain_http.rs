//! One HTTP/1.1 call without TLS, on a connection of its own.

use std::error::Error;
use std::net::SocketAddr;

use bytes::Bytes;
use http::{Request, Response, request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::PATIENCE;

/// The call got no answer.
pub(crate) type Broken = Box<dyn Error + Send + Sync>;

pub async fn http_get(address: SocketAddr, path: &str) -> Result<Response<Bytes>, Broken> {
    exchange(TcpStream::connect(address).await?, address, Request::get(path), String::new()).await
}

pub async fn http_post(address: SocketAddr, path: &str, body: &str) -> Result<Response<Bytes>, Broken> {
    exchange(TcpStream::connect(address).await?, address, Request::post(path), body.to_owned()).await
}

pub(crate) async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    host: SocketAddr,
    request: request::Builder,
    body: String,
) -> Result<Response<Bytes>, Broken> {
    let request = request.header("host", host.to_string()).body(Full::new(Bytes::from(body)))?;
    let exchange = async {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    };
    tokio::time::timeout(PATIENCE, exchange).await?
}
