//! `muster sidecar`.

mod args;
mod local;
mod ports;
mod probes;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use muster_process::signals::StopSignals;
use muster_proto::sdk::{Backend, grpc_router, rest_router};
use muster_sdk::{KubernetesHandle, Recorder, Session};
use tokio::time::{sleep, timeout};

pub(crate) use args::Args;
use probes::Probes;

/// The game has usually spent most of the Pod's grace period by now.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
enum SidecarMode {
    Cluster,
    Local,
    Test,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    // These come first, since PID 1 ignores a signal that has no handler.
    let mut signals = StopSignals::catch()?;
    args.logs.install();
    let mode = match (args.local, args.test.is_empty()) {
        (true, _) => SidecarMode::Local,
        (false, false) => SidecarMode::Test,
        (false, true) => SidecarMode::Cluster,
    };
    let mut stop = std::pin::pin!(async {
        let lifetime = Duration::from_secs(u64::from(args.delay) + u64::from(args.timeout));
        tokio::select! {
            () = signals.next() => {}
            () = sleep(lifetime), if args.timeout > 0 => {}
        }
    });
    let mut calls = BTreeSet::new();
    tokio::select! {
        started = start(&args, mode) => {
            let (session, recorder) = started?;
            stop.await;
            tracing::info!("stopping");
            if timeout(FLUSH_TIMEOUT, session.flush()).await.is_err() {
                tracing::warn!("the game's last changes could not be written within {FLUSH_TIMEOUT:?}");
            }
            session.close();
            calls = recorder.map(|recorder| recorder.calls()).unwrap_or_default();
        }
        () = &mut stop => {}
    }
    if mode == SidecarMode::Test {
        compare(&args.test, &calls)?;
        tracing::info!(sdk = args.sdk_name, "the game made exactly the expected calls");
    }
    Ok(())
}

async fn start(args: &Args, mode: SidecarMode) -> anyhow::Result<(Arc<Session>, Option<Arc<Recorder>>)> {
    sleep(Duration::from_secs(args.delay.into())).await;
    let probes = Arc::new(Probes::default());
    let mut health = None;
    if mode == SidecarMode::Cluster {
        health = Some(ports::serve_probes(args.health_port, probes.clone().router()).await?);
        tracing::info!(health, "answering probes");
    }
    let session = match (mode, &args.file) {
        (SidecarMode::Cluster, _) => join_cluster(args).await?,
        (_, Some(file)) => local::from_file(file).await?,
        (SidecarMode::Local, None) => Session::local(local::built_in()?),
        (SidecarMode::Test, None) => Session::local(local::for_test()?),
    };
    session.limit_lists(args.max_list_capacity);
    let recorder = (mode == SidecarMode::Test).then(|| Arc::new(Recorder::new(session.clone())));
    let backend: Arc<dyn Backend> = match &recorder {
        Some(recorder) => recorder.clone(),
        None => session.clone(),
    };
    let grpc = ports::serve_sdk(args.address, args.grpc_port, grpc_router(backend.clone())).await?;
    let http = ports::serve_sdk(args.address, args.http_port, rest_router(backend)).await?;
    probes.serving(session.clone());
    tracing::info!(grpc, http, health, "listening");
    Ok((session, recorder))
}

async fn join_cluster(args: &Args) -> anyhow::Result<Arc<Session>> {
    let (Some(name), Some(namespace)) = (&args.gameserver_name, &args.pod_namespace) else {
        bail!("give --gameserver-name and --pod-namespace, or else --local");
    };
    if args.file.is_some() {
        tracing::warn!("--file has no effect without --local");
    }
    let client = muster_kube::connect(args.kubeconfig.as_deref()).await?;
    tracing::info!(name, namespace, "reading the GameServer");
    let handle = Arc::new(KubernetesHandle::new(client, namespace, name));
    Ok(Session::start(handle, args.request_rate_limit).await)
}

fn compare(expected: &str, made: &BTreeSet<&str>) -> anyhow::Result<()> {
    let expected: BTreeSet<_> = expected.split(',').map(str::trim).filter(|call| !call.is_empty()).collect();
    ensure!(
        expected == *made,
        "the game's calls differ from --test: missing {:?}, unexpected {:?}",
        Vec::from_iter(expected.difference(made)),
        Vec::from_iter(made.difference(&expected)),
    );
    Ok(())
}
