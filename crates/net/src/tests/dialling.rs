//! Channels: sharing, redialling, and what their errors say.

use futures::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use super::pki::{Site, expired, params};
use super::*;

const SETTINGS: &[u8] = b"\0\0\0\x04\0\0\0\0\0";

/// A port whose answers the test writes by hand, and a channel to it.
async fn scripted() -> (TcpListener, Channel) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let channel = Channel::new(listener.local_addr().unwrap().into(), ClientSecurity::Plaintext);
    (listener, channel)
}

async fn answer(listener: &TcpListener, bytes: &[u8]) -> TcpStream {
    let (mut stream, _) = soon(listener.accept()).await.unwrap();
    stream.read_exact(&mut [0; 24]).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

async fn read_until_headers(stream: &mut TcpStream) {
    let mut header = [0; 9];
    while header[3] != 1 {
        stream.read_exact(&mut header).await.unwrap();
        stream.read_exact(&mut vec![0; usize::from(header[2])]).await.unwrap();
    }
}

#[tokio::test]
async fn a_tonic_client_calls_through_a_channel_and_redials_after_a_restart() {
    let site = Site::new();
    let mut server = site.start().await;
    let channel =
        Channel::new(format!("localhost:{}", server.address.port()).parse().unwrap(), site.member());
    let check = async |connection| HealthClient::new(connection).check(HealthCheckRequest::default()).await;
    let old = channel.connect().await.unwrap();
    check(old.clone()).await.unwrap();

    server.stop.cancel();
    server.stopped().await;
    eventually(async || !old.is_open()).await;
    let status = check(old).await.unwrap_err();
    assert_eq!(status.code(), tonic::Code::Unavailable);
    assert!(SendError::never_sent(&status), "{status:?}");
    assert!(!SendError::never_sent(&tonic::Status::unavailable("sent by a server")));
    assert!(channel.connect().await.is_err());

    let _server = Server::serve(Listener::bind(server.address, Security::Mutual(site.load())).await.unwrap());
    check(channel.connect().await.unwrap()).await.unwrap();
}

/// Hands out a stream that was opened beforehand.
#[derive(Debug)]
struct Opened(parking_lot::Mutex<Option<TcpStream>>, ClientSecurity);

impl crate::Connector for Opened {
    fn connect(&self) -> futures::future::BoxFuture<'_, Result<crate::Connection, crate::DialError>> {
        Box::pin(async {
            let stream = self.0.lock().take().ok_or_else(|| std::io::Error::other("no stream is left"))?;
            crate::Connection::handshake(stream, &"localhost".parse().unwrap(), &self.1).await
        })
    }
}

#[tokio::test]
async fn a_channel_works_over_any_connector() {
    let site = Site::new();
    let server = site.start().await;
    let stream = TcpStream::connect(server.address).await.unwrap();
    let channel = Channel::with_connector(Opened(Some(stream).into(), site.member()));
    assert_eq!(fetch(&channel.connect().await.unwrap(), "/replica").await.unwrap(), "false");
    channel.reset();
    assert_says(channel.connect().await.unwrap_err(), "no stream is left");
}

#[tokio::test]
async fn callers_share_one_dial_that_outlives_them() {
    let (listener, channel) = scripted().await;
    assert!(channel.connect().now_or_never().is_none());
    let mut stream = answer(&listener, b"").await;
    let (first, second, _) = tokio::join!(channel.connect(), channel.connect(), stream.write_all(SETTINGS));
    assert!(first.is_ok() && second.is_ok());
    assert!(channel.connect().now_or_never().unwrap().is_ok());
    assert!(listener.accept().now_or_never().is_none());

    drop((first, second, channel));
    read_to_close(stream).await;
}

#[tokio::test]
async fn a_reset_dials_afresh_and_lets_calls_finish() {
    let server = Server::start(Security::Insecure).await;
    let channel = server.channel(ClientSecurity::Plaintext);
    let in_flight = call(&channel.connect().await.unwrap(), "/hold");
    server.holding(1).await;

    channel.reset();
    assert!(channel.connect().now_or_never().is_none());
    assert_eq!(fetch(&channel.connect().await.unwrap(), "/replica").await.unwrap(), "true");
    server.held.release.cancel();
    assert_eq!(soon(in_flight).await.unwrap().unwrap(), "released");
}

