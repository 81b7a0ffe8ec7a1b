//! An allocator that answers at once, so that only the gateway is measured.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use futures::future::BoxFuture;
use http::HeaderMap;
use muster_model::allocation::Allocation;
use muster_model::resources::StatusPort;
use muster_net::{Listener, Security, ServerTls, TlsFiles};
use muster_proto::allocation::{Call, Reply, Service, router};
use muster_rig::{Authority, Scratch};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct BackEnd {
    pub(crate) address: SocketAddr,
    _task: AbortOnDropHandle<()>,
    _serving: watch::Sender<bool>,
    _folder: Scratch,
}

impl BackEnd {
    pub(crate) async fn start() -> anyhow::Result<Self> {
        let (folder, serving) = (Scratch::new(), watch::Sender::new(true));
        let files = muster_rig::TlsFiles::write(&folder, Authority::usual());
        let tls = ServerTls::load(TlsFiles {
            cert: files.certificate,
            key: files.key,
            client_ca: files.client_ca,
        })?;
        let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Security::Mutual(tls)).await?;
        let (address, app) = (listener.local_addr(), router(Arc::new(SameAnswer), serving.subscribe()));
        let task = AbortOnDropHandle::new(tokio::spawn(listener.serve(app, CancellationToken::new())));
        Ok(Self { address, _task: task, _serving: serving, _folder: folder })
    }
}

struct SameAnswer;

impl Service for SameAnswer {
    fn allocate(&self, _: Call) -> BoxFuture<'_, Reply> {
        Box::pin(async move {
            let allocation = Allocation {
                name: "game".into(),
                address: "192.0.2.1".into(),
                ports: vec![StatusPort { name: "default".into(), port: 7001 }],
                node_name: "node-1".into(),
                source: Allocation::LOCAL.into(),
                ..Default::default()
            };
            Reply { outcome: Ok(allocation), headers: HeaderMap::new() }
        })
    }

    fn count_refusal(&self, _: muster_model::allocation::FailureKind) {}
}
