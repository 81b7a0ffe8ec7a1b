//! The request, from flags or from a file.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::builder::BoolishValueParser;
use http::{HeaderMap, HeaderValue};
use muster_model::labels::{FLEET_LABEL, Labels};
use muster_model::request::{AllocationRequest, MetadataPatch, Selector, WantedState};
use muster_model::resources::Scheduling;
use muster_model::validation::{Invalid, quoted};
use muster_proto::allocation::{LATENCY, MAX_LATENCY, PREFER, REQUIRE, WAIT};

use super::file;
use crate::selector_flag::{SelectorFlag, combine};
use crate::state_flag::WantedStateParser;
use crate::wait_flag::{TimeParser, WaitTime};

const DEFAULT_NAMESPACE: &str = "default";

type Pair = (String, String);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Request")]
pub(crate) struct RequestArgs {
    /// The namespace of the servers or policies [default: default]
    #[arg(short, long, env = "MUSTER_NAMESPACE")]
    namespace: Option<String>,
    /// A request in the REST form or a GameServerAllocation, as JSON or YAML; `-` is standard input
    #[arg(short, long, env = "MUSTER_FILE", conflicts_with = "Flags")]
    file: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
    /// Use only clusters whose policy labels match, as in 'region in (eu-west,eu-north)'
    #[arg(long, env = "MUSTER_REQUIRE", value_name = "SELECTOR")]
    require: Option<HeaderValue>,
    /// Try clusters in this order of a policy label's values, as in region=eu-west,us-east
    #[arg(long, env = "MUSTER_PREFER", value_name = "LABEL=VALUES")]
    prefer: Option<HeaderValue>,
    /// Try the nearest regions first: each player's milliseconds, as in 'eu=20,us=95; eu=35,us=80'. See `muster ping`
    #[arg(long, env = "MUSTER_LATENCY", value_name = "FIGURES")]
    latency: Option<HeaderValue>,
    /// Use no region farther than this. '50ms for 10s, 100ms' widens while the call waits
    #[arg(long, env = "MUSTER_MAX_LATENCY", value_name = "CAP")]
    max_latency: Option<HeaderValue>,
    /// If no server matches, wait this long for one; at most 5m [default: the gateway's --default-wait]
    #[arg(long, env = "MUSTER_WAIT", value_name = "TIME", value_parser = TimeParser)]
    wait: Option<WaitTime>,
}

#[derive(Debug, clap::Args)]
struct Flags {
    /// Take a server of this fleet
    #[arg(long, env = "MUSTER_FLEET", value_name = "NAME")]
    fleet: Option<String>,
    /// What the server's labels must match, as in 'mode=duel,build in (41,42)'
    #[arg(short = 'l', long, env = "MUSTER_SELECTOR", value_parser = SelectorFlag::parse)]
    selector: Vec<SelectorFlag>,
    /// The state that the server must be in [default: ready]
    #[arg(long, env = "MUSTER_STATE", value_parser = WantedStateParser)]
    state: Option<WantedState>,
    /// Fill the busiest nodes first, or pay no heed to nodes [default: packed]
    #[arg(long, env = "MUSTER_SCHEDULING", ignore_case = true)]
    scheduling: Option<SchedulingFlag>,
    /// Labels to set on the server
    #[arg(long, env = "MUSTER_LABEL", value_name = "KEY=VALUE", value_delimiter = ',', value_parser = pair)]
    label: Vec<Pair>,
    /// An annotation to set on the server; repeat the flag for more
    #[arg(long, env = "MUSTER_ANNOTATION", value_name = "KEY=VALUE", value_parser = pair)]
    annotation: Vec<Pair>,
    /// Choose a cluster by the namespace's allocation policies
    #[arg(long, env = "MUSTER_MULTI_CLUSTER", value_parser = BoolishValueParser::new())]
    multi_cluster: bool,
    /// Use only the policies whose labels match; implies --multi-cluster
    #[arg(long, env = "MUSTER_POLICY_SELECTOR", value_name = "SELECTOR", value_parser = SelectorFlag::parse)]
    policy_selector: Vec<SelectorFlag>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum SchedulingFlag {
    Packed,
    Distributed,
}

impl RequestArgs {
    pub(crate) fn wait(&self) -> Option<Duration> {
        self.wait?.0
    }

    /// How long a call may take in all. Waiting for a server uses none of `timeout`.
    pub(crate) fn deadline(&self, timeout: Duration) -> Duration {
        timeout.saturating_add(self.wait().unwrap_or_default())
    }

    pub(crate) fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::new();
        let wait = self.wait().and_then(|wait| format!("{}ms", wait.as_millis()).parse().ok());
        for (name, value) in [
            (REQUIRE, &self.require),
            (PREFER, &self.prefer),
            (LATENCY, &self.latency),
            (MAX_LATENCY, &self.max_latency),
            (WAIT, &wait),
        ] {
            if let Some(value) = value {
                headers.insert(name, value.clone());
            }
        }
        headers
    }

    pub(crate) fn build(&self) -> anyhow::Result<AllocationRequest> {
        let mut request = match &self.file {
            Some(path) => file::read(path)?,
            None => self.flags.build()?,
        };
        match (request.namespace.as_str(), self.namespace.as_deref()) {
            ("", flag) => request.namespace = flag.unwrap_or(DEFAULT_NAMESPACE).into(),
            (file, Some(flag)) if file != flag => {
                bail!("the file's namespace is {}, but --namespace is {}", quoted(file), quoted(flag))
            }
            _ => {}
        }
        Ok(request)
    }
}

impl Flags {
    /// Leaves the namespace empty.
    fn build(&self) -> anyhow::Result<AllocationRequest> {
        let mut request = AllocationRequest::any_ready("");
        let fleet = self.fleet.as_deref().map(|name| SelectorFlag::equals(FLEET_LABEL, name));
        let labels = combine(self.selector.iter().chain(&fleet)).context("--selector or --fleet")?;
        let state = self.state.unwrap_or(WantedState::Ready);
        request.selectors = vec![Selector { state, labels, ..Default::default() }];
        request.scheduling = match self.scheduling {
            None | Some(SchedulingFlag::Packed) => Scheduling::Packed,
            Some(SchedulingFlag::Distributed) => Scheduling::Distributed,
        };
        request.actions.metadata = MetadataPatch {
            labels: entries(&self.label).context("--label")?,
            annotations: entries(&self.annotation).context("--annotation")?,
        };
        request.actions.metadata.validate().context("--label or --annotation")?;
        if self.multi_cluster || !self.policy_selector.is_empty() {
            request.multi_cluster = Some(combine(&self.policy_selector).context("--policy-selector")?);
        }
        Ok(request)
    }
}

fn pair(text: &str) -> Result<Pair, &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.into()))
}

fn entries<'a>(pairs: impl IntoIterator<Item = &'a Pair>) -> Result<Labels, Invalid> {
    let mut entries = Labels::new();
    for (key, value) in pairs {
        if entries.insert(key.clone(), value.clone()).is_some_and(|earlier| earlier != *value) {
            return Err(Invalid::new(quoted(key), "is given two values"));
        }
    }
    Ok(entries)
}
