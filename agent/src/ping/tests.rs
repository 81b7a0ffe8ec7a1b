//! The server, over real sockets.

use std::time::Duration;

use prometheus::TextEncoder;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::time::timeout;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn start(listen: &str, per_source: u32) -> (PingServer, Registry) {
    let rates = Rates { per_source: per_source.try_into().unwrap(), ..Rates::DEFAULT };
    let settings = Settings { listen: listen.parse().unwrap(), rates, response: "ok".into() };
    let registry = Registry::new();
    (PingServer::start(settings, &registry).unwrap(), registry)
}

async fn receive(socket: &UdpSocket) -> (Vec<u8>, SocketAddr) {
    let mut reply = Vec::with_capacity(4096);
    let (_, from) = timeout(PATIENCE, socket.recv_buf_from(&mut reply)).await.unwrap().unwrap();
    (reply, from)
}

async fn http(server: SocketAddr, requests: &str) -> String {
    let mut stream = TcpStream::connect(server).await.unwrap();
    stream.write_all(requests.as_bytes()).await.unwrap();
    stream.shutdown().await.unwrap();
    let mut replies = String::new();
    timeout(PATIENCE, stream.read_to_string(&mut replies)).await.unwrap().unwrap();
    replies
}

#[tokio::test]
async fn a_datagram_comes_back_as_it_was_up_to_1024_bytes() {
    let (server, _) = start("127.0.0.1:0", 50);
    let player = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for payload in [&b"hello"[..], b"", b"\x01\0\0\0", &[7; 1024], &[8; 3000]] {
        player.send_to(payload, server.local_addr()).await.unwrap();
        assert_eq!(receive(&player).await.0, payload[..payload.len().min(1024)]);
    }
}

#[tokio::test]
async fn the_reply_comes_from_the_address_that_was_asked() {
    for listen in ["0.0.0.0:0", "[::]:0"] {
        let (server, _) = start(listen, 50);
        let asked = SocketAddr::from(([127, 0, 0, 2], server.local_addr().port()));
        let player = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        player.send_to(b"hello", asked).await.unwrap();
        assert_eq!(receive(&player).await.1, asked, "{listen}");
        assert!(http(asked, "GET / HTTP/1.0\r\n\r\n").await.ends_with("\r\n\r\nok"));
    }
}

#[tokio::test]
async fn a_loop_with_another_echo_ends() {
    let (server, registry) = start("127.0.0.1:0", 1000);
    let other = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for _ in 0..99 {
        other.send_to(b"round", server.local_addr()).await.unwrap();
        assert_eq!(receive(&other).await.0, b"round");
    }
    for payload in ["round", "new"] {
        other.send_to(payload.as_bytes(), server.local_addr()).await.unwrap();
    }
    assert_eq!(receive(&other).await.0, b"new");
    let page = TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
    assert!(page.contains(r#"{protocol="udp",result="repeated"} 1"#), "{page}");
}

#[tokio::test]
async fn a_browser_may_call_and_keeps_nothing() {
    let (server, _) = start("127.0.0.1:0", 50);
    let reply = http(server.local_addr(), "GET /any?x=1 HTTP/1.1\r\nhost: a\r\n\r\n").await;
    for want in ["200 OK", "access-control-allow-origin: *", "cache-control: no-store", "\r\n\r\nok"] {
        assert!(reply.contains(want), "{reply}");
    }
    let preflight = http(server.local_addr(), "OPTIONS / HTTP/1.1\r\nhost: a\r\n\r\n").await;
    assert!(preflight.contains("access-control-allow-headers: *"), "{preflight}");
}

#[tokio::test]
async fn http_over_the_rate_is_told_so_and_closed() {
    let (server, _) = start("127.0.0.1:0", 1);
    let replies = http(server.local_addr(), &"GET / HTTP/1.1\r\nhost: a\r\n\r\n".repeat(20)).await;
    assert!(replies.starts_with("HTTP/1.1 200 OK"), "{replies}");
    assert_eq!(replies.matches("429 Too Many Requests").count(), 1, "{replies}");
}
