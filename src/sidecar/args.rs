//! The sidecar's flags, in the forms that Agones' SDK server takes.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction};
use muster_model::resources::ListLimit;
use muster_model::validation::is_dns_subdomain;
use muster_process::flags::duration;
use muster_process::logging::LogArgs;

use super::ports::BindAddress;

#[derive(clap::Args)]
#[command(args_override_self = true, mut_args = choose_variable, after_help = VARIABLES)]
pub(crate) struct Args {
    /// The GameServer to serve
    #[arg(long, env = "MUSTER_GAMESERVER_NAME", value_name = "NAME", value_parser = name)]
    pub(super) gameserver_name: Option<String>,
    /// Its namespace
    #[arg(long, env = "MUSTER_POD_NAMESPACE", value_name = "NAMESPACE", value_parser = muster_process::flags::namespace)]
    pub(super) pod_namespace: Option<String>,
    /// Its cluster [default: the one this Pod runs in]
    #[arg(long, env = "MUSTER_KUBECONFIG", value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The least time between writes
    #[arg(long, env = "MUSTER_REQUEST_RATE_LIMIT", value_name = "TIME", default_value = "500ms", value_parser = duration)]
    pub(super) request_rate_limit: Duration,
    /// The greatest capacity that the game may give a list
    #[arg(long, env = "MUSTER_MAX_LIST_CAPACITY", value_name = "N", default_value_t)]
    pub(super) max_list_capacity: ListLimit,
    /// Where to serve the SDK: an IP address, localhost for both loopbacks, or empty for all interfaces
    #[arg(long, env = "MUSTER_ADDRESS", value_name = "HOST", default_value = "localhost")]
    pub(super) address: BindAddress,
    /// The SDK's gRPC port
    #[arg(long, env = "MUSTER_GRPC_PORT", value_name = "PORT", default_value_t = 9357)]
    pub(super) grpc_port: u16,
    /// The SDK's REST and WebSocket port
    #[arg(long, env = "MUSTER_HTTP_PORT", value_name = "PORT", default_value_t = 9358)]
    pub(super) http_port: u16,
    /// The port of /healthz and /gshealthz, on all interfaces. Not opened with --local or --test
    #[arg(long, env = "MUSTER_HEALTH_PORT", value_name = "PORT", default_value_t = 8080)]
    pub(super) health_port: u16,
    /// Serve a GameServer held in memory, with no cluster
    #[arg(long, env = "MUSTER_LOCAL", default_value_t = false, help_heading = LOCAL)]
    #[arg(value_name = "BOOL", action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub(super) local: bool,
    /// The GameServer for --local or --test, as YAML or JSON. It is read again when it changes
    #[arg(long, short, env = "MUSTER_FILE", value_name = "FILE", help_heading = LOCAL)]
    pub(super) file: Option<PathBuf>,
    /// Like --local, but fail on exit unless the game made exactly these calls, separated by commas
    #[arg(long, env = "MUSTER_TEST", value_name = "CALLS", default_value = "", help_heading = LOCAL)]
    #[arg(hide_default_value = true)]
    pub(super) test: String,
    /// The SDK under test, for the log
    #[arg(long, env = "MUSTER_SDK_NAME", value_name = "NAME", help_heading = LOCAL)]
    pub(super) sdk_name: Option<String>,
    /// How long to wait before starting
    #[arg(long, env = "MUSTER_DELAY", value_name = "SECONDS", default_value_t = 0, help_heading = LOCAL)]
    pub(super) delay: u32,
    /// How long to run after that; 0 is for ever
    #[arg(long, env = "MUSTER_TIMEOUT", value_name = "SECONDS", default_value_t = 0, help_heading = LOCAL)]
    pub(super) timeout: u32,
    /// Every feature is always on
    #[arg(long, env = "MUSTER_FEATURE_GATES", value_name = "GATES", help_heading = IGNORED)]
    feature_gates: Option<String>,
    /// Kubernetes stops the sidecar only after the game has ended
    #[arg(long, env = "MUSTER_GRACEFUL_TERMINATION", help_heading = IGNORED)]
    #[arg(value_name = "BOOL", value_parser = BoolishValueParser::new())]
    #[arg(num_args = 0..=1, default_missing_value = "true")]
    graceful_termination: Option<bool>,
    #[command(flatten)]
    pub(super) logs: LogArgs,
}

const LOCAL: &str = "Without a cluster";
const IGNORED: &str = "Accepted, with no effect";
const VARIABLES: &str = "\
Agones' variables work too: they are the same without MUSTER_, such as GRPC_PORT.

Examples:
  muster sidecar --local                       Serve the SDK to a game on this machine
  muster sidecar --local -f gameserver.yaml    The same, with your own GameServer";

/// Points a flag at the first of its variables that is set. Only an address means something when empty.
fn choose_variable(flag: Arg) -> Arg {
    let Some(ours) = flag.get_env().and_then(|name| name.to_str()) else { return flag };
    let theirs = ours.trim_start_matches("MUSTER_");
    // Agones' controller sets one spelling, and its sidecar reads the other.
    let plural = (theirs == "REQUEST_RATE_LIMIT").then_some("REQUESTS_RATE_LIMIT");
    let is_set =
        |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty() || theirs == "ADDRESS");
    let chosen = [ours, theirs].into_iter().chain(plural).find(is_set).map(str::to_owned);
    match chosen {
        Some(name) => flag.env(&*name.leak()),
        None if std::env::var_os(ours).is_some() => flag.env(None),
        None => flag,
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    is_dns_subdomain(text).then(|| text.to_owned()).ok_or("expected lower-case letters, digits, `-` and `.`")
}