#[tokio::test]
async fn never_sent_needs_the_servers_word() {
    let reset = |code| vec![0, 0, 4, 3, 0, 0, 0, 0, 1, 0, 0, 0, code];
    let go_away = |last_id, code| vec![0, 0, 8, 7, 0, 0, 0, 0, 0, 0, 0, 0, last_id, 0, 0, 0, code];
    for (case, frame, want) in [
        ("REFUSED_STREAM", reset(7), true),
        ("above the last id", go_away(0, 0), true),
        ("above the last id of a failure", go_away(0, 2), true),
        ("CANCEL", reset(8), false),
        ("within the last id", go_away(1, 0), false),
        ("within the last id of a failure", go_away(1, 2), false),
        ("within the last id, whatever the code", go_away(1, 7), false),
        ("closed without a word", Vec::new(), false),
    ] {
        let (listener, channel) = scripted().await;
        let (connection, mut stream) = tokio::join!(channel.connect(), answer(&listener, SETTINGS));
        let reply = call(&connection.unwrap(), "/");
        soon(read_until_headers(&mut stream)).await;
        stream.write_all(&frame).await.unwrap();
        stream.shutdown().await.unwrap();
        let error = soon(reply).await.unwrap().unwrap_err();
        assert_eq!(SendError::never_sent(&error), want, "{case}: {error}");
    }
}

#[tokio::test]
async fn dial_errors_say_what_is_wrong() {
    let site = Site::new();
    assert_says(Server::start(Security::Insecure).await.refusal(site.member()).await, "does not speak TLS");
    for (serving, want) in [
        (params("server", &["other.example"]), "the server's certificate has the wrong name"),
        (expired(params("server", &["127.0.0.1"])), "the server's certificate has expired"),
    ] {
        site.present(&site.ca.sign(serving));
        assert_says(site.start().await.refusal(site.member()).await, want);
    }

    let (listener, channel) = scripted().await;
    let (result, _stream) =
        tokio::join!(channel.connect(), answer(&listener, b"HTTP/1.1 400 Bad Request\r\n\r\n"));
    assert_says(result.unwrap_err(), "does not speak HTTP/2");

    for security in [ClientSecurity::Plaintext, site.member()] {
        let channel = Channel::new(listener.local_addr().unwrap().into(), security);
        let (result, ()) = tokio::join!(channel.connect(), listener.accept().map(drop));
        assert_says(result.unwrap_err(), "closed the connection without answering");
    }
}

#[tokio::test]
async fn malformed_status_details_do_not_reach_tonic() {
    let server = Server::start(Security::Insecure).await;
    let connection = server.connect(ClientSecurity::Plaintext).await;
    let request = http::Request::get("/details").body(tonic::body::Body::empty()).unwrap();
    let reply = tower::ServiceExt::oneshot(connection, request).await.unwrap();
    assert_eq!(tonic::Status::from_header_map(reply.headers()).unwrap().code(), tonic::Code::Unknown);
}

#[tokio::test]
async fn a_server_name_is_verified_in_place_of_the_host() {
    let site = Site::new();
    site.present(&site.ca.sign(params("server", &["agent.muster.svc"])));
    let server = site.start().await;
    let ClientSecurity::Tls(tls) = site.member() else { panic!("a member uses TLS") };
    let named = |name| tls.clone().with_server_name(name).map(ClientSecurity::Tls);

    server.connect(named(" Agent.muster.svc").unwrap()).await;
    assert_says(server.refusal(named("other.muster.svc").unwrap()).await, "wrong name");
    assert_says(server.refusal(ClientSecurity::Tls(tls.clone())).await, "wrong name");
    assert_ne!(named("a").unwrap(), named("b").unwrap());
    for name in ["", "agent:443", "two words"] {
        assert_says(named(name).unwrap_err(), "must be a DNS name");
    }
}
