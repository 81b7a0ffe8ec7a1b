//! Cancellation, limits and stopping.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::pki::Site;
use super::*;

const WHO: &str = "GET /who HTTP/1.1\r\nhost: a\r\nconnection: close\r\n\r\n";
const HOLD: &str = "POST /hold HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\n{}";
const BRIEF: Duration = Duration::from_millis(100);

async fn send(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// An HTTP/2 client that opens properly and then answers nothing.
async fn unresponsive_client(server: &Server) -> TcpStream {
    let mut stream = send(server, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await;
    soon(stream.read_u8()).await.unwrap();
    stream
}

#[tokio::test]
async fn a_caller_that_leaves_drops_its_handler() {
    let server = Server::start(Security::Insecure).await;
    let http1 = send(&server, HOLD).await;
    let http2 = call(&server.connect(ClientSecurity::Plaintext).await, "/hold");
    server.holding(2).await;
    drop(http1);
    server.holding(1).await;
    drop(http2);
    server.holding(0).await;
}

#[tokio::test]
async fn one_connection_carries_thousands_of_calls_and_survives_their_cancellation() {
    let server = Server::start(Security::Insecure).await;
    let connection = server.connect(ClientSecurity::Plaintext).await;
    let calls: Vec<_> = (0..3000).map(|_| call(&connection, "/hold")).collect();
    server.holding(3000).await;
    drop(calls);
    server.holding(0).await;

    // These cancellations race the server's accepting and answering.
    for yields in 1..8 {
        let _calls: Vec<_> = (0..1000).map(|_| call(&connection, "/replica")).collect();
        for _ in 0..yields * 4 {
            tokio::task::yield_now().await;
        }
    }
    assert_eq!(fetch(&connection, "/replica").await.unwrap(), "true");
}

#[tokio::test]
async fn a_stop_closes_the_port_and_finishes_calls_in_flight() {
    let mut server = Server::start(Security::Insecure).await;
    let connection = server.connect(ClientSecurity::Plaintext).await;
    let http1 = send(&server, HOLD).await;
    let http2 = call(&connection, "/hold");
    let _unresponsive = unresponsive_client(&server).await;
    server.holding(2).await;

    server.stop.cancel();
    eventually(async || !connection.is_open()).await;
    assert_eq!(server.refusal(ClientSecurity::Plaintext).await, "connection refused");
    assert!(!server.serving.is_finished());

    server.held.release.cancel();
    assert_says(read_to_close(http1).await, "released");
    assert_eq!(soon(http2).await.unwrap().unwrap(), "released");
    server.stopped().await;
    Listener::bind(server.address, Security::Insecure).await.unwrap();
}

#[tokio::test]
async fn a_first_request_on_its_way_is_served_after_a_stop() {
    let listener =
        bind(Security::Insecure).await.with_limits(Limits { grace: PATIENCE, ..Limits::default() });
    let mut stream = TcpStream::connect(listener.local_addr()).await.unwrap();
    let mut server = Server::serve(listener);
    server.stop.cancel();
    eventually(async || TcpStream::connect(server.address).await.is_err()).await;

    stream.write_all(WHO.as_bytes()).await.unwrap();
    assert_says(read_to_close(stream).await, "200 OK");
    server.stopped().await;
}

#[tokio::test]
async fn the_drain_limit_ends_calls_that_do_not_finish() {
    let mut server = Server::limited(Security::Insecure, Limits { drain: BRIEF, ..Limits::default() }).await;
    let stuck = call(&server.connect(ClientSecurity::Plaintext).await, "/hold");
    server.holding(1).await;
    server.stop.cancel();
    server.stopped().await;
    assert!(soon(stuck).await.unwrap().is_err());
    server.holding(0).await;
}

#[tokio::test]
async fn dropping_the_listener_ends_even_upgraded_connections() {
    let server = Server::start(Security::Insecure).await;
    let in_flight = call(&server.connect(ClientSecurity::Plaintext).await, "/hold");
    let mut upgraded =
        send(&server, "GET /upgrade HTTP/1.1\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n").await;
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(soon(upgraded.read_u8()).await.unwrap());
    }
    upgraded.write_u8(7).await.unwrap();
    assert_eq!(soon(upgraded.read_u8()).await.unwrap(), 7);
    server.holding(1).await;

    server.serving.abort();
    assert_eq!(read_to_close(upgraded).await, "");
    assert!(!SendError::never_sent(&soon(in_flight).await.unwrap().unwrap_err()));
    server.holding(0).await;
}

#[tokio::test]
async fn slow_and_dead_clients_are_dropped() {
    let limits = Limits { handshake: BRIEF, opening: BRIEF, idle: BRIEF, ping: BRIEF, ..Limits::default() };
    let plain = Server::limited(Security::Insecure, limits).await;
    for text in ["", "PRI * HTTP", "GET /who HTTP/1.1\r\nhost: a\r\naccept:"] {
        assert_eq!(read_to_close(send(&plain, text).await).await, "", "{text}");
    }
    assert_says(read_to_close(send(&plain, "GET /who HTTP/1.1\r\n\r\nGET /").await).await, "200 OK");
    read_to_close(unresponsive_client(&plain).await).await;

    let site = Site::new();
    let secure = Server::limited(Security::Mutual(site.load()), limits).await;
    for text in ["", "\x16\x03\x01"] {
        assert_eq!(read_to_close(send(&secure, text).await).await, "");
    }
}

#[tokio::test]
async fn an_unused_http2_connection_outlives_the_opening_limit() {
    let server =
        Server::limited(Security::Insecure, Limits { opening: 5 * BRIEF, ..Limits::default() }).await;
    let connection = server.connect(ClientSecurity::Plaintext).await;
    read_to_close(send(&server, "").await).await;
    assert_eq!(fetch(&connection, "/replica").await.unwrap(), "true");
}

#[tokio::test]
async fn oversized_headers_and_surplus_connections_are_refused() {
    let server = Server::limited(Security::Insecure, Limits { connections: 1, ..Limits::default() }).await;
    let mut first = send(&server, "").await;
    assert_eq!(read_to_close(send(&server, WHO).await).await, "");

    let padding = "a".repeat(Limits::default().header_bytes as usize);
    first
        .write_all(format!("GET /who HTTP/1.1\r\nconnection: close\r\npadding: {padding}\r\n\r\n").as_bytes())
        .await
        .unwrap();
    assert_says(read_to_close(first).await, "431");
    eventually(async || read_to_close(send(&server, WHO).await).await.contains("200 OK")).await;
}

#[tokio::test]
async fn a_connection_that_ends_frees_its_place() {
    let server = Server::limited(Security::Insecure, Limits { connections: 1, ..Limits::default() }).await;
    for _ in 0..3 {
        eventually(async || read_to_close(send(&server, WHO).await).await.contains("200 OK")).await;
        eventually(async || server.channel(ClientSecurity::Plaintext).connect().await.is_ok()).await;
    }
}

#[tokio::test]
async fn a_taken_port_is_named() {
    let server = Server::start(Security::Insecure).await;
    let error = Listener::bind(server.address, Security::Insecure).await.unwrap_err();
    assert_says(error, &format!("cannot listen on {}: ", server.address));
}

#[tokio::test]
async fn calls_that_share_a_task_end_one_by_one_and_finish_after_a_stop() {
    let mut server = Server::serve(bind(Security::Insecure).await.with_one_task_per_connection());
    let connection = server.connect(ClientSecurity::Plaintext).await;
    let mut calls: Vec<_> = (0..3000).map(|_| call(&connection, "/hold")).collect();
    server.holding(3000).await;
    calls.truncate(1000);
    server.holding(1000).await;
    assert!(fetch(&connection, "/panic").await.is_err());
    assert_eq!(fetch(&connection, "/replica").await.unwrap(), "true");

    server.stop.cancel();
    eventually(async || !connection.is_open()).await;
    server.held.release.cancel();
    for call in calls {
        assert_eq!(soon(call).await.unwrap().unwrap(), "released");
    }
    server.stopped().await;
}
