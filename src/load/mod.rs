//! `muster load`: many allocations, to see what an endpoint can take.

mod tally;

use std::process::ExitCode;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::value_parser;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use http::HeaderValue;
use muster_model::request::AllocationRequest;
use muster_wire::allocation;
use tally::{Miss, Tally};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::Code;

use crate::allocate::RequestArgs;
use crate::client::{Client, ConnectionArgs};
use crate::output::{Format, OutputArgs, json_line, printable, show};

const MAX_IN_FLIGHT: u32 = 10_000;

const EXAMPLES: &str = "\
Every call takes a real server, so aim it at a fleet that you can spare. It exits with 1 if any call fails.

Examples:
  muster load --rate 2 --duration 5s                 Two calls a second to `muster dev`
  muster load --callers 64 --count 2000 -o json      As fast as 64 callers are answered";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    pace: Pace,
    /// How long each caller waits before each call
    #[arg(long, env = "MUSTER_PAUSE", value_name = "TIME", conflicts_with = "rate")]
    pause: Option<humantime::Duration>,
    /// Stop after this many calls
    #[arg(long, env = "MUSTER_COUNT", value_name = "N", value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// Start no call after this long [default: 10s, or no limit with --count]
    #[arg(long, env = "MUSTER_DURATION", value_name = "TIME")]
    duration: Option<humantime::Duration>,
    /// How long one call may take
    #[arg(long, env = "MUSTER_TIMEOUT", value_name = "TIME", default_value = "10s")]
    timeout: humantime::Duration,
    /// Send a new idempotency-key with each call
    #[arg(long, env = "MUSTER_IDEMPOTENCY_KEYS", value_parser = BoolishValueParser::new())]
    idempotency_keys: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Pace {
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

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut warnings = Vec::new();
    let request = args.request.build(&mut warnings)?;
    warnings.iter().for_each(|warning| eprintln!("warning: {}", printable(warning)));
    let client = args.connection.client()?;
    client.connect().await?;

    let (load, mut tally) = (Load { args: &args, client, request, start: Instant::now() }, Tally::new());
    tokio::select! {
        () = load.send(&mut tally) => {}
        _ = tokio::signal::ctrl_c() => eprintln!("interrupted: calls in flight are not counted"),
    }
    // The last call of an open loop has its interval too.
    let scheduled = args.pace.rate.unwrap_or_default().mul_f64(tally.sent() as f64);
    let summary = tally.summary(load.start.elapsed().max(scheduled));
    show(&match args.output.format {
        Format::Text => summary.to_string(),
        Format::Json => json_line(&summary)?,
    })?;
    Ok(if summary.is_clean() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

struct Load<'a> {
    args: &'a Args,
    client: Client,
    request: AllocationRequest,
    start: Instant,
}

impl Load<'_> {
    async fn send(&self, tally: &mut Tally) {
        let Args { pace, pause, count, duration, .. } = self.args;
        let usual = if count.is_some() { Duration::MAX } else { Duration::from_secs(10) };
        let (count, duration) = (count.unwrap_or(u64::MAX), duration.map_or(usual, Into::into));
        let pause = pause.map_or(Duration::ZERO, Into::into);
        let (mut calls, mut sent, mut due) = (FuturesUnordered::new(), 0, self.start);
        loop {
            let has_room = calls.len() < pace.callers.unwrap_or(MAX_IN_FLIGHT) as usize;
            let next = if pace.rate.is_some() { due } else { Instant::now() };
            let goes_on = sent < count && (next - self.start).saturating_add(pause) < duration;
            if goes_on && pace.rate.is_none() && has_room {
                calls.push(self.call(None));
                sent += 1;
                continue;
            }
            tokio::select! {
                biased;
                Some(outcome) = calls.next() => tally.count(outcome),
                () = sleep_until(due), if goes_on && pace.rate.is_some() => {
                    if has_room {
                        calls.push(self.call(Some(due)));
                    } else {
                        tally.count(Err(Miss::NotSent));
                    }
                    (sent, due) = (sent + 1, due + pace.rate.unwrap_or_default());
                }
                else => return,
            }
        }
    }

    /// An open loop counts from when the call was due, so that a stall on this side hides no delay.
    async fn call(&self, due: Option<Instant>) -> Result<(String, Duration), Miss> {
        if let Some(pause) = self.args.pause {
            sleep(*pause).await;
        }
        let (start, mut headers) = (due.unwrap_or_else(Instant::now), self.args.request.headers());
        if self.args.idempotency_keys {
            headers.insert("idempotency-key", HeaderValue::from(rand::random::<u64>()));
        }
        let call = async {
            let connection = self.client.connect().await;
            let connection =
                connection.map_err(|error| Miss::Failed(Code::Unavailable, error.to_string()))?;
            let answer = allocation::allocate(connection, &self.request, *self.args.timeout, headers).await;
            answer.map_err(|error| Miss::Failed(error.status.code(), error.to_string()))
        };
        let late =
            |_| Miss::Failed(Code::DeadlineExceeded, format!("no answer within {}", self.args.timeout));
        let answer = timeout(*self.args.timeout, call).await.map_err(late)??;
        Ok((answer.allocation.name, start.elapsed()))
    }
}
