//! `muster load`: many allocations, to see what an endpoint can take.

mod releases;
mod stats;
mod target;

use std::cell::RefCell;
use std::collections::HashSet;
use std::error::Error;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use clap::builder::BoolishValueParser;
use clap::value_parser;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::{HeaderMap, HeaderValue};
use muster_model::allocation::FailureKind;
use muster_model::attempt::{Attempt, AttemptId, Keyed};
use muster_model::digest::Digest;
use muster_model::request::AllocationRequest;
use muster_process::signals::StopSignals;
use muster_proto::allocation::{self, CallError, attempt_header};
use releases::{Releases, Taken};
use stats::{CallFailure, LoadStats};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::Code;

use crate::allocate::RequestArgs;
use crate::client::{Client, ConnectionArgs};
use crate::output::{Format, OutputArgs, json_line, show};

const MAX_IN_FLIGHT: u32 = 10_000;
const SAME_SIGNAL: Duration = Duration::from_millis(200);
/// A gateway remembers an attempt for a little longer.
const LONGEST_HOLD: Duration = Duration::from_mins(5);

const EXAMPLES: &str = "\
Every call takes a real server, and gives it back, which shuts it down. Except for `muster dev`, name the servers \
with --fleet or --selector. It exits with 1 if any call fails or any release is not confirmed.

Agones takes nothing back, and nor does a server that others share. With -o json, `givenBack` and `leftAllocated` \
count the servers, and `inDoubt` the unanswered calls that may have left one. Unless a server may be shared, \
`cleanup` is a command that deletes what was left. Run it soon, in each cluster.

Examples:
  muster load --rate 2 --duration 5s                            Two calls a second to `muster dev`
  muster load --callers 64 --count 2000 --fleet demo -o json    As fast as 64 callers are answered
  muster load --callers 90 --count 90 --wait 30s --hold 30s --require region=eu-west    A spike";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    pace: PaceArgs,
    /// How long each caller waits before each call
    #[arg(long, env = "MUSTER_PAUSE", value_name = "TIME", conflicts_with = "rate")]
    pause: Option<humantime::Duration>,
    /// Stop after this many calls
    #[arg(long, env = "MUSTER_COUNT", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Start no call after this long [default: 10s, or no limit with --count]
    #[arg(long, env = "MUSTER_DURATION", value_name = "TIME")]
    duration: Option<humantime::Duration>,
    /// How long one call may take, besides --wait
    #[arg(long, env = "MUSTER_TIMEOUT", value_name = "TIME", default_value = "10s")]
    timeout: humantime::Duration,
    /// Send a new idempotency-key with each call
    #[arg(long, env = "MUSTER_IDEMPOTENCY_KEYS", value_parser = BoolishValueParser::new())]
    idempotency_keys: bool,
    /// Give each server back after this long, or when the run ends; at most 5m
    #[arg(long, env = "MUSTER_HOLD", value_name = "TIME", default_value = "0s", value_parser = hold)]
    hold: Duration,
    /// Leave the servers allocated
    #[arg(long, env = "MUSTER_KEEP", value_parser = BoolishValueParser::new(), conflicts_with = "hold")]
    keep: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct PaceArgs {
    /// Open loop: start this many calls a second, however slowly they are answered
    #[arg(long, env = "MUSTER_RATE", value_name = "N", value_parser = interval)]
    rate: Option<Duration>,
    /// Closed loop: this many callers each wait for an answer before calling again
    #[arg(long, env = "MUSTER_CALLERS", value_name = "N", value_parser = value_parser!(u32).range(1..=MAX_IN_FLIGHT.into()))]
    callers: Option<u32>,
}

/// The time between calls.
fn interval(rate: &str) -> Result<Duration, &'static str> {
    let rate = rate.parse().ok().filter(|rate| (0.001..=1e6).contains(rate));
    rate.map(|rate: f64| Duration::from_secs_f64(1.0 / rate)).ok_or("expected a number from 0.001 to 1000000")
}

