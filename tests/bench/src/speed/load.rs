//! Calls, as `muster load` makes them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::anyhow;
use muster_model::labels::FLEET_LABEL;
use muster_rig::{Authority, Launch, Scratch};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::games::{COUNTER, FLEET, MARKER_FLEET};
use crate::report::Figure;

pub(crate) const CALLERS: usize = 64;
pub(crate) const REGIONS: usize = 20;
pub(crate) const PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub(crate) enum Credentials {
    Plaintext,
    /// `identity` is a certificate and its key.
    Tls {
        identity: Option<(PathBuf, PathBuf)>,
        server_ca: Option<PathBuf>,
    },
}

impl Credentials {
    /// For the servers that the rig starts.
    pub(crate) fn usual() -> Self {
        Self::named("client")
    }

    fn named(name: &str) -> Self {
        static FOLDER: LazyLock<Scratch> = LazyLock::new(Scratch::new);
        let (authority, client) = (Authority::usual(), Authority::usual().client_named(name));
        Self::Tls {
            identity: Some((
                FOLDER.write(&format!("{name}.crt"), client.certificate),
                FOLDER.write(&format!("{name}.key"), client.key),
            )),
            server_ca: Some(FOLDER.write("ca.crt", authority.certificate())),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Ask {
    ReadyServer,
    /// One more on an Allocated server's counter.
    Seat,
    Marker,
    /// A Ready server for 100 players, who have each measured all [`REGIONS`].
    NearServer,
}

#[derive(Clone, Copy)]
pub(crate) enum Pace {
    /// One caller, who pauses before each call.
    Leisurely {
        calls: usize,
    },
    Rush {
        calls: usize,
    },
    RushFor(Duration),
    Open {
        calls: usize,
        rate: f64,
    },
    /// The same, from callers who hang up at a deadline.
    Hasty {
        calls: usize,
        rate: f64,
        deadline: Duration,
    },
}

impl Pace {
    /// A load must end within the rig's patience, however slow the endpoint is.
    fn flags(self) -> String {
        let pace = match self {
            Self::Leisurely { calls } => {
                format!("--callers=1 --pause={}ms --count={calls}", PAUSE.as_millis())
            }
            Self::Rush { calls } => format!("--callers={CALLERS} --count={calls}"),
            Self::RushFor(_) => format!("--callers={CALLERS}"),
            Self::Open { calls, rate } | Self::Hasty { calls, rate, .. } => {
                format!("--rate={rate} --count={calls}")
            }
        };
        let duration = if let Self::RushFor(duration) = self { duration } else { Duration::from_secs(50) };
        let deadline =
            if let Self::Hasty { deadline, .. } = self { deadline } else { Duration::from_secs(30) };
        format!("{pace} --duration={}ms --timeout={}ms", duration.as_millis(), deadline.as_millis())
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Summary {
    pub(crate) sent: usize,
    pub(crate) allocated: usize,
    pub(crate) distinct: Option<usize>,
    /// By status code.
    pub(crate) first_messages: BTreeMap<String, String>,
    pub(crate) rate: f64,
    pub(crate) p50_ms: Option<f64>,
    pub(crate) p99_ms: Option<f64>,
    pub(crate) p999_ms: Option<f64>,
}

impl Summary {
    pub(crate) fn outcomes(&self) -> [Figure; 2] {
        [
            Figure::new("succeeded", self.allocated as f64),
            Figure::faults("failed", self.sent - self.allocated),
        ]
    }
}

/// Where calls go, and how they get in.
#[derive(Clone)]
pub(crate) struct Door {
    address: String,
    request: Value,
    credentials: Credentials,
}

impl Door {
    pub(crate) fn direct(address: impl ToString, namespace: &str, credentials: Credentials) -> Self {
        Self { address: address.to_string(), request: muster_rig::request(namespace), credentials }
    }

    pub(crate) fn routed(address: impl ToString, namespace: &str, credentials: Credentials) -> Self {
        Self { address: address.to_string(), request: muster_rig::multi_cluster(namespace), credentials }
    }

    /// To a server that the rig has started.
    pub(crate) fn for_caller(&self, name: &str) -> Self {
        Self { credentials: Credentials::named(name), ..self.clone() }
    }

    /// Failed calls are in the summary. An error means that none could be sent.
    pub(crate) async fn load(&self, ask: Ask, pace: Pace) -> anyhow::Result<Summary> {
        let folder = Scratch::new();
        let mut load =
            Launch::new(["load", "--output=json", "--keep"].into_iter().chain(pace.flags().split(' ')))
                .flag("--server", &self.address)
                .flag("--file", folder.write("request.json", self.request(ask).to_string()));
        if let Ask::NearServer = ask {
            load = load.flag("--latency", latencies());
        }
        match &self.credentials {
            Credentials::Plaintext => load = load.argument("--insecure"),
            Credentials::Tls { identity, server_ca } => {
                if let Some((certificate, key)) = identity {
                    load = load.flag("--tls-cert", certificate).flag("--tls-key", key);
                }
                if let Some(authorities) = server_ca {
                    load = load.flag("--server-ca", authorities);
                }
            }
        }
        let finished = load.run().await;
        serde_json::from_str(&finished.stdout).map_err(|_| anyhow!("muster load: {}", finished.stderr.trim()))
    }

    fn request(&self, ask: Ask) -> Value {
        let (fleet, state) = match ask {
            Ask::ReadyServer | Ask::NearServer => (FLEET, "READY"),
            Ask::Seat => (FLEET, "ALLOCATED"),
            Ask::Marker => (MARKER_FLEET, "ALLOCATED"),
        };
        let mut request = self.request.clone();
        let mut selector = json!({ "matchLabels": { FLEET_LABEL: fleet }, "gameServerState": state });
        if let Ask::Seat = ask {
            selector["counters"] = json!({ COUNTER: { "minAvailable": 1 } });
            request["counters"] = json!({ COUNTER: { "action": "Increment", "amount": 1 } });
        }
        request["gameServerSelectors"] = json!([selector]);
        request
    }
}

pub(crate) fn region(number: usize) -> String {
    format!("{}-{}", ["eu-west", "us-east", "ap-south", "sa-east"][number % 4], number / 4 + 1)
}

fn latencies() -> String {
    let figure = |player: usize, number| {
        format!("{}={}", region(number), 5 + 11 * number + (37 * player + 13 * number) % 60)
    };
    let player = |player| Vec::from_iter((0..REGIONS).map(|number| figure(player, number))).join(",");
    Vec::from_iter((0..100).map(player)).join("; ")
}
