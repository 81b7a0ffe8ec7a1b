//! What the kubelet's probes are told.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use muster_sdk::Session;

/// It answers before the GameServer has been read, since a sidecar may restart under a running game.
#[derive(Default)]
pub(super) struct Probes {
    session: OnceLock<Arc<Session>>,
    /// The kubelet probes only a container that runs.
    is_game_running: AtomicBool,
}

impl Probes {
    pub(super) fn router(self: Arc<Self>) -> Router {
        Router::new().route("/healthz", get(sidecar)).route("/gshealthz", get(game)).with_state(self)
    }

    /// Call it once the SDK's ports are open.
    pub(super) fn serving(&self, session: Arc<Session>) {
        self.session.get_or_init(|| session);
    }
}

/// Failing holds a new game back until it has an SDK. Under a running game it would only get the sidecar
/// killed, and leave the game's own probe unanswered.
async fn sidecar(State(probes): State<Arc<Probes>>) -> Result<&'static str, StatusCode> {
    let passes = probes.session.get().is_some() || probes.is_game_running.load(Relaxed);
    passes.then_some("ok").ok_or(StatusCode::SERVICE_UNAVAILABLE)
}

async fn game(State(probes): State<Arc<Probes>>) -> Result<&'static str, StatusCode> {
    probes.is_game_running.store(true, Relaxed);
    let Some(session) = probes.session.get() else { return Ok("ok") };
    // The kubelet's delay before this probe is the GameServer's `initialDelaySeconds`.
    session.start_health_checks();
    session.is_healthy().then_some("ok").ok_or(StatusCode::INTERNAL_SERVER_ERROR)
}