fn hold(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .ok()
        .filter(|hold| *hold <= LONGEST_HOLD)
        .ok_or("expected a time from 0s to 5m")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut request = args.request.build()?;
    let client = args.connection.client()?;
    ensure!(
        args.connection.is_dev() || target::is_named(&request),
        "this would take the servers of any Fleet; pass --fleet or --selector, or give each selector of the file a label"
    );
    let selector = target::label(&mut request);
    client.connect().await?;

    let mut signals = StopSignals::catch()?;
    let mut stop = async || signals.next().await;
    let load =
        Load { args: &args, client: &client, request, start: Instant::now(), unanswered: RefCell::default() };
    let mut stats = LoadStats::new();
    let hold = Some(args.hold).filter(|_| !args.keep);
    let mut releases = Releases::new(&client, hold, *args.timeout);
    let is_interrupted = tokio::select! {
        () = load.send(&mut stats, &mut releases) => false,
        () = stop() => true,
    };
    // The last call of an open loop has its interval too.
    let took = load.start.elapsed().max(args.pace.rate.unwrap_or_default().mul_f64(stats.sent() as f64));
    if is_interrupted {
        let next = if args.keep { "" } else { "; giving the servers back, unless interrupted again" };
        // Ctrl-C may have ended the reader of a pipe too.
        writeln!(std::io::stderr(), "interrupted: calls in flight are not counted{next}").ok();
    }
    load.unanswered.take().into_iter().for_each(|attempt| releases.add(attempt, Taken::Perhaps));
    let again = async {
        // `timeout` and some shells send one signal twice.
        while is_interrupted && tokio::time::timeout(SAME_SIGNAL, stop()).await.is_ok() {}
        stop().await;
    };
    tokio::select! {
        () = releases.finish() => {}
        () = again => {}
    }
    let summary = stats.summary(took, releases.counts, selector.as_deref());
    show(&match args.output.format {
        Format::Text => summary.to_string(),
        Format::Json => json_line(&summary)?,
    })?;
    Ok(if summary.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Load<'a> {
    args: &'a Args,
    client: &'a Client,
    request: AllocationRequest,
    start: Instant,
    /// The attempts that are on their way.
    unanswered: RefCell<HashSet<AttemptId>>,
}

struct CallResult {
    outcome: Result<(String, Duration), CallFailure>,
    /// Absent when it is certain that nothing was taken.
    to_release: Option<(AttemptId, Taken)>,
}

impl Load<'_> {
    async fn send(&self, stats: &mut LoadStats, releases: &mut Releases<'_>) {
        let Args { pace, pause, count, duration, .. } = self.args;
        let usual = if count.is_some() { Duration::MAX } else { Duration::from_secs(10) };
        let count = count.unwrap_or(u64::MAX);
        let duration = duration.map_or(usual, Into::into);
        let pause = pause.map_or(Duration::ZERO, Into::into);
        let mut calls = FuturesUnordered::new();
        let mut sent = 0;
        let mut due = self.start;
        loop {
            let has_room =
                calls.len() < pace.callers.unwrap_or(MAX_IN_FLIGHT) as usize && releases.has_room();
            let next = if pace.rate.is_some() { due } else { Instant::now() };
            let goes_on = sent < count && (next - self.start).saturating_add(pause) < duration;
            if goes_on && pace.rate.is_none() && has_room {
                calls.push(self.call(None));
                sent += 1;
                continue;
            }
            if !goes_on && calls.is_empty() {
                return;
            }
            tokio::select! {
                biased;
                Some(CallResult { outcome, to_release }) = calls.next() => {
                    stats.count(outcome);
                    to_release.into_iter().for_each(|(attempt, taken)| releases.add(attempt, taken));
                }
                _ = releases.advance() => {}
                () = sleep_until(due), if goes_on && pace.rate.is_some() => {
                    if has_room {
                        calls.push(self.call(Some(due)));
                    } else {
                        stats.count(Err(CallFailure::NotSent));
                    }
                    (sent, due) = (sent + 1, due + pace.rate.unwrap_or_default());
                }
            }
        }
    }

    /// An open loop counts from when the call was due, so that a stall on this side hides no delay.
    async fn call(&self, due: Option<Instant>) -> CallResult {
        if let Some(pause) = self.args.pause {
            sleep(*pause).await;
        }
        let start = due.unwrap_or_else(Instant::now);
        let attempt = AttemptId(rand::random());
        let deadline = self.args.request.deadline(*self.args.timeout);
        let call = async {
            let connection = self.client.connect().await;
            let connection =
                connection.map_err(|error| CallFailure::Failed(Code::Unavailable, error.to_string()))?;
            self.unanswered.borrow_mut().insert(attempt);
            let answer =
                allocation::allocate(connection, &self.request, deadline, self.headers(attempt)).await;
            if answer.as_ref().is_err_and(took_nothing) {
                self.unanswered.borrow_mut().remove(&attempt);
            }
            answer.map_err(|error| CallFailure::Failed(error.status.code(), error.to_string()))
        };
        let late = |_| {
            CallFailure::Failed(
                Code::DeadlineExceeded,
                format!("no answer within {}", humantime::format_duration(deadline)),
            )
        };
        let answer = timeout(deadline, call).await.map_err(late).flatten();
        let taken = if answer.is_ok() { Taken::Certainly } else { Taken::Perhaps };
        CallResult {
            outcome: answer.map(|answer| (answer.allocation.name, start.elapsed())),
            to_release: self.unanswered.borrow_mut().take(&attempt).map(|attempt| (attempt, taken)),
        }
    }

    fn headers(&self, id: AttemptId) -> HeaderMap {
        let mut headers = self.args.request.headers();
        let key = self.args.idempotency_keys.then(|| HeaderValue::from(rand::random::<u64>()));
        if !self.args.keep {
            // An agent takes the key of an attempt from the attempt. No key is sent twice, so no request is compared.
            let keyed =
                |key: &HeaderValue| Keyed::new("", &self.request.namespace, key.as_bytes(), Digest::of(&[]));
            headers.extend([attempt_header(&Attempt { key: key.as_ref().map(keyed), ..Attempt::new(id) })]);
        }
        if let Some(key) = key {
            headers.insert("idempotency-key", key);
        }
        headers
    }
}

fn took_nothing(CallError { status, reason }: &CallError) -> bool {
    match reason {
        Some(kind) => *kind != FailureKind::TimedOut,
        // With a source, the code is tonic's guess at a broken connection.
        None => {
            status.source().is_none()
                && matches!(status.code(), Code::ResourceExhausted | Code::InvalidArgument | Code::Aborted)
        }
    }
}
