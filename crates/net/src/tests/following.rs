//! Channels to a name whose records change.

use std::io;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::*;
use crate::dial::{Resolver, TcpConnector};

/// Without an answer, the lookup fails.
#[derive(Debug, Default)]
struct Records {
    answer: Mutex<Option<Vec<SocketAddr>>>,
    lookups: watch::Sender<usize>,
}

impl Resolver for Records {
    fn resolve<'a>(&'a self, _: &'a str, _: u16) -> BoxFuture<'a, io::Result<Vec<SocketAddr>>> {
        self.lookups.send_modify(|count| *count += 1);
        Box::pin(std::future::ready(self.answer.lock().clone().ok_or_else(|| io::Error::other("SERVFAIL"))))
    }
}

impl Records {
    fn pointing_at(server: &Server) -> (Arc<Self>, Channel) {
        let records = Arc::new(Self::default());
        records.set(Some(vec![server.address]));
        let mut tcp = TcpConnector::new("agent.test".parse().unwrap(), ClientSecurity::Plaintext);
        tcp.resolver = records.clone();
        tcp.lookup_interval = Duration::from_millis(2);
        (records, Channel::with_connector(tcp))
    }

    fn set(&self, answer: Option<Vec<SocketAddr>>) {
        *self.answer.lock() = answer;
    }

    /// More than any move needs.
    async fn asked_often(&self) {
        let enough = *self.lookups.borrow() + 20;
        soon(self.lookups.subscribe().wait_for(|count| *count >= enough)).await.unwrap();
    }
}

#[tokio::test]
async fn a_changed_record_moves_new_calls_and_lets_old_ones_finish() {
    let (old, new) = (Server::start(Security::Insecure).await, Server::start(Security::Insecure).await);
    let (records, channel) = Records::pointing_at(&old);
    let first = channel.connect().await.unwrap();
    let in_flight = call(&first, "/hold");
    old.holding(1).await;

    records.set(Some(vec![new.address]));
    soon(channel.moved_from(&first)).await;
    let second = channel.connect().await.unwrap();
    let _next = call(&second, "/hold");
    new.holding(1).await;
    assert!(channel.moved_from(&second).now_or_never().is_none());
    old.held.release.cancel();
    assert_eq!(soon(in_flight).await.unwrap().unwrap(), "released");

    records.set(Some(vec![old.address]));
    soon(channel.moved_from(&second)).await;
}

#[tokio::test]
async fn a_connection_stays_until_another_works() {
    let (old, new) = (Server::start(Security::Insecure).await, Server::start(Security::Insecure).await);
    let broken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let broken_address = broken.local_addr().unwrap();
    let _hanging_up =
        AbortOnDropHandle::new(tokio::spawn(async move { while broken.accept().await.is_ok() {} }));
    let (records, channel) = Records::pointing_at(&old);
    let first = channel.connect().await.unwrap();
    old.held.release.cancel();

    for answer in [None, Some(vec![]), Some(vec![new.address, old.address]), Some(vec![broken_address])] {
        records.set(answer.clone());
        records.asked_often().await;
        assert!(channel.moved_from(&first).now_or_never().is_none(), "{answer:?}");
        assert_eq!(fetch(&channel.connect().await.unwrap(), "/hold").await.unwrap(), "released");
    }
    records.set(Some(vec![broken_address, new.address]));
    soon(channel.moved_from(&first)).await;
    let _next = call(&channel.connect().await.unwrap(), "/hold");
    new.holding(1).await;
}

#[tokio::test]
async fn a_redial_is_a_move_only_if_it_reaches_another_address() {
    let (old, new) = (Server::start(Security::Insecure).await, Server::start(Security::Insecure).await);
    let (records, channel) = Records::pointing_at(&old);
    let first = channel.connect().await.unwrap();
    for (server, has_moved) in [(&old, false), (&new, true)] {
        channel.reset();
        records.set(Some(vec![server.address]));
        channel.connect().await.unwrap();
        assert_eq!(channel.moved_from(&first).now_or_never().is_some(), has_moved);
    }
}

#[tokio::test]
async fn lookups_end_with_the_channel() {
    let server = Server::start(Security::Insecure).await;
    let (records, channel) = Records::pointing_at(&server);
    let _connection = channel.connect().await.unwrap();
    records.asked_often().await;
    drop(channel);
    eventually(async || Arc::strong_count(&records) == 1).await;
}
