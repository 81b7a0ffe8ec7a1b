//! One game: its process and its SDK server, and the probes and signals that a kubelet would supply.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use muster_model::resources::{Container, GameServer, GameServerSpec, PodOutline};
use muster_model::validation::quoted;
use muster_net::{Listener, Security};
use muster_proto::sdk::{grpc_router, rest_router};
use muster_sdk::Session;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::command;
use super::handle::StoreHandle;
use super::process::Process;
use crate::runtime::{Exit, RuntimeError};
use crate::store::{Key, Store};

const WRITE_INTERVAL: Duration = Duration::from_millis(20);
const SDK_LIMIT: Duration = Duration::from_secs(5);
const DEFAULT_GRACE_SECONDS: u32 = 30;

pub(super) struct LocalGame {
    process: Process,
    session: Arc<Session>,
    grace: Duration,
    _tasks: JoinSet<()>,
}

impl LocalGame {
    pub(super) async fn start(
        store: Arc<dyn Store>,
        key: &Key,
        server: &GameServer,
        output_prefix: String,
    ) -> Result<Self, RuntimeError> {
        let (game, pod) = container_and_pod(&server.spec)?;
        let session = Session::start(Arc::new(StoreHandle { store, key: key.clone() }), WRITE_INTERVAL);
        let session =
            timeout(SDK_LIMIT, session).await.map_err(|_| RuntimeError::Unavailable("it is gone".into()))?;

        let (mut tasks, mut ports) = (JoinSet::new(), [0; 2]);
        for (port, app) in ports.iter_mut().zip([grpc_router(session.clone()), rest_router(session.clone())])
        {
            let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), Security::Insecure).await;
            let listener = listener.map_err(|error| RuntimeError::Unavailable(error.to_string()))?;
            *port = listener.local_addr().port();
            tasks.spawn(listener.patient().serve(app, CancellationToken::new()));
        }
        if let Some(timing) =
            server.spec.health.unwrap_or_default().timing().filter(|_| game.liveness_probe.is_none())
        {
            let session = session.clone();
            tasks.spawn(async move {
                sleep(Duration::from_secs(timing.initial_delay_seconds.unsigned_abs().into())).await;
                session.start_health_checks();
            });
        }

        let command = command::build(server, &game, ports).map_err(RuntimeError::Refused)?;
        let program = quoted(&command.as_std().get_program().to_string_lossy());
        let process = Process::spawn(command, output_prefix)
            .await
            .map_err(|error| RuntimeError::Refused(format!("cannot run {program}: {error}")))?;
        let grace =
            Duration::from_secs(pod.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS).into());
        Ok(Self { process, session, grace, _tasks: tasks })
    }

    /// Until the game exits. `stop` gives it its grace period, and `kill` none.
    pub(super) async fn run(mut self, stop: &CancellationToken, kill: &CancellationToken) -> Exit {
        let live = async {
            if stop.run_until_cancelled(self.process.exited()).await.is_none() {
                self.process.terminate().await;
                timeout(self.grace, self.process.exited()).await.ok();
            }
        };
        kill.run_until_cancelled(live).await;
        let exit = self.process.end().await;
        // A last Shutdown must be stored before the exit is seen.
        timeout(SDK_LIMIT, self.session.flush()).await.ok();
        self.session.close();
        match exit {
            Ok(status) if status.success() => Exit::Success,
            Ok(status) => Exit::Failure(format!("the game ended with {status}")),
            Err(error) => Exit::Failure(error.to_string()),
        }
    }
}

pub(super) fn container_and_pod(spec: &GameServerSpec) -> Result<(Container, PodOutline), RuntimeError> {
    let pod = spec.pod_template().map_err(|fault| RuntimeError::Refused(fault.to_string()))?.spec;
    let game = pod.game(spec.container.as_deref()).cloned();
    Ok((game.ok_or_else(|| RuntimeError::Refused("it has no game container".into()))?, pod))
}
