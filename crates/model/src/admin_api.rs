//! What a gateway tells its operators, as the JSON of its admin port. Later releases only add fields and variants.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::labels::Labels;
use crate::shortage::ShortageCause;

/// On a policy. Its value is the reason why no new match starts there.
pub const DRAIN_ANNOTATION: &str = "muster.dev/drain";

/// How one request was routed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Decision {
    pub request_id: String,
    pub at: Timestamp,
    pub namespace: String,
    /// The names in its client certificate. Empty without TLS.
    pub caller: String,
    /// In short.
    pub selectors: String,
    /// Nothing was sent to any cluster.
    pub dry_run: bool,
    pub took_ms: f64,
    /// The part of that spent waiting for a server, if it waited.
    pub waited_ms: Option<f64>,
    /// `allocated`, `cancelled`, `would_try` for a dry run, or the `muster-reason` of a failure.
    pub outcome: String,
    /// A failure's, or why a dry run's cluster would probably not serve.
    pub message: String,
    /// What it probably meant, if that is not in the message.
    pub hint: Option<String>,
    pub cluster: Option<String>,
    pub server: Option<String>,
    /// That server's value of the label that its policy splits by.
    pub build: Option<String>,
    /// In the order that the policies and headers ask for, and then those that were ruled out.
    pub clusters: Vec<Considered>,
    /// How many more there were.
    pub omitted: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Considered {
    pub cluster: String,
    pub verdict: Verdict,
    /// In plain words.
    pub reason: String,
    /// The time spent on it, if it was asked.
    pub took_ms: Option<f64>,
    /// The worst among the request's players, if they all measured its region.
    #[serde(default)]
    pub latency_ms: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Chosen,
    /// It was asked, and gave no server.
    Failed,
    /// Its turn came, but it was known to be down, recovering or without a match.
    Skipped,
    /// It was never a candidate: drained, of weight 0, broken or not selected.
    RuledOut,
    /// Another cluster served before its turn came.
    NotNeeded,
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub at: Timestamp,
    pub clusters: Vec<ClusterStatus>,
    pub policies: Vec<PolicyStatus>,
    /// Why the policies may be out of date.
    pub source_problem: Option<String>,
    /// Why the `--callers` file is not in force as it stands.
    pub callers_problem: Option<String>,
    /// The longest waits first, 50 at most.
    pub waiting: Vec<WaitQueue>,
    /// In all queues, listed or not.
    pub waiters: u64,
    /// The gravest first, 100 at most.
    pub problems: Vec<Problem>,
    /// The soonest to expire first, 200 at most.
    pub certificates: Vec<CertificateStatus>,
    /// Why the gateway's TLS files, as they are now, are not in use.
    pub tls_problem: Option<String>,
    /// The latest first, 20 at most.
    pub refused_clients: Vec<RefusedClient>,
}

/// A certificate that the gateway depends on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CertificateStatus {
    pub role: CertificateRole,
    /// Absent for the gateway's own.
    pub cluster: Option<String>,
    /// As `NAMESPACE/NAME`. Absent for the gateway's own, and for the local agent's.
    pub policy: Option<String>,
    pub subject: String,
    pub not_before: Timestamp,
    pub not_after: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CertificateRole {
    /// The gateway's `--tls-cert`.
    Serving,
    /// One in its `--client-ca`.
    ClientCa,
    /// The one in a policy's Secret.
    Client,
    /// The one by which a policy trusts its cluster.
    ServerCa,
    /// The one that a cluster presents.
    Server,
    #[default]
    #[serde(other)]
    Unknown,
}

/// A client whose certificate the gateway refused. The names are the client's own, and unverified.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RefusedClient {
    pub subject: String,
    pub issuer: String,
    /// Handshakes.
    pub count: u64,
    /// These three are of the latest.
    pub address: String,
    pub cause: String,
    pub at: Timestamp,
}

/// Something that an operator should mend.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Problem {
    pub severity: Severity,
    /// Such as `cluster eu-west` or `policy default/eu-west`.
    pub subject: String,
    /// In plain words.
    pub cause: String,
    pub fix: String,
}

impl Problem {
    /// A gateway and a probe can both find it, and it is told once.
    pub fn no_open_policy(namespace: &str) -> Self {
        Self {
            severity: Severity::Error,
            subject: format!("namespace {namespace}"),
            cause: "no match can start: every policy is drained, broken or of weight 0".into(),
            fix: "Run `muster undrain`, mend a policy, or give one a weight".into(),
        }
    }
}

/// Gravest first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Calls fail because of it, or soon will.
    Error,
    #[default]
    #[serde(other)]
    Warning,
}

