//! `muster allocate`: one allocation, for a person or a script.

mod file;
mod request;
#[cfg(test)]
mod tests;
mod waiting;

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::net::Ipv6Addr;
use std::process::ExitCode;
use std::time::Duration;

use http::HeaderValue;
use muster_model::attempt::{Attempt, AttemptId};
use muster_proto::allocation::header_names::{CLUSTER, REQUEST_ID};
use muster_proto::allocation::{self, Answer, attempt_header};
use tonic::{Code, Status};

pub(crate) use self::request::RequestArgs;
use crate::client::ConnectionArgs;
use crate::output::{Format, OutputArgs, printable};

/// 2 is taken by usage errors.
const NO_SERVER: u8 = 3;
/// The server's own report of a timeout says more than ours, so it gets time to arrive.
const GRACE: Duration = Duration::from_secs(1);

const OUTPUTS: &str = "\
What to print: as text, the server, its address, its cluster and the request id; as json, the REST response or error";

const EXAMPLES: &str = "\
Exit codes: 0 for a server, 3 when none matches, 2 for a usage error, 1 otherwise.

Examples:
  muster allocate                                         Any server of `muster dev`
  muster allocate --fleet demo --prefer region=us-east    From that region, if it has one
  muster allocate --wait 30s                              If none is Ready, wait for one
  muster allocate -f request.yaml -o json                 With a request of your own";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("format", |it| it.long_help(OUTPUTS)))]
pub struct Args {
    /// How long the call may take, besides --wait
    #[arg(long, env = "MUSTER_TIMEOUT", value_name = "TIME", default_value = "10s")]
    timeout: humantime::Duration,
    /// A retry with the same key gets the same server. The variable keeps it out of the list of processes
    // Clap must take any value, since its errors quote what they refuse.
    #[arg(
        long,
        env = "MUSTER_IDEMPOTENCY_KEY",
        value_name = "KEY",
        allow_hyphen_values = true,
        hide_env_values = true
    )]
    idempotency_key: Option<OsString>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    request: RequestArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    Ok(allocate_and_print(&args, &mut io::stdout(), &mut io::stderr()).await?.into())
}

async fn allocate_and_print(args: &Args, out: &mut impl Write, err: &mut impl Write) -> io::Result<u8> {
    let mut warnings = Vec::new();
    let outcome = allocate(args, &mut warnings).await;
    for warning in warnings {
        writeln!(err, "warning: {}", printable(&warning))?;
    }
    match (&outcome, args.output.format) {
        (Ok(answer), Format::Text) => describe(answer, out)?,
        (Ok(answer), Format::Json) => {
            writeln!(out, "{}", allocation::allocation_to_json(&answer.allocation))?
        }
        (Err(status), Format::Text) => {
            writeln!(
                err,
                "error: {}",
                message(status).lines().map(printable).collect::<Vec<_>>().join("\n")
            )?;
            if let Some(id) = status.metadata().as_ref().get(REQUEST_ID).and_then(|id| id.to_str().ok()) {
                writeln!(err, "`muster explain {id}` tells more")?;
                // Only a gateway gives an id, and only a gateway waits.
                if is_full(status) && args.request.wait().is_none() {
                    writeln!(err, "with `--wait 30s`, the call waits for a server")?;
                }
            }
        }
        (Err(status), Format::Json) => {
            writeln!(out, "{}", muster_proto::error_json(status.code(), message(status)))?
        }
    }
    Ok(match outcome {
        Ok(_) => 0,
        Err(status) if is_full(&status) => NO_SERVER,
        Err(_) => 1,
    })
}

fn is_full(status: &Status) -> bool {
    // With a source, the code is tonic's guess at a broken connection and not the server's answer.
    status.code() == Code::ResourceExhausted && status.source().is_none()
}

/// Local failures get a status too, so that scripts have one error form to read.
async fn allocate(args: &Args, warnings: &mut Vec<String>) -> Result<Answer, Status> {
    let invalid = |error| Status::invalid_argument(format!("{error:#}"));
    let request = args.request.build().map_err(invalid)?;
    let mut headers = args.request.headers();
    if let Some(key) = &args.idempotency_key {
        headers.insert("idempotency-key", key_header(key.as_encoded_bytes())?);
    }
    let client = args.connection.client().map_err(invalid)?;
    let connection = client.connect().await.map_err(|error| Status::unavailable(error.to_string()))?;

    let deadline = args.request.deadline(*args.timeout);
    let call = |headers| {
        let call = allocation::allocate(connection, &request, deadline, headers);
        tokio::time::timeout(deadline.saturating_add(GRACE), call)
    };
    let outcome = match args.request.wait().filter(|wait| !wait.is_zero()) {
        Some(wait) => {
            let attempt = AttemptId(rand::random());
            headers.extend([attempt_header(&Attempt::new(attempt))]);
            waiting::follow(call(headers), wait, &client, attempt).await?
        }
        None => call(headers).await,
    };
    let Ok(outcome) = outcome else {
        let deadline = humantime::format_duration(deadline);
        let message = format!("no answer within {deadline}; a server may still have been allocated");
        return Err(Status::deadline_exceeded(message));
    };
    let mut answer = outcome.map_err(|error| error.status)?;
    warnings.append(&mut answer.allocation.warnings);
    Ok(answer)
}

/// As HTTP would, it drops the blanks around the key.
fn key_header(key: &[u8]) -> Result<HeaderValue, Status> {
    let value = HeaderValue::from_bytes(key.trim_ascii()).ok().filter(|value| !value.is_empty());
    let mut value =
        value.ok_or_else(|| Status::invalid_argument("--idempotency-key must be one line, and not empty"))?;
    value.set_sensitive(true);
    Ok(value)
}

fn message(status: &Status) -> &str {
    Some(status.message()).filter(|message| !message.is_empty()).unwrap_or(status.code().description())
}

fn describe(Answer { allocation, headers }: &Answer, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "server   {}", allocation.name)?;
    let address = &allocation.address;
    let host = if address.parse::<Ipv6Addr>().is_ok() { &format!("[{address}]") } else { address };
    match allocation.ports.as_slice() {
        [] => writeln!(out, "address  {address}")?,
        [only] => writeln!(out, "address  {host}:{}", only.port)?,
        ports => {
            for port in ports {
                writeln!(out, "address  {host}:{} ({})", port.port, port.name)?;
            }
        }
    }
    for (title, header) in [("cluster", CLUSTER), ("request", REQUEST_ID)] {
        if let Some(value) = headers.get(header) {
            writeln!(out, "{title}  {}", printable(&String::from_utf8_lossy(value.as_bytes())))?;
        }
    }
    Ok(())
}
