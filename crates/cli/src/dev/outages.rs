//! Taking a region down and up: by typing, by a route, and by the command that calls that route.

use std::sync::Arc;

use anyhow::ensure;
use axum::Router;
use axum::extract::Path;
use axum::routing::post;
use clap::ValueEnum;
use http::StatusCode;
use tokio::sync::watch;

use super::network::NetworkState;
use super::region_name::RegionName;
use crate::client::ConnectionArgs;
use crate::output::say;

const HELP: &str = "Type `down REGION` or `up REGION`. The regions are eu-west, us-east and ap-south.";

#[derive(clap::Args)]
pub(super) struct Args {
    #[arg(ignore_case = true)]
    region: RegionName,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn call(args: Args, state: NetworkState) -> anyhow::Result<()> {
    let status = args.connection.post(&format!("/dev/{}/{}", state.as_str(), args.region)).await?;
    ensure!(status.is_success(), "the server answered {status}: only `muster dev` takes this command");
    say(message(args.region, state));
    Ok(())
}

fn message(region: RegionName, state: NetworkState) -> String {
    match state {
        NetworkState::Down => {
            format!("{region} is down: the gateway hears nothing from it. Its matches go on.")
        }
        NetworkState::Up => format!("{region} is up, and gets its share back within a few seconds."),
    }
}

pub(super) struct Outages(pub(super) Vec<(RegionName, watch::Sender<NetworkState>)>);

impl Outages {
    fn set(&self, state: &str, region: &str) -> Option<String> {
        let state = NetworkState::from_str(state, true).ok()?;
        let region = RegionName::from_str(region, true).ok()?;
        self.0.iter().find(|(name, _)| *name == region)?.1.send_replace(state);
        Some(message(region, state)).inspect(|message| say(message))
    }

    pub(super) fn router(self: Arc<Self>) -> Router {
        let set = move |Path((state, region)): Path<(String, String)>| {
            let usage = "expected /dev/down/REGION or /dev/up/REGION, with eu-west, us-east or ap-south\n";
            let message = self.set(&state, &region).map(|message| message + "\n");
            std::future::ready(message.ok_or((StatusCode::NOT_FOUND, usage)))
        };
        Router::new().route("/dev/{state}/{region}", post(set))
    }

    pub(super) fn run_line(&self, line: &str) {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [] => {}
            [state, region] if self.set(state, region).is_some() => {}
            _ => say(HELP),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_lines_are_read_loosely_and_others_change_nothing() {
        let network = watch::Sender::new(NetworkState::Up);
        let outages = Outages(vec![(RegionName::EuWest, network.clone())]);
        let lines = [
            ("down", "up"),
            ("down mars", "up"),
            (" Down\tEU-West\r\n", "down"),
            ("help", "down"),
            ("up eu-west", "up"),
        ];
        for (line, want) in lines {
            outages.run_line(line);
            assert_eq!(network.borrow().as_str(), want, "{line}");
        }
    }
}