/// The calls that wait for the same kind of server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WaitQueue {
    pub namespace: String,
    /// Their selectors in short, as the callers wrote them.
    pub selectors: String,
    pub waiters: u64,
    pub longest_wait_ms: f64,
    /// `CLUSTER/FLEET` for each Fleet that has been asked to grow for them.
    pub growing: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterStatus {
    pub name: String,
    /// That of its best endpoint.
    pub health: Health,
    /// It gets more calls than it can serve in time.
    pub busy: bool,
    /// The reason, if any of its policies is drained.
    pub drained: Option<String>,
    pub endpoints: Vec<EndpointStatus>,
    /// Absent when unknown: the cluster is down, or has no Muster agent.
    pub fleets: Option<Vec<FleetStock>>,
    /// The cluster has too many fleets to report them all.
    pub fleets_incomplete: bool,
    /// Its Allocated and Reserved servers, also where no policy here leads.
    pub matches_in_all_namespaces: Option<u64>,
    /// Another cluster in the list that has these very servers, under the name that other policies give it.
    pub same_as: Option<String>,
    /// Where players measure their latency to it.
    pub ping: Vec<String>,
}

/// Best first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Up,
    Recovering,
    Down,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EndpointStatus {
    pub address: String,
    pub health: Health,
    /// Why it is down, and since when, in plain words.
    pub trouble: Option<String>,
    /// The kind of that trouble.
    pub cause: Option<DownCause>,
    /// Why a new connection fails, although the one that is open still works.
    pub handshake_problem: Option<String>,
    /// Its agent goes by an earlier `--callers` file.
    pub callers_file_broken: bool,
    pub round_trip_ms: Option<f64>,
    /// Since it was last heard from.
    pub data_age_ms: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DownCause {
    Silent,
    UnknownHost,
    ConnectionRefused,
    NoLink,
    /// It does not accept the policy's client certificate.
    ClientCertificate,
    /// Its certificate is not trusted, or has expired.
    ServerCertificate,
    /// Its certificate is for another name.
    ServerName,
    /// It speaks TLS where plaintext is expected or the reverse, or no HTTP/2.
    Protocol,
    BehindProxy,
    NotServing,
    /// Its agent is starting, or has no answer from its API server.
    Stalled,
    WritesRefused,
    StaleWatch,
    /// Its agent's `--callers` does not list this gateway.
    CallerDenied,
    /// It shows signs of life, but calls to it fail or hang.
    Ejected,
    #[serde(other)]
    Unreachable,
}

/// Why a Fleet has no Ready server, or its new servers do not start.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetShortage {
    pub cause: ShortageCause,
    pub detail: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetStock {
    pub namespace: String,
    /// Empty for servers outside a Fleet.
    pub name: String,
    pub ready: u64,
    pub allocated: u64,
    pub reserved: u64,
    pub shortage: Option<FleetShortage>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicyStatus {
    pub namespace: String,
    pub name: String,
    pub labels: Labels,
    /// Empty for a policy with a problem.
    pub cluster: String,
    /// The namespace in that cluster.
    pub target_namespace: String,
    /// The cluster's agent reports no Fleet and no server there.
    pub target_is_empty: bool,
    /// If so, the most alike of the namespaces that have some.
    pub nearest_namespace: Option<String>,
    pub priority: u32,
    pub weight: u64,
    pub drained: Option<String>,
    /// The id of the Muster agent that it leads to, once that is known.
    pub agent: Option<String>,
    /// Why it is skipped.
    pub problem: Option<String>,
    /// Why a part of it is ignored.
    pub warning: Option<String>,
    pub split: Option<SplitStatus>,
}

/// A policy's `muster.dev/split`, and how its builds fare.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SplitStatus {
    pub label: String,
    /// When this replica loaded these weights.
    pub since: Timestamp,
    pub builds: Vec<BuildStatus>,
    /// Calls served since then by a server of none of the builds.
    pub served_other: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BuildStatus {
    pub value: String,
    pub weight: u32,
    /// Calls, by this replica. Joins count, and replays of a key do not.
    pub served: u64,
    /// Absent when unknown: the cluster is down or has no Muster agent, or its summary does not tell the builds apart.
    pub servers: Option<BuildServers>,
}

/// In the policy's namespace of its cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BuildServers {
    pub ready: u64,
    pub allocated: u64,
    /// Those that turned Unhealthy in the last hour. Absent if the agent is too old to say.
    pub unhealthy: Option<u64>,
    /// Those of them that were Allocated.
    pub unhealthy_in_match: Option<u64>,
}

/// What a search for decisions sends in place of its text, which may be an idempotency key.
pub fn search_digest(text: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text);
    digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
