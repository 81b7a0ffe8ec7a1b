//! One HTTP/1.1 call in plaintext, as admin ports and SDK servers take them.

use std::net::SocketAddr;

use http::header::HOST;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

const MAX_REPLY_BYTES: usize = 32 << 20;

pub(crate) async fn send(
    server: SocketAddr,
    mut request: Request<String>,
) -> anyhow::Result<(StatusCode, Bytes)> {
    let stream = TokioIo::new(TcpStream::connect(server).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    request.headers_mut().entry(HOST).or_insert(server.to_string().try_into()?);
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?;
    Ok((head.status, body.to_bytes()))
}
